"""Atomic writes, stored formats, reading tables, digests and logs."""
