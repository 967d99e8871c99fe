"""The tables, findings and provenance of one run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from zicheck.columns import COLUMNS, TABLES

SCHEMA_VERSION = 1


def make_table(name: str, columns: Mapping[str, Any] | pd.DataFrame) -> pd.DataFrame:
    """The given columns in the declared order and types."""
    order = sorted(columns, key=TABLES[name].index)
    frame = pd.DataFrame({column: columns[column] for column in order})
    return frame.astype({column: COLUMNS[column].dtype for column in order})


@dataclass(frozen=True)
class Result:
    """`summary` is what summary.json holds; `tables` are keyed as in `columns.TABLES`."""

    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
