"""What ties results to the runs that made them: fingerprints, records, and what a new run sets aside."""
