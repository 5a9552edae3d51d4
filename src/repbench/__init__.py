"""Test how clinical events should become tokens before you train on them."""
