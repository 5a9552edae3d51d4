"""Get to know a dataset: `repbench inspect` drafts its site file, and `repbench show` prints a timeline."""
