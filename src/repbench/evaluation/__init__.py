"""Probes, metrics, intervals and paired tests."""
