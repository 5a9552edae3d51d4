"""Apply a frozen tokenizer and model to a second dataset."""
