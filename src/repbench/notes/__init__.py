"""Models of long series of clinical notes: the hierarchical transformer and its baselines."""
