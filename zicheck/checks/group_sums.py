"""The part of `ZeroSums` that adds up cells and groups."""

from typing import Self

import numpy as np

from zicheck.maths.group_zeros import (
    FIELDS,
    MOST_RANGES,
    VARIANCE,
    ample_variance,
    matching_tables,
    tally_groups,
)
from zicheck.maths.simd import aligned_zeros
from zicheck.maths.zero_tables import BINS, MEAN_EDGES
from zicheck.passes.strips import Strip

_MEAN_RANGES = np.array([0, *MEAN_EDGES, np.inf], np.float32)
_HELD_OUT_RANGES = np.array([0, 1, *[np.inf] * (MOST_RANGES - 1)], np.float32)  # of a 0 or 1
_NO_RANGES = np.full(MOST_RANGES + 1, np.inf, np.float32)


class GroupSums:
    """Groups are numbered as in `ZeroSums`."""

    def __init__(
        self, first_held_out_part: int, first_mean_bin: int, by_mean: bool, by_cell: bool
    ) -> None:
        self._by_part = _HELD_OUT_RANGES, first_held_out_part
        self._by_mean = _MEAN_RANGES if by_mean else _NO_RANGES, first_mean_bin
        self.sums = np.zeros((first_mean_bin + MOST_RANGES, FIELDS))
        self._tables = aligned_zeros(len(self.sums), BINS, 4)
        # P(0) is at least 1 less the mean, so it varies little within a bin of low means.
        self._ample = ample_variance(np.r_[np.ones(first_mean_bin), _MEAN_RANGES[1:].clip(max=1)])
        self._by_cell = by_cell
        self._cell_moments: list[np.ndarray] = []

    @staticmethod
    def nbytes(groups: int) -> int:
        return 8 * groups * (FIELDS + 4 * BINS)

    def start_block(self, cell_groups: np.ndarray) -> None:
        """`cell_groups` is [cells, groupings]."""
        self._cell_groups = np.ascontiguousarray(cell_groups)
        self._in_block = np.zeros((2, len(cell_groups)))
        if self._by_cell:
            self._cell_moments.append(self._in_block)

    def add_strip(self, strip: Strip, folded: np.ndarray) -> None:
        totals = self.sums, self._tables
        by_mean = strip.mean, *self._by_mean, self._cell_groups
        tally_groups(strip.counts, folded, *by_mean, self._ample, self._in_block, *totals)
        if (held_out := strip.block.held_out_entries) is not None:
            key = held_out[:, strip.columns].astype(strip.mean.dtype)
            by_part, unused = (key, *self._by_part, self._cell_groups[:, :0]), self._in_block.copy()
            tally_groups(strip.counts, folded, *by_part, self._ample, unused, *totals)

    def merge(self, later: Self) -> None:
        self.sums += later.sums
        self._tables += later._tables
        self._cell_moments += later._cell_moments

    def tables(self, groups: np.ndarray) -> np.ndarray:
        """Of P(0), for the groups' tails.

        A task bins a group's entries until its variance there is ample. So a table is complete
        unless the variance over all tasks is ample too.
        """
        sums, tables = self.sums[groups], self._tables[groups, :, :3]
        ample = sums[:, VARIANCE] >= self._ample[groups]
        tables[ample] = matching_tables(sums[ample])
        return tables

    @property
    def cell_moments(self) -> np.ndarray:
        """Expected zeros and variance, each [cells]."""
        return np.hstack(self._cell_moments)
