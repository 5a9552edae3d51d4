"""Risks from sampled futures, without any label."""
