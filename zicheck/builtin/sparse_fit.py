"""The model of the sparse genes, whose fit needs only their positive counts.

mean = exposure × the rate in nearby cells × a factor for each label
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from zicheck.builtin.centres import Memberships
from zicheck.builtin.gene_batches import held_out_entries
from zicheck.builtin.gene_fit import PSEUDOCOUNT, Predictors
from zicheck.builtin.smoother import prior_counts
from zicheck.maths.centres import add_counts_to_centres, scale_rows, sparse_gene_means
from zicheck.passes.block_reader import BlockReader
from zicheck.passes.gather import counts_of, split_cells
from zicheck.passes.run import Run


@dataclass(frozen=True)
class SparseFit:
    """Its tables have a column for every gene of the output. Other genes have rates of 0."""

    column: np.ndarray  # for each gene of the counts: its column if it is sparse, or else -1
    rates: np.ndarray  # [centres, columns]
    rate_per_count: np.ndarray  # [columns, centres]
    label_factors: list[np.ndarray]  # [labels, columns]

    def scaled(self, factor: np.ndarray) -> "SparseFit":
        factor = factor.astype(np.float32)
        per_count = self.rate_per_count * factor[:, None]
        return replace(self, rates=self.rates * factor, rate_per_count=per_count)

    def take(self, genes: np.ndarray) -> "SparseFit":
        """Of ascending genes."""
        column = np.full(len(self.column), -1, np.int32)
        column[genes] = np.where(self.column[genes] < 0, -1, np.arange(len(genes)))
        rates, *factors = (each.take(genes, axis=1) for each in (self.rates, *self.label_factors))
        return SparseFit(column, rates, self.rate_per_count[genes], factors)

    def means(self, cells: Predictors, counts: csr_array, fitted: np.ndarray) -> np.ndarray:
        """`fitted` masks the entries that the fit saw; if it has one column, the cells."""
        if fitted.shape[1] == 1:
            firsts = np.where(fitted[:, 0], counts.indptr[:-1], counts.indptr[1:])
        else:
            counts = entries_in(counts, fitted)
            firsts = counts.indptr[:-1].copy()
        index, weight = cells.centres.index, cells.centres.weight
        means = np.empty((len(index), self.rates.shape[1]), np.float32)
        sparse_gene_means(
            counts.indptr,
            counts.indices,
            counts.data,
            self.column,
            index,
            weight,
            weight * cells.exposure[:, None],
            self.rates,
            self.rate_per_count,
            firsts,
            np.empty(len(self.column) + 1, np.int32),
            means,
        )
        for labels, factors in zip(cells.labels, self.label_factors, strict=True):
            scale_rows(labels.index[:, 0], factors, means)
        return means


def entries_in(counts: csr_array, mask: np.ndarray) -> csr_array:
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    places = np.flatnonzero(np.broadcast_to(mask, counts.shape)[rows, counts.indices])
    indptr = np.searchsorted(places, counts.indptr).astype(np.int32)
    return csr_array((counts.data[places], counts.indices[places], indptr), counts.shape)


def fit_sparse_genes(
    run: Run, cells: np.ndarray, predictors: Predictors, genes: np.ndarray
) -> SparseFit:
    """`genes` is a mask, and `predictors` are those of `cells`."""
    groupings, exposure = [predictors.centres, *predictors.labels], predictors.exposure
    sums = _sum_counts(run, cells, groupings, genes)
    totals = sums[0][0].sum(axis=0)
    rate = np.maximum(totals, PSEUDOCOUNT) / exposure.sum() * genes

    def shrink(number: int, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        groups, (observed, squares) = groupings[number], sums[number]
        squared_means = groups.own_weight @ np.square(exposure) * rate**2
        squared_residuals = np.maximum(squares - squared_means, 0)
        prior = prior_counts(observed, expected, groups.sizes, squared_residuals, squared_means)
        return observed + prior, expected + prior

    def cross(labels: Memberships, other: Memberships) -> np.ndarray:
        """The exposure of each label's cells in each of the other groups."""
        places = labels.index.astype(int) * other.groups + other.index
        weights = other.weight * exposure[:, None]
        table = np.bincount(places.ravel(), weights.ravel(), labels.groups * other.groups)
        return table.reshape(labels.groups, other.groups).astype(np.float32)

    observed, expected = shrink(0, predictors.centres.sums(exposure[:, None]) * rate)
    rate_per_count = rate / expected
    rates = observed * rate_per_count
    factors: list[np.ndarray] = []
    for number, labels in enumerate(predictors.labels, start=1):
        expected = cross(labels, predictors.centres) @ rates
        # Annotations may repeat each other, as samples and their donors do.
        for earlier, factor in zip(predictors.labels, factors, strict=False):
            shared = cross(labels, earlier)
            expected *= shared / np.maximum(shared.sum(axis=1, keepdims=True), 1e-20) @ factor
        factors.append(np.divide(*shrink(number, expected)))
    column = np.where(genes, np.arange(len(genes)), -1).astype(np.int32)
    return SparseFit(column, rates, rate_per_count.T.copy(), factors)


def _sum_counts(
    run: Run, cells: np.ndarray, groupings: list[Memberships], genes: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each grouping: the counts [groups, genes], and each gene's weighted squares."""
    reader = replace(run.reader, decoder=None)
    own = [groups.own_weight for groups in groupings]
    parts = split_cells(reader, cells)
    nbytes = 4 * len(genes) * sum(groups.groups for groups in groupings)
    total = _no_sums(groupings, len(genes))
    for part in run.executor.map(
        _add_counts,
        (reader, cells, groupings, own, genes),
        parts,
        stage="Fitting sparse genes",
        work=len(cells),
        task_bytes=nbytes + reader.block_bytes,
    ):
        for (sums, squares), (more_sums, more_squares) in zip(total, part, strict=True):
            sums += more_sums
            squares += more_squares
    return [(sums.T.copy(), squares) for sums, squares in total]


def _no_sums(groupings: list[Memberships], genes: int) -> list[tuple[np.ndarray, np.ndarray]]:
    return [
        (np.zeros((genes, groups.groups), np.float32), np.zeros(genes, np.float32))
        for groups in groupings
    ]


def _add_counts(
    shared: tuple[BlockReader, np.ndarray, list[Memberships], list[np.ndarray], np.ndarray],
    some: np.ndarray,
) -> list[tuple[np.ndarray, np.ndarray]]:
    reader, cells, groupings, own_weights, genes = shared
    first, total = int(np.searchsorted(cells, some[0])), _no_sums(groupings, len(genes))
    for rows, counts in counts_of(reader, some):
        if reader.held_out.entries is not None:
            counts = entries_in(counts, ~held_out_entries(reader, some[rows]))
        places = slice(first + rows.start, first + rows.stop)
        for groups, own, sums in zip(groupings, own_weights, total, strict=True):
            add_counts_to_centres(
                counts.indptr,
                counts.indices,
                counts.data,
                genes.view(np.uint8),
                groups.index[places],
                groups.weight[places],
                own[places],
                np.empty(len(genes) + 1, np.int32),
                *sums,
            )
    return total
