"""The variables of a whole event that a classifier can use."""
