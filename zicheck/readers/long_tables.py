"""Recognises a long table, which has a row for each cell and gene."""

from itertools import combinations

import numpy as np
import pandas as pd

from zicheck.errors import InputError
from zicheck.readers.headings import gene_likeness, is_heading_of_genes
from zicheck.readers.source import Axis

MOST_COLUMNS = 16
_LEAST_ROWS = 20


def refuse_long_table(place: str, columns: dict[str, np.ndarray]) -> None:
    """`columns` are those that no option names: text as objects, and numbers."""
    if genes := _column_of_genes(columns) or _second_key(columns):
        problem = f"is a long table, with a row for each cell and gene (column {genes})"
        advice = (
            "Pivot one column of counts to genes × cells, with 0 where there is no row"
            " (UMI-tools: --wide-format-cell-counts)."
        )
        raise InputError(place, problem, advice)


def _column_of_genes(columns: dict[str, np.ndarray]) -> str | None:
    """A column of repeated gene names, unless this is a wide table with named cells."""
    texts = {name: values for name, values in columns.items() if values.dtype == object}
    distinct = {name: pd.unique(values) for name, values in columns.items()}
    named_rows = any(len(distinct[name]) == len(values) for name, values in texts.items())
    if named_rows and len(columns) > len(texts) + 1:
        return None
    # A table's only column of numbers holds the counts, even if it is headed `gene`.
    for name, values in (texts if len(columns) == len(texts) + 1 else columns).items():
        names_genes = is_heading_of_genes(name) or (
            name in texts and gene_likeness(Axis.named(distinct[name])) > 0
        )
        if names_genes and 1 < len(distinct[name]) <= len(values) * 2 / 3:
            return name
    return None


def _second_key(columns: dict[str, np.ndarray]) -> str | None:
    """Two columns whose values repeat but whose pairs do not, beside counts without a zero."""
    keys = {}
    for name, values in list(columns.items())[:3]:
        codes, levels = pd.factorize(values, use_na_sentinel=False)
        if len(values) >= _LEAST_ROWS and 1 < len(levels) <= len(values) / 2:
            keys[name] = codes
    for pair in combinations(keys, 2):
        first, second = (keys[name] for name in pair)
        counts = [v for name, v in columns.items() if name not in pair and v.dtype != object]
        # Numbers are keys only if the rows are grouped by one of them.
        grouped = any((np.diff(keys[n]) >= 0).all() or columns[n].dtype == object for n in pair)
        unique = pd.Index(first * len(first) + second).is_unique
        if grouped and unique and counts and all(values.all() for values in counts):
            return pair[1]
    return None
