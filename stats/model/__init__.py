"""The bins and nuisances of this analysis."""
