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
    swap_bits,
    where,
)
from zicheck.maths.simd import pointer, prefetch, scratch

SIDE = 48  # bins on each side of P(0) = 1/2, in nearly equal steps of the fourth root of s
BINS = 2 * SIDE  # bin 0 is for P(0) = 0, and bin SIDE for P(0) = 1
NUMBER, FIRST, SECOND = range(3)

MEAN_EDGES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)

_ROOT_BIAS = int(np.float32(1).view(np.int32)) // 4 * 3
_STEPS = (SIDE - 1.001) / 0.875  # 0.875 is what `bin_of` takes for the fourth root of a half
_TERMS = 32  # summed in the probabilities' own type; those sums are added in float64
_GENES_AT_ONCE = 128  # so that their zeros fit in a byte


def zero_moments(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of the number of zeros, for tables [..., BINS, 3]."""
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


@formula
def _add_moments(value: Any, sums: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
    """To the number of P(0) above a half, the sum of the folded ones, and the variance.

    The first two add up to the expected zeros, which float32 would round near P(0) = 1.
    """
    return (
        sums[0] + (swap_bits(value) < 0),
        sums[1] + value,
        sums[2] + absolute(value) - value * value,
    )


@kernel(writes="gene_groups")
def tally_gene_groups(
    counts: np.ndarray,  # [cells, genes]
    folded: np.ndarray,  # [cells, genes]
    cells: np.ndarray,  # each cell once for each of its groups, sorted by group
    groups: np.ndarray,  # those groups
    first_gene: int,  # of this strip, among all genes
    gene_groups: np.ndarray,  # [3, groups, padded genes]: zeros, expected zeros, variance
) -> None:
    genes, plane = folded.shape[1], gene_groups.size // 3
    nothing, start = convert(0.0, folded.dtype), 0
    while start < len(cells):
        stop = start + 1
        while stop < min(start + _TERMS, len(cells)) and groups[stop] == groups[start]:
            stop += 1
        for gene in range(0, genes, LANES):
            zeros, sums = nothing, (nothing, nothing, nothing)
            for member in range(start, stop):
                entry = cells[member] * genes + gene
                prefetch(pointer(folded, entry), 4 * LANES)
                prefetch(pointer(counts, entry), 4 * LANES)
                zeros += load(counts, entry, genes - gene) == 0
                sums = _add_moments(load(folded, entry, genes - gene), sums)
            place = groups[start] * gene_groups.shape[2] + first_gene + gene
            add_to(gene_groups, place, zeros)
            add_to(gene_groups, plane + place, convert(sums[0], np.float64) + sums[1])
            add_to(gene_groups, 2 * plane + place, sums[2])
        start = stop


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
