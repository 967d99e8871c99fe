"""From what the user gave, a file and options, to a Dataset."""

from zicheck.inputs.dataset import open_dataset

__all__ = ["open_dataset"]
