"""What is checked before any GPU time is spent: the leakage audits, and the tables of the preflight page."""
