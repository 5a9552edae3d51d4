"""Probes, baselines, metrics, resampling and verdicts."""
