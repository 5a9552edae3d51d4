"""Planning a run, fingerprints of its code and inputs, and its records."""
