"""Pretraining and hidden states. Needs only torch, transformers, NumPy and PyArrow."""
