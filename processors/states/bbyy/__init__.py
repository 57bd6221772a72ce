"""Two b jets and two photons: the list and its variables."""
