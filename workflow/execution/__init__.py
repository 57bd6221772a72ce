"""Where work runs, and the cache that keeps its results."""
