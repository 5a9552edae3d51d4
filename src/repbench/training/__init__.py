"""The training loop that events and notes share: devices, ranks, resuming and optimizers."""
