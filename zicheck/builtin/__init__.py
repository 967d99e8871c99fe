"""The model from counts alone."""
