"""Pretraining and hidden states. Needs only torch, transformers, NumPy, PyArrow and tqdm."""
