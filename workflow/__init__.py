"""Config, fileset, executors, stage cache and command line."""
