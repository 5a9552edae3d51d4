"""Fixtures and hand-written data that several tests share."""
