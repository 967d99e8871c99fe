"""A decoder's means, corrected in turn for what it may have missed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zicheck.builtin.centres import Memberships
from zicheck.builtin.gene_fit import FoldFitter, Predictors, builtin_means
from zicheck.builtin.smoother import shrunk_sums
from zicheck.builtin.states import CellStates
from zicheck.maths.centres import scale_rows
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

    def in_turn(self, folds: np.ndarray, counts: np.ndarray, means: np.ndarray) -> np.ndarray:
        """[1 + causes, genes, cells]: the given means, and then those after each of `causes`."""
        stages = np.empty((1 + len(self.causes), *means.shape), np.float32)
        stages[0] = means
        for fold in np.unique(folds).tolist():
            own = folds == fold
            for number, corrected in enumerate(self._in_turn(fold, counts[own], means[own]), 1):
                stages[number, own] = corrected
        return stages

    def _in_turn(self, fold: int, counts: np.ndarray, means: np.ndarray) -> Iterator[np.ndarray]:
        """Effects within noise are shrunk away."""
        scale = counts.sum(axis=1) / np.maximum(means.sum(axis=1, dtype=float), 1e-30)
        counts = np.ascontiguousarray(counts.T, np.float32)
        means = np.ascontiguousarray((means * scale.astype(np.float32)[:, None]).T)
        for labels in [*self.annotations, self._library_bins(fold)]:
            groups = Memberships.of_labels(labels.codes, labels.groups)
            scale_rows(groups.index[:, 0], np.divide(*shrunk_sums(groups, counts, means)), means)
            yield means.T
        yield self._with_cell_states(fold, counts * (means > 0), means).T

    def builtin_means(self, folds: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Fitted afresh, without the decoder's means."""
        labels = tuple((each.codes, each.groups) for each in self.annotations)
        means = np.empty(counts.shape, np.float32)
        for fold in np.unique(folds).tolist():
            own = folds == fold
            means[own] = builtin_means(
                self.states, fold, counts[own], ModelCovariates(labels=labels)
            )
        return means

    def _library_bins(self, fold: int) -> CellLabels:
        codes = (_LIBRARY_BINS_PER_DOUBLING * np.log2(1 + self.states.library[fold])).astype(int)
        used = np.bincount(codes) > 0
        return CellLabels(LIBRARY_SIZE, used.cumsum()[codes] - 1, int(used.sum()))

    def _with_cell_states(self, fold: int, counts: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The built-in model, fitted with these means [cells, genes] as its exposure."""
        cells = Predictors.of(self.states, fold, ModelCovariates())
        return FoldFitter(cells).fit(counts, means / np.maximum(cells.exposure, 1e-6)[:, None])[1]
