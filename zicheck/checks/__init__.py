"""Checks of the decoder as given."""
