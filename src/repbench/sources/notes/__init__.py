"""Tables of clinical notes."""
