"""The model of the sparse genes, whose fit needs only their positive counts.

mean = exposure × the rate in nearby cells × a factor for each label
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from zicheck.builtin.centres import Memberships
from zicheck.builtin.gene_fit import PSEUDOCOUNT, Predictors
from zicheck.builtin.smoother import prior_counts
from zicheck.maths.centres import add_counts_to_centres, remove_own_counts
from zicheck.passes.block_reader import BlockReader
from zicheck.passes.gather import counts_of, split_cells
from zicheck.passes.run import Run


@dataclass(frozen=True)
class SparseFit:
    """Over all genes. Those that it was not fitted for, or that have no counts, have rates of 0."""

    genes: np.ndarray  # a mask
    rates: np.ndarray  # [centres, genes]
    rate_per_count: np.ndarray  # [genes, centres]
    label_factors: list[np.ndarray]  # [labels, genes]

    def means(self, cells: Predictors, fitted: csr_array | None) -> np.ndarray:
        """`fitted` holds those of the cells' counts that the fit saw."""
        centres, exposure = cells.centres, cells.exposure[:, None]
        means = Memberships(centres.index, centres.weight * exposure, centres.groups).mix(
            self.rates
        )
        if fitted is not None:
            own = only_genes(fitted, self.genes)
            remove_own_counts(
                *(own.indptr, own.indices, own.data, centres.index, exposure * centres.weight**2),
                *(self.rate_per_count, means),
            )
        for labels, factors in zip(cells.labels, self.label_factors, strict=True):
            for row, code in zip(means, labels.index[:, 0], strict=True):
                row *= factors[code]
        return means


def only_genes(counts: csr_array, genes: np.ndarray) -> csr_array:
    return only_entries(counts, genes[counts.indices])


def only_entries(counts: csr_array, kept: np.ndarray) -> csr_array:
    """`kept` is a mask of the positive counts."""
    places = np.flatnonzero(kept)
    indptr = np.searchsorted(places, counts.indptr).astype(np.int32)
    return csr_array((counts.data[places], counts.indices[places], indptr), counts.shape)


def entries_in(counts: csr_array, mask: np.ndarray) -> csr_array:
    rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    return only_entries(counts, np.broadcast_to(mask, counts.shape)[rows, counts.indices])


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
        squared_means = groups.own_weight(groups.sizes) @ np.square(exposure) * rate**2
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
    return SparseFit(genes, rates, rate_per_count.T.copy(), factors)


def _sum_counts(
    run: Run, cells: np.ndarray, groupings: list[Memberships], genes: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each grouping: the counts [groups, genes], and each gene's weighted squares."""
    reader = BlockReader(run.dataset.counts, None, run.dataset.held_out, run.options.memory)
    own = [groups.own_weight(groups.sizes) for groups in groupings]
    parts = split_cells(reader, cells) if genes.any() else []
    nbytes = 4 * len(genes) * sum(groups.groups for groups in groupings)
    total = _no_sums(groupings, len(genes))
    for part in run.executor.map(
        *(_add_counts, (reader, cells, groupings, own, genes), parts),
        stage="Fitting sparse genes",
        work=len(cells) * bool(parts),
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
    for rows, whole in counts_of(reader, some):
        counts, block = only_genes(whole, genes), some[rows]
        if reader.held_out.entries is not None:
            held_out = reader.held_out.read(block[0], block[-1] + 1)[block - block[0]]
            counts = entries_in(counts, ~held_out)
        places = slice(first + rows.start, first + rows.stop)
        for groups, own, sums in zip(groupings, own_weights, total, strict=True):
            add_counts_to_centres(
                *(counts.indptr, counts.indices, counts.data),
                *(groups.index[places], groups.weight[places], own[places], *sums),
            )
    return total
