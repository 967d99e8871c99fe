"""Tables of P(0) that stand in for the entries of a gene or a group.

An entry falls in a bin of s = min(P(0), 1 - P(0)), on the side of the half where P(0) lies.
A bin holds its entries' number, and their sums of s and s². So a table gives the exact mean and
variance of the number of zeros, and nearly its exact distribution.
"""

from typing import Any

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.entries import unfold_lanes
from zicheck.maths.lanes import (
    LANES,
    absolute,
    add_to,
    convert,
    load,
    square_root,
    store,
    store_records,
    swap_bits,
    total,
    where,
)
from zicheck.maths.simd import add_record, pointer, scratch

SIDE = 48  # bins on each side of P(0) = 1/2, in nearly equal steps of the fourth root of s
BINS = 2 * SIDE  # bin 0 is for P(0) = 0, and bin SIDE for P(0) = 1
NUMBER, FIRST, SECOND, RESIDUAL = range(4)  # only groups have the sum of Pearson residuals

MEAN_EDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

_ROOT_BIAS = int(np.float32(1).view(np.int32)) // 4 * 3
_STEPS = (SIDE - 1.001) / 0.875  # 0.875 is what `bin_of` takes for the fourth root of a half
_GENES_AT_ONCE = 128  # so that their zeros fit in a byte


def zero_moments(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of the number of zeros, for tables [..., BINS, fields]."""
    first = table[..., FIRST]
    mean = first[..., :SIDE].sum(-1) + (table[..., SIDE:, NUMBER] - first[..., SIDE:]).sum(-1)
    return mean, (first - table[..., SECOND]).sum(-1)


@formula
def bin_of(folded: Any) -> Any:
    """A quarter of a float's exponent is within 7% of its fourth root, and rises with it."""
    s = absolute(folded)
    root = swap_bits((swap_bits(convert(s, np.float32)) >> 2) + _ROOT_BIAS)
    step = where(s > 0, convert(root * _STEPS, np.int32) + 1, 0)
    return where(swap_bits(folded) < 0, step + SIDE, step)


@kernel(writes="crossed_tables group_tables cell_sums gene_groups")
def tally_groups(
    counts: np.ndarray,  # [cells, genes]
    mean: np.ndarray,  # [cells, genes]
    folded: np.ndarray,  # [cells, genes]
    cell_groups: np.ndarray,  # [cells, groupings]: rows of group_tables
    held_out: np.ndarray,  # [cells or 0, genes]: 0 or 1
    training_group: int,  # the row of group_tables for entries that are not held out
    first_gene: int,  # of this strip, among all genes
    crossed_tables: np.ndarray,  # [groups or 0, mean bins, 2, BINS, 4]
    group_tables: np.ndarray,  # [groups, 2, BINS, 4]: positive counts, then zeros
    cell_sums: np.ndarray,  # [cells, 2]: expected zeros, variance
    gene_groups: np.ndarray,  # [3, cell groups or 0, padded genes]: zeros, expected, variance
) -> None:
    """With `crossed_tables`, one addition there serves the first grouping and the mean bins."""
    cells, genes = folded.shape
    records, bins, crossed_bins = (
        scratch(2, folded.dtype),
        scratch(1, np.int32),
        scratch(1, np.int32),
    )
    moments = scratch(2, np.float64)  # as in gene_groups
    crossed, by_gene = min(len(crossed_tables), 1), gene_groups.shape[1]
    grouped = cell_groups.shape[1] + len(held_out) > 0
    for cell in range(cells):
        expected = variance = convert(0.0, np.float64)
        for first in range(0, genes, _GENES_AT_ONCE):
            width, start = min(_GENES_AT_ONCE, genes - first), cell * genes + first
            for k in range(0, width, LANES):
                value = load(folded, start + k, width - k)
                s = absolute(value)
                spread = s - s * s
                chance = unfold_lanes(convert(value, np.float64))
                expected += chance
                variance += spread
                if not grouped:
                    continue
                is_zero = load(counts, start + k, width - k) == 0
                store(moments, k, LANES, is_zero)
                store(moments, _GENES_AT_ONCE + k, LANES, chance)
                store(moments, 2 * _GENES_AT_ONCE + k, LANES, spread)
                surprise = convert(is_zero, folded.dtype) - (swap_bits(value) < 0) - value
                residual = surprise / square_root(where(s > 0, spread, 1.0))
                store_records(records, 4 * k, (convert(1.0, folded.dtype), s, s * s, residual))
                slot = bin_of(value)
                slot = where(is_zero, slot + BINS, slot)
                store(bins, k, LANES, slot)
                mu = convert(load(mean, start + k, width - k), np.float32)
                for edge in range(len(MEAN_EDGES)):
                    slot = where(mu >= MEAN_EDGES[edge], slot + 2 * BINS, slot)
                store(crossed_bins, k, LANES, slot)
            for grouping in range(cell_groups.shape[1]):
                group = cell_groups[cell, grouping]
                table, slots = pointer(group_tables, group * 2 * BINS * 4), bins
                if grouping < crossed:
                    table = pointer(crossed_tables, group * crossed_tables.shape[1] * 2 * BINS * 4)
                    slots = crossed_bins
                for k in range(width):
                    add_record(4, table, slots[k], records, k)
                for moment in range(3 if group < by_gene else 0):
                    row = (moment * by_gene + group) * gene_groups.shape[2] + first_gene + first
                    for k in range(0, width, LANES):
                        add_to(
                            gene_groups, row + k, load(moments, moment * _GENES_AT_ONCE + k, LANES)
                        )
            table, part = (
                pointer(group_tables, training_group * 2 * BINS * 4),
                pointer(held_out, start),
            )
            for k in range(width if len(held_out) else 0):
                add_record(4, table, bins[k] + 2 * BINS * np.int64(part[k]), records, k)
        cell_sums[cell, 0] += total(expected)
        cell_sums[cell, 1] += total(variance)


@kernel(writes="sums")
def add_probabilities(folded: np.ndarray, sums: np.ndarray) -> None:
    """Adds P(0) and 1 - P(0) to sums [2, padded entries]."""
    for entry in range(0, folded.size, LANES):
        value = convert(load(folded, entry, folded.size - entry), np.float64)
        add_to(sums, entry, unfold_lanes(value))
        add_to(sums, sums.shape[1] + entry, unfold_lanes(value * -1.0))


@kernel(writes="cell_zeros gene_zeros label_zeros")
def tally_replicate(
    folded: np.ndarray,  # [cells, genes]
    uniform: np.ndarray,  # [cells, genes]
    entry_labels: np.ndarray,  # [labellings, cells, genes]
    entry_groups: np.ndarray,  # [labellings]: the group of label 0
    cell_zeros: np.ndarray,  # [cells]
    gene_zeros: np.ndarray,  # [genes]
    label_zeros: np.ndarray,  # [groups]
) -> None:
    """Draws the zeros of one replicate."""
    cells, genes = folded.shape
    drawn = scratch(1, np.int32)
    for cell in range(cells):
        in_cell = 0
        for first in range(0, genes, _GENES_AT_ONCE):
            width, start = min(_GENES_AT_ONCE, genes - first), cell * genes + first
            value, chance = pointer(folded, start), pointer(uniform, start)
            zeros = pointer(gene_zeros, first)
            for k in range(width):
                drawn[k] = (chance[k] < abs(value[k])) != (swap_bits(value[k]) < 0)
                zeros[k] += drawn[k]
                in_cell += drawn[k]
            for labelling in range(len(entry_groups)):
                label = pointer(entry_labels, labelling * cells * genes + start)
                packed = np.int64(0)  # a byte for each of the eight labels
                for k in range(width):
                    packed += np.int64(drawn[k]) << (8 * np.int64(label[k]))
                for position in range(len(MEAN_EDGES) + 1):
                    group = entry_groups[labelling] + position
                    label_zeros[group] += packed >> (8 * position) & 255
        cell_zeros[cell] = in_cell
