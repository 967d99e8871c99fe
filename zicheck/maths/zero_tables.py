"""Tables of P(0) that stand in for the entries of a gene or a group.

An entry falls in a bin of s = min(P(0), 1 - P(0)), on the side of the half where P(0) lies.
A bin holds its entries' number, their sums of s and s², and their sum of Pearson residuals. So
a table gives the exact mean and variance of the number of zeros, and nearly its exact law.
"""

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.simd import TILE, add_record, pointer, reinterpret, scratch

SIDE = 48  # bins on each side of P(0) = 1/2, nearly equal steps in the fourth root of s
BINS = 2 * SIDE
NUMBER, FIRST, SECOND, RESIDUAL = range(4)
CERTAIN_ZERO = SIDE  # P(0) = 1; bin 0 is P(0) = 0. A positive count adds -1 to its RESIDUAL.

MEAN_EDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

_EDGES = tuple(map(np.float32, MEAN_EDGES))
_ROOT_BIAS = np.float32(1).view(np.int32) // 4 * 3
_STEPS = np.float32((SIDE - 1.001) / 0.875)  # which stands for the fourth root of a half
_LEAST = 1e-37
_GENES_AT_ONCE = 128  # their tables stay in the second cache, and their zeros fit in a byte


def zero_moments(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of the number of zeros, for tables [..., BINS, 4]."""
    first = table[..., FIRST]
    mean = first[..., :SIDE].sum(-1) + (table[..., SIDE:, NUMBER] - first[..., SIDE:]).sum(-1)
    return mean, (first - table[..., SECOND]).sum(-1)


@formula
def _near_fourth_root(s: float) -> float:
    """A quarter of the exponent: it rises with s, is within 7%, and needs no square root."""
    return reinterpret(np.int32((reinterpret(s, np.int32) >> 2) + _ROOT_BIAS), np.float32)


@formula
def _narrowed(folded: float) -> float:
    """For float32, which has twice the lanes, and enough digits for bins and residuals."""
    return np.copysign(max(abs(folded), _LEAST) if folded != 0 else 0.0, folded)


@kernel(writes="labels totals")
def bin_means(mean: np.ndarray, labels: np.ndarray, totals: np.ndarray) -> None:
    """Sums each gene's means, and labels entries [cells or 0, genes] by MEAN_EDGES."""
    cells, genes = mean.shape
    total = pointer(totals, 0)
    for cell in range(cells):
        mu = pointer(mean, cell * genes)
        for gene in range(genes):
            total[gene] += mu[gene]
    mu, label = pointer(mean, 0), pointer(labels, 0)
    for k in range(labels.size):
        position = np.float32(0)  # as a byte, it would be packed after each comparison
        for edge in range(len(MEAN_EDGES)):
            position = np.float32(edge + 1) if np.float32(mu[k]) >= _EDGES[edge] else position
        label[k] = np.int32(position)


@kernel(writes="gene_tables crossed_tables group_tables cell_sums gene_groups")
def tally_zeros(
    counts: np.ndarray,  # [cells, genes]
    folded: np.ndarray,  # [cells, genes]
    cell_groups: np.ndarray,  # [cells, groupings]: rows of group_tables
    entry_labels: np.ndarray,  # [labellings, cells, genes]
    entry_groups: np.ndarray,  # [labellings]: the row of group_tables for label 0
    first_gene: int,  # of this strip, among all genes
    gene_tables: np.ndarray,  # [all genes, BINS, 4]
    crossed_tables: np.ndarray,  # [groups or 0, labels, 2, BINS, 4]
    group_tables: np.ndarray,  # [groups, 2, BINS, 4]: positive counts, then zeros
    cell_sums: np.ndarray,  # [cells or 0, 2]: expected zeros, variance
    gene_groups: np.ndarray,  # [cell groups or 0, 3, all genes]: zeros, expected zeros, variance
) -> None:
    """With `crossed_tables`, one addition there serves the first grouping and first labelling."""
    cells, genes = counts.shape
    records, moments = scratch(4, np.float64), scratch(2, np.float64)
    signed, residuals = scratch(1, np.float32), scratch(1, np.float32)
    gene_slots, group_slots = scratch(1, np.int32), scratch(2, np.int32)
    grouped, crossed = len(entry_groups) + cell_groups.shape[1] > 0, min(len(crossed_tables), 1)
    for first in range(0, genes, _GENES_AT_ONCE):
        width = min(_GENES_AT_ONCE, genes - first)
        tables = pointer(gene_tables, (first_gene + first) * BINS * 4)
        for cell in range(cells):
            y, value = pointer(counts, cell * genes + first), pointer(folded, cell * genes + first)
            if len(cell_sums) or len(gene_groups):
                expected = variance = 0.0
                for k in range(width):
                    s, signed[k] = abs(value[k]), _narrowed(value[k])
                    p = 1.0 - s if reinterpret(value[k], np.int64) < 0 else s
                    moments[k], moments[TILE + k] = p, s - s * s
                    expected += p
                    variance += s - s * s
                if len(cell_sums):
                    cell_sums[cell, 0] += expected
                    cell_sums[cell, 1] += variance
            else:
                for k in range(width):
                    signed[k] = _narrowed(value[k])
            for k in range(width):
                high = reinterpret(signed[k], np.int32) < 0
                step = np.int32(_near_fourth_root(abs(signed[k])) * _STEPS)
                slot = np.int32(step + (signed[k] != 0) + SIDE * high)
                gene_slots[k], group_slots[k] = slot + BINS * k, slot + BINS * (y[k] == 0)
                residuals[k] = np.float32(y[k] == 0) - np.float32(high) - signed[k]
            for k in range(width if grouped else 0):
                spread = abs(signed[k]) - signed[k] * signed[k]
                residuals[k] /= np.sqrt(spread + np.float32(spread == 0))
            for k in range(width):
                s = abs(value[k])
                records[4 * k + NUMBER], records[4 * k + RESIDUAL] = 1.0, residuals[k]
                records[4 * k + FIRST], records[4 * k + SECOND] = s, s * s
            for k in range(width):
                add_record(4, tables, gene_slots[k], records, k)
            for labelling in range(len(entry_groups)):
                label = pointer(entry_labels, (labelling * cells + cell) * genes + first)
                table = pointer(group_tables, entry_groups[labelling] * 2 * BINS * 4)
                if labelling < crossed:
                    start = cell_groups[cell, 0] * crossed_tables.shape[1] * 2 * BINS * 4
                    table = pointer(crossed_tables, start)
                for k in range(width):
                    group_slots[TILE + k] = label[k] * 2 * BINS + group_slots[k]
                for k in range(width):
                    add_record(4, table, group_slots[TILE + k], records, k)
            for grouping in range(cell_groups.shape[1]):
                group = cell_groups[cell, grouping]
                table = pointer(group_tables, group * 2 * BINS * 4)
                for k in range(width if grouping >= crossed else 0):
                    add_record(4, table, group_slots[k], records, k)
                if group < len(gene_groups):
                    stride = gene_groups.shape[2]
                    sums = pointer(gene_groups, group * 3 * stride + first_gene + first)
                    for k in range(width):
                        sums[k] += y[k] == 0
                        sums[stride + k] += moments[k]
                        sums[2 * stride + k] += moments[TILE + k]


@kernel(writes="sums")
def add_probabilities(folded: np.ndarray, sums: np.ndarray) -> None:
    """Adds P(0) and 1 - P(0) to sums [2, cells, genes]."""
    value, zero, positive = pointer(folded, 0), pointer(sums, 0), pointer(sums, folded.size)
    for k in range(folded.size):
        s, high = abs(value[k]), reinterpret(value[k], np.int64) < 0
        zero[k] += 1.0 - s if high else s
        positive[k] += s if high else 1.0 - s


@kernel(writes="cell_zeros gene_zeros label_zeros")
def tally_replicate(
    folded: np.ndarray,  # [cells, genes]
    uniform: np.ndarray,  # [cells, genes]
    entry_labels: np.ndarray,  # [labellings, cells, genes]
    entry_groups: np.ndarray,  # [labellings]
    cell_zeros: np.ndarray,  # [cells]
    gene_zeros: np.ndarray,  # [genes]
    label_zeros: np.ndarray,  # [groups]
) -> None:
    """Draws the zeros of one replicate."""
    cells, genes = folded.shape
    drawn = scratch(1, np.int32)
    for cell in range(cells):
        total = 0
        for first in range(0, genes, _GENES_AT_ONCE):
            width, start = min(_GENES_AT_ONCE, genes - first), cell * genes + first
            value, chance = pointer(folded, start), pointer(uniform, start)
            zeros = pointer(gene_zeros, first)
            for k in range(width):
                drawn[k] = (chance[k] < abs(value[k])) != (reinterpret(value[k], np.int64) < 0)
                zeros[k] += drawn[k]
                total += drawn[k]
            for labelling in range(len(entry_groups)):
                label = pointer(entry_labels, labelling * cells * genes + start)
                packed = np.int64(0)  # a byte for each of the eight labels
                for k in range(width):
                    packed += np.int64(drawn[k]) << (8 * np.int64(label[k]))
                for position in range(len(MEAN_EDGES) + 1):
                    group = entry_groups[labelling] + position
                    label_zeros[group] += packed >> (8 * position) & 255
        cell_zeros[cell] = total
