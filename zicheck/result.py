"""The tables, findings and provenance of one run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from zicheck.columns import COLUMNS, TABLES

SCHEMA_VERSION = 1


def sample_name(path: Path) -> str:
    """A file's name without the endings of its format."""
    stem = re.sub(r"(\.[a-z]\w*)?(\.gz|\.zip)?$", "", path.name, count=1, flags=re.IGNORECASE)
    return stem.strip(". ") or "sample"


def make_table(name: str, columns: Mapping[str, Any] | pd.DataFrame) -> pd.DataFrame:
    """The given columns in the declared order and types. A frame that has both is not copied."""
    order = sorted(columns, key=TABLES[name].index)
    types = {column: COLUMNS[column].dtype for column in order}
    if isinstance(columns, pd.DataFrame) and [*columns.dtypes.items()] == [*types.items()]:
        return columns
    return pd.DataFrame(
        {column: _series(columns[column], types[column]) for column in order}, copy=False
    )


def _series(values: Any, dtype: str) -> pd.Series:
    """Naming the type of objects spares pandas a search through them for dates."""
    known = object if getattr(values, "dtype", None) == np.dtype(object) else None
    return pd.Series(values, dtype=known, copy=True).astype(dtype)


@dataclass(frozen=True)
class ResultData:
    """`summary` is what summary.json holds; `tables` are keyed as in `columns.TABLES`."""

    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    inputs: tuple[Path, ...] = ()  # the files that the run read, which saving must not replace
    # Cells × genes, where the check had them at hand. They are not saved.
    extra_zero_probabilities: csr_array | None = None
