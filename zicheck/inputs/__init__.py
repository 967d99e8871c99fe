"""From what the user gave, a file and options, to a Dataset."""

from zicheck.inputs.dataset import open_dataset
from zicheck.inputs.inspection import inspect_file

__all__ = ["inspect_file", "open_dataset"]
