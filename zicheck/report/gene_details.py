"""Each gene's counts and its zeros by group, cut to the size of a picture."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from zicheck.outputs import wording
from zicheck.report.labels import distinct_labels
from zicheck.report.plots import MAX_GROUPS
from zicheck.result import ResultData

_MOST_PAIRS = 150_000  # of a gene and a group, in one page
_LEAST_GROUPS = 5


@dataclass(frozen=True)
class GeneCounts:
    """The ranges of counts of some genes, end to end."""

    starts: np.ndarray  # [genes + 1]
    low: np.ndarray  # a range's first count; a gene's last range is open
    observed: np.ndarray
    expected: np.ndarray


@dataclass(frozen=True)
class GroupZeros:
    """The zeros of some genes in the groups of one grouping."""

    title: str
    labels: list[str]
    cells: np.ndarray
    shown: np.ndarray  # [genes, some groups]: positions in `labels`
    observed: np.ndarray  # likewise
    expected: np.ndarray


def gene_counts(result: ResultData, rows: np.ndarray) -> GeneCounts:
    """For some rows of the gene table."""
    table = result.tables["decoder_frequencies"]
    low = table["count"].to_numpy(np.int64)
    first = np.flatnonzero(low == 0)
    first, lengths = first[rows], np.diff(first, append=len(low))[rows]
    starts = np.r_[0, lengths.cumsum()]
    taken = np.repeat(first - starts[:-1], lengths) + np.arange(starts[-1])
    observed, expected = (table[key].to_numpy(float)[taken] for key in ("observed", "expected"))
    return GeneCounts(starts, low[taken], observed, expected)


def cell_groups(result: ResultData) -> dict[str, pd.DataFrame]:
    """The groups of each annotation and then of library size, each with its number of `cells`."""
    groups = result.tables["groups"]
    groups = groups[(groups["by"] != "mean") & (groups["entries"] > 0)]
    groups = groups.assign(cells=groups["entries"] // result.summary["input"]["genes"])
    names = sorted(groups["by"].unique(), key="library".__eq__)
    return {by: groups[groups["by"] == by] for by in names}


def by_gene_and_group(result: ResultData, rows: np.ndarray, by: str, column: str) -> pd.DataFrame:
    """A column of the table of genes and groups, as the genes of `rows` × one grouping's groups."""
    table = result.tables["gene_groups"]
    width = len(table) // len(result.tables["genes"])
    first = table.iloc[:width]
    columns = np.flatnonzero(first["by"] == by)
    values = table[column].iloc[(rows[:, None] * width + columns).ravel()].to_numpy(float)
    return pd.DataFrame(values.reshape(-1, len(columns)), rows, first["group"].iloc[columns])


def group_zeros(result: ResultData, rows: np.ndarray) -> dict[str, GroupZeros]:
    """Of too many groups, each gene keeps those furthest from the model."""
    groupings = cell_groups(result) if "gene_groups" in result.tables else {}
    room = _MOST_PAIRS // max(len(rows) * len(groupings), 1)
    zeros = {}
    for by, groups in groupings.items():
        observed, expected, d0 = (
            by_gene_and_group(result, rows, by, column)[groups["group"]].to_numpy()
            for column in ("observed_zeros", "expected_zeros", "d0")
        )
        furthest = np.argsort(-abs(d0), axis=1, kind="stable")
        shown = np.sort(furthest[:, : np.clip(room, _LEAST_GROUPS, MAX_GROUPS)], axis=1)
        zeros[by] = GroupZeros(
            wording.annotation_title(by),
            distinct_labels(groups["group"]),
            groups["cells"].to_numpy(np.int64),
            shown,
            np.take_along_axis(observed, shown, axis=1),
            np.take_along_axis(expected, shown, axis=1),
        )
    return zeros
