"""Objects, cuts, histograms and event graphs."""
