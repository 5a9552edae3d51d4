"""Take a trained arm, or its predictions, out of the workflow."""
