"""What is checked before any GPU time is spent: the leakage audit, and the facts on the preflight page."""
