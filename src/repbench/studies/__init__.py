"""Optional studies: transfer, notes with events, and other probe settings."""
