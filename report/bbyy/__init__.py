"""What the report adds for two b jets and two photons: the names of the processes."""
