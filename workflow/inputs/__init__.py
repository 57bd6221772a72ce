"""What a user gives to a run: the config, the filesets and the definition."""
