"""Probe events, notes and the two together."""
