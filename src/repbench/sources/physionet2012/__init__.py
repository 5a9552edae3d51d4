"""The 2012 PhysioNet challenge: the first 48 hours of 12,000 ICU stays."""
