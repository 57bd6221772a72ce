"""The figures, each drawn from saved results."""
