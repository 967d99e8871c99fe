"""The built-in model as a decoder."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from zicheck.blocks import DecoderInfo, HeldOut, Parameters
from zicheck.builtin.folds import SPARSE_FOLD
from zicheck.builtin.gene_fit import GeneFit, LocalDesign, Predictors
from zicheck.builtin.sparse_fit import SparseFit, entries_in
from zicheck.builtin.states import StateModel, dense_columns
from zicheck.maths.centres import put_columns
from zicheck.passes.groups import ModelCovariates


@dataclass(frozen=True)
class FoldFit:
    fold: int
    genes: np.ndarray
    design: LocalDesign
    fit: GeneFit


@dataclass(frozen=True)
class BuiltinDecoder:
    """Genes that --genes leaves out have means of 0."""

    info: DecoderInfo
    states: StateModel
    covariates: ModelCovariates
    held_out: HeldOut
    folds: list[FoldFit]
    sparse: SparseFit | None
    alpha: np.ndarray  # per gene

    def parameters(self, start: int, stop: int, counts: csr_array) -> Parameters:
        cells = np.arange(start, stop)
        states, covariates = self.states.states(cells, counts), self.covariates.take(cells)
        fitted = self._fitted_entries(start, stop)
        seen = counts if fitted.all() else entries_in(counts, fitted) if fitted.any() else None
        if self.sparse is None:
            mean = np.zeros(counts.shape, np.float32)
        else:
            mean = self.sparse.means(Predictors.of(states, SPARSE_FOLD, covariates), seen)
        for each, own in zip(self.folds, self._fold_counts(seen), strict=True):
            predictors = Predictors.of(states, each.fold, covariates)
            mask = fitted if fitted.shape[1] == 1 else fitted[:, each.genes]
            design = each.design.matrix(predictors)
            means = each.fit.means(predictors, design, own, bool(mask.all()) or mask)
            put_columns(means, each.genes, mean)
        return Parameters(mean, self.alpha[None])

    def _fitted_entries(self, start: int, stop: int) -> np.ndarray:
        """A mask that broadcasts over the block. The counts of these must leave their means."""
        sample, fitted = self.states.fitted.cells, np.zeros((stop - start, 1), bool)
        fitted[sample[slice(*np.searchsorted(sample, [start, stop]))] - start] = True
        return fitted & ~self.held_out.read(start, stop)

    def _fold_counts(self, counts: csr_array | None) -> list[np.ndarray] | list[None]:
        if counts is None or not self.folds:
            return [None] * len(self.folds)
        genes = np.concatenate([each.genes for each in self.folds])
        column = np.full(counts.shape[1], len(genes), np.int32)
        column[genes] = np.arange(len(genes))
        edges = np.cumsum([len(each.genes) for each in self.folds])
        return np.split(dense_columns(counts, column, len(genes) + 1), edges, axis=1)[:-1]
