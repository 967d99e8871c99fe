"""A decoder's means, corrected in turn for what it may have missed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zicheck.builtin.centres import Memberships
from zicheck.builtin.gene_fit import FoldFitter, Predictors, builtin_means
from zicheck.builtin.smoother import shrunk_sums
from zicheck.builtin.states import CellStates
from zicheck.passes.groups import ModelCovariates

LIBRARY_SIZE, CELL_STRUCTURE = "library_size", "cell_structure"
_LIBRARY_BINS_PER_DOUBLING = 3


class CellLabels(NamedTuple):
    cause: str
    codes: np.ndarray  # of each cell
    groups: int


@dataclass(frozen=True)
class Corrections:
    """What is known of some cells besides a gene's own counts. Arrays are [genes, cells]."""

    states: CellStates
    annotations: list[CellLabels]

    @property
    def causes(self) -> list[str]:
        """Annotations come first: where many genes shift with one, library size shifts too."""
        return [*(labels.cause for labels in self.annotations), LIBRARY_SIZE, CELL_STRUCTURE]

    def in_turn(self, fold: int, counts: np.ndarray, means: np.ndarray) -> Iterator[np.ndarray]:
        """The means after each of `causes` in turn. Effects within noise are shrunk away."""
        counts, means = (np.ascontiguousarray(values.T, np.float32) for values in (counts, means))
        means = means * (counts.sum(axis=0) / np.maximum(means.sum(axis=0), 1e-30))
        for labels in [*self.annotations, self._library_bins(fold)]:
            groups = Memberships.of_labels(labels.codes, labels.groups)
            means = means * np.divide(*shrunk_sums(groups, counts, means))[labels.codes]
            yield means.T
        yield self._with_cell_states(fold, counts * (means > 0), means).T

    def builtin_means(self, fold: int, counts: np.ndarray) -> np.ndarray:
        """Fitted afresh, without the decoder's means."""
        labels = tuple((each.codes, each.groups) for each in self.annotations)
        return builtin_means(self.states, fold, counts, ModelCovariates(labels=labels))

    def _library_bins(self, fold: int) -> CellLabels:
        codes = (_LIBRARY_BINS_PER_DOUBLING * np.log2(1 + self.states.library[fold])).astype(int)
        levels, codes = np.unique(codes, return_inverse=True)
        return CellLabels(LIBRARY_SIZE, codes, len(levels))

    def _with_cell_states(self, fold: int, counts: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The built-in model, fitted with these means [cells, genes] as its exposure."""
        cells = Predictors.of(self.states, fold, ModelCovariates())
        return FoldFitter(cells).fit(counts, means / np.maximum(cells.exposure, 1e-6)[:, None])[1]
