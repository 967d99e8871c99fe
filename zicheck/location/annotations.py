"""The cell annotations that a file holds, as groups that could explain zeros."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zicheck.blocks import Dataset
from zicheck.errors import InputError
from zicheck.maths.correlation import rank_correlation
from zicheck.passes.groups import Grouping, group_cells

_LEAST_CELLS_PER_GROUP = 5  # on average; with fewer, the annotation names single cells
_LEAST_MEASURED_VALUES = 6  # with fewer, numbers are labels
_COMPARED_CELLS = 5_000
_FOLLOWS_DEPTH = 0.8  # a rank correlation
_WHOLE = 0.01  # the distance from a whole number that rounding can explain


@dataclass(frozen=True)
class FileAnnotations:
    dataset: Dataset
    library: np.ndarray
    detected_genes: np.ndarray

    def groupings(self) -> Iterator[Grouping]:
        return (grouping for _, grouping in self.named_groupings())

    def named_groupings(self) -> Iterator[tuple[str, Grouping]]:
        """One at a time, grouped as --by would. Those computed from the counts are left out."""
        for name in self.dataset.annotation_names():
            try:
                values = self.dataset.annotation(name)
                if values.dtype.kind in "iuf" and self._is_quality_measure(values):
                    continue
                grouping = group_cells(self.dataset, name, "--by")
            except (InputError, TypeError):  # too many groups, or values such as lists
                continue
            if 1 < len(grouping.names) <= len(self.library) / _LEAST_CELLS_PER_GROUP:
                yield name, grouping

    def _is_quality_measure(self, values: pd.Series) -> bool:
        """Such as a cell's total, its number of genes, or the percentage of some genes."""
        some = slice(None, None, -(-len(values) // _COMPARED_CELLS))
        numbers = values.iloc[some].to_numpy(dtype=float, na_value=np.nan)
        library, known = self.library[some], np.isfinite(numbers)
        if len(np.unique(numbers[known])) < _LEAST_MEASURED_VALUES:
            return False
        depths = (library, self.detected_genes[some])
        if any(abs(rank_correlation(numbers, depth)) > _FOLLOWS_DEPTH for depth in depths):
            return True
        shares, library = numbers[known], library[known]
        return not _all_whole(shares) and any(_all_whole(shares * library / of) for of in (1, 100))


def _all_whole(values: np.ndarray) -> bool:
    return bool((abs(values - values.round()) < _WHOLE).all() and values.round().any())
