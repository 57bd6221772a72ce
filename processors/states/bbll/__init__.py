"""Two b jets and two leptons: the list, its variables and their minimisers."""
