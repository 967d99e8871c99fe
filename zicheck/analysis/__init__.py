"""From a dataset to a result."""

from zicheck.analysis.commands import prepared, run

__all__ = ["prepared", "run"]
