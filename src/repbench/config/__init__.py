"""Typed, frozen settings. Nothing here imports a heavy library, because every job loads it."""
