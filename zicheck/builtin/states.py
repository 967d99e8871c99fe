"""What the genes outside each fold say of a cell: its depth, components and nearest centres."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from zicheck.builtin.centres import Centres, Memberships
from zicheck.builtin.features import FeatureCounts

_LEAST_BIN_CELLS = 100


@dataclass(frozen=True)
class CellStates:
    """Each array has a row for each fold, computed without that fold's genes."""

    cells: np.ndarray
    library: np.ndarray  # [folds, cells]: the total of the other genes, or a given library size
    exposure: np.ndarray  # [folds, cells]: what a gene's mean is in proportion to
    components: np.ndarray  # [folds, cells, components]
    memberships: list[Memberships]  # on each fold's centres

    def take(self, rows: np.ndarray | slice) -> "CellStates":
        per_fold = (values[:, rows] for values in (self.library, self.exposure, self.components))
        library, exposure, components = per_fold
        memberships = [each.take(rows) for each in self.memberships]
        return CellStates(self.cells[rows], library, exposure, components, memberships)

    @classmethod
    def joined(cls, parts: "list[CellStates]") -> "CellStates":
        library, exposure, components = (
            np.concatenate([getattr(part, name) for part in parts], axis=1)
            for name in ("library", "exposure", "components")
        )
        memberships = [
            Memberships(
                np.concatenate([each.index for each in pieces]),
                np.concatenate([each.weight for each in pieces]),
                pieces[0].groups,
            )
            for pieces in zip(*(part.memberships for part in parts), strict=True)
        ]
        cells = np.concatenate([part.cells for part in parts])
        return cls(cells, library, exposure, components, memberships)


def totals_outside(fold_totals: np.ndarray) -> np.ndarray:
    """Library sizes without each fold: a total that includes the gene makes false extra zeros."""
    return (1 - np.eye(len(fold_totals), dtype=np.float32)) @ fold_totals


@dataclass(frozen=True)
class Projection:
    """From the features' counts to the components of one fold."""

    depth: float  # the library size that counts are scaled to
    loadings: np.ndarray  # [features, components]; 0 for the fold's own features

    def components(self, features: FeatureCounts, library: np.ndarray) -> np.ndarray:
        return features.components(library, self.depth, self.loadings)


@dataclass(frozen=True)
class StateSpace:
    """Where the centres of one fold lie: in its clear components and in log library size."""

    clear: int
    origin: np.ndarray
    log_library_spread: float

    def points(self, components: np.ndarray, library: np.ndarray) -> np.ndarray:
        depth = np.log1p(library) / self.log_library_spread
        return np.column_stack([components[:, : self.clear], depth]) - self.origin


@dataclass(frozen=True)
class DepthCurve:
    """How a fold's total grows with the library size of the other genes.

    It is not quite in proportion: a very low or high library size is partly chance.
    """

    log_library: np.ndarray
    ratio: np.ndarray  # of the exposure to 1 + library size

    @classmethod
    def fit(cls, library: np.ndarray, fold_total: np.ndarray) -> "DepthCurve":
        """In bins of half a doubling, joined where they hold few cells."""
        logs = np.log1p(library)
        bins = (logs * (2 / np.log(2))).astype(int)
        sizes = np.bincount(bins)
        last = max(len(bins) // _LEAST_BIN_CELLS - 1, 0)
        joined = np.minimum((sizes.cumsum() - sizes) // _LEAST_BIN_CELLS, last)
        bins = np.unique(joined[bins], return_inverse=True)[1]
        exposure, total = np.bincount(bins, 1 + library), np.bincount(bins, fold_total)
        ratio = (total + 1) / (exposure * (total.sum() / exposure.sum()) + 1)
        return cls(np.bincount(bins, logs) / np.bincount(bins), ratio)

    def exposure(self, library: np.ndarray) -> np.ndarray:
        ratio = np.interp(np.log1p(library), self.log_library, self.ratio)
        return (1 + library) * ratio.astype(np.float32)


@dataclass(frozen=True)
class FoldModel:
    projection: Projection
    space: StateSpace
    centres: Centres
    depth_curve: DepthCurve


@dataclass(frozen=True)
class StateModel:
    """Gives the states of any cells."""

    features: np.ndarray
    fold: np.ndarray  # of every gene
    folds: list[FoldModel]
    given_library: np.ndarray | None  # of all cells, from an annotation
    skips_empty_cells: bool
    fitted: CellStates  # of the cells that it was fitted on

    def states(self, cells: np.ndarray, counts: csr_array) -> CellStates:
        """Of ascending cells, from their counts over all genes."""
        first = int(np.searchsorted(self.fitted.cells, cells[0]))
        if np.array_equal(self.fitted.cells[(rows := slice(first, first + len(cells)))], cells):
            return self.fitted.take(rows)
        block = FeatureCounts.of(counts, self.features, self.fold)
        totals = block.fold_totals(self.fold[self.features])
        library = library_sizes(totals, self.given_library, cells)[: len(self.folds)]
        components = np.array(
            [
                model.projection.components(block, size)
                for model, size in zip(self.folds, library, strict=True)
            ]
        )
        empty = (totals.sum(axis=0) == 0) & self.skips_empty_cells
        return cell_states(self.folds, cells, library, components, empty)


def library_sizes(totals: np.ndarray, given: np.ndarray | None, cells: np.ndarray) -> np.ndarray:
    return totals_outside(totals) if given is None else np.tile(given[cells], (len(totals), 1))


def cell_states(
    folds: list[FoldModel],
    cells: np.ndarray,
    library: np.ndarray,
    components: np.ndarray,
    empty: np.ndarray,
) -> CellStates:
    """Cells that are marked as empty get no exposure, and so means of 0."""
    pairs = zip(folds, library, strict=True)
    exposure = np.array([model.depth_curve.exposure(size) for model, size in pairs]) * ~empty
    memberships = [
        model.centres.memberships(model.space.points(own, size))
        for model, own, size in zip(folds, components, library, strict=True)
    ]
    return CellStates(cells, library, exposure, components, memberships)
