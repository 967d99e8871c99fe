"""Public data sets, which are not distributed with zicheck."""

from pathlib import Path

from scipy import sparse

from zicheck.inputs import open_dataset
from zicheck.options import Options

SHARED = Path(__file__).parents[2] / "shared" / "data"


def public_counts(name: str) -> sparse.csr_array:
    """The counts of a file's cells that are not empty."""
    stored = open_dataset(SHARED / name, Options(model="builtin")).counts
    counts = stored.read(0, stored.shape[0])
    return counts[counts.sum(axis=1) > 0]
