"""What a pretrained model has to beat."""
