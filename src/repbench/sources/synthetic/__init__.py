"""Simulated admissions and notes."""
