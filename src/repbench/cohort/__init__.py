"""Admissions, their events and their labels."""
