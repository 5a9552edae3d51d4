"""Raw MIMIC-IV tables."""
