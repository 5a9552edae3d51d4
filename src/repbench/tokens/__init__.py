"""Fit a tokenizer on the training split, then apply it to every split."""
