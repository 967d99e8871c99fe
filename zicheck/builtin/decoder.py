"""The built-in model as a decoder."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from zicheck.blocks import DecoderInfo, HeldOut, Parameters
from zicheck.builtin.folds import SPARSE_FOLD
from zicheck.builtin.gene_fit import GeneFit, LocalDesign, Predictors
from zicheck.builtin.sparse_fit import SparseFit
from zicheck.builtin.states import StateModel
from zicheck.maths.dense import DenseColumns, put_columns
from zicheck.passes.groups import ModelCovariates


@dataclass(frozen=True)
class FoldFit:
    fold: int
    genes: np.ndarray  # their positions in the counts
    columns: np.ndarray  # and in the means
    design: LocalDesign
    fit: GeneFit


class BlockMeans(NamedTuple):
    """Arrays are [cells, genes]."""

    sparse: np.ndarray | None  # with the columns of the `SparseFit`
    folds: list[np.ndarray]
    fold_counts: list[np.ndarray]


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
        mean, folds = self.means(start, stop, counts)[:2]
        if mean is None:
            mean = np.zeros((stop - start, len(self.alpha)), np.float32)
        if folds:
            put_columns(np.hstack(folds), np.hstack([each.columns for each in self.folds]), mean)
        return Parameters(mean, self.alpha[None])

    def means(self, start: int, stop: int, counts: csr_array) -> BlockMeans:
        cells = np.arange(start, stop)
        states, covariates = self.states.states(cells, counts), self.covariates.take(cells)
        fitted, sparse = self._fitted_entries(start, stop), None
        folds, fold_counts = [], self._own_counts.of(counts)
        for each, own in zip(self.folds, fold_counts, strict=True):
            predictors = Predictors.of(states, each.fold, covariates)
            mask = fitted if fitted.shape[1] == 1 else fitted[:, each.genes]
            folds.append(each.fit.means(predictors, each.design.matrix(predictors), own, mask))
        if self.sparse is not None:
            sparse = self.sparse.means(
                Predictors.of(states, SPARSE_FOLD, covariates), counts, fitted
            )
        return BlockMeans(sparse, folds, fold_counts)

    def for_genes(self, genes: np.ndarray) -> "BuiltinDecoder":
        folds = []
        for each in self.folds:
            kept, columns = np.intersect1d(each.genes, genes, return_indices=True)[1:]
            if len(kept):
                fit = each.fit.take(kept)
                folds.append(replace(each, genes=each.genes[kept], columns=columns, fit=fit))
        sparse = None
        if self.sparse is not None and (self.sparse.column[genes] >= 0).any():
            sparse = self.sparse.take(genes)
        return replace(self, folds=folds, sparse=sparse, alpha=self.alpha[genes])

    @cached_property
    def _own_counts(self) -> DenseColumns:
        return DenseColumns([each.genes for each in self.folds], len(self.states.fold))

    def _fitted_entries(self, start: int, stop: int) -> np.ndarray:
        """A mask of the entries that the fit saw, whose own counts must not enter their means."""
        sample, fitted = self.states.fitted.cells, np.zeros((stop - start, 1), bool)
        fitted[sample[slice(*np.searchsorted(sample, [start, stop]))] - start] = True
        return fitted & ~self.held_out.read(start, stop)
