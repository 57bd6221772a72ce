"""What the report adds for two b jets and two leptons: the comparison with arXiv:2005.11086."""
