"""Test how clinical events should become tokens before you train on them."""

__version__ = "0.1.0"
