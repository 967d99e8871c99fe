"""The part of `ZeroSums` that adds up cells and groups."""

from typing import Self

import numpy as np

from zicheck.maths.group_zeros import (
    ENTRIES,
    FIELDS,
    MOST_RANGES,
    VARIANCE,
    ample_variance,
    bin_entries,
    expected_zeros,
    in_range,
    matching_tables,
    tally_groups,
)
from zicheck.maths.lanes import LANES
from zicheck.maths.simd import aligned_zeros
from zicheck.maths.zero_tables import BINS, MEAN_EDGES
from zicheck.passes.strips import Strip

_MEAN_RANGES = np.array([0, *MEAN_EDGES, np.inf], np.float32)
_HELD_OUT_RANGES = np.array([0, 1, *[np.inf] * (MOST_RANGES - 1)], np.float32)  # of a 0 or 1


class GroupSums:
    """Groups are numbered as in `ZeroSums`."""

    def __init__(
        self, first_held_out_part: int, first_mean_bin: int, by_mean: bool, by_cell: bool
    ) -> None:
        self._first_part, self._first_bin = first_held_out_part, first_mean_bin
        self._by_mean, self._by_cell = by_mean, by_cell
        self.sums = np.zeros((first_mean_bin + MOST_RANGES, FIELDS))
        # P(0) is at least 1 less the mean, so it varies little within a bin of low means.
        spread = np.r_[np.ones(first_mean_bin), _MEAN_RANGES[1:].clip(max=1)]
        self._ample = ample_variance(spread)
        self._tables = aligned_zeros(len(self.sums), BINS, 4)
        self._cell_moments: list[np.ndarray] = []

    @staticmethod
    def nbytes(groups: int) -> int:
        return 8 * groups * (FIELDS + 4 * BINS)

    def start_block(self, size: int, cells: np.ndarray, groups: np.ndarray) -> None:
        """`cells` holds each of the block's cells once for each of its `groups`."""
        self._cell_sums, self._members = np.zeros((size, FIELDS)), (cells, groups)

    def add_strip(self, strip: Strip, folded: np.ndarray) -> None:
        by_mean = self._tally(strip, folded, strip.mean, _MEAN_RANGES, self._cell_sums)
        if self._by_mean:
            self._add_ranges(by_mean, self._first_bin, folded, strip.mean, _MEAN_RANGES)
        if (held_out := strip.block.held_out_entries) is not None:
            key, unused = held_out[:, strip.columns].astype(strip.mean.dtype), self._cell_sums * 0
            parts = self._tally(strip, folded, key, _HELD_OUT_RANGES, unused)[:2]
            self._add_ranges(parts, self._first_part, folded, key, _HELD_OUT_RANGES)

        cells, groups = self._members
        if (self.sums[:, VARIANCE] < self._ample)[groups].any():
            in_block = np.bincount(groups, self._cell_sums[cells, VARIANCE], len(self.sums))
            narrow = (self.sums[:, VARIANCE] + in_block < self._ample)[groups]
            bin_entries(folded, cells[narrow], groups[narrow], self._tables)

    @staticmethod
    def _tally(
        strip: Strip, folded: np.ndarray, key: np.ndarray, edges: np.ndarray, cell_sums: np.ndarray
    ) -> np.ndarray:
        """Adds to the cells' sums, and returns those of the key's ranges."""
        sums = aligned_zeros(MOST_RANGES, FIELDS, LANES)
        tally_groups(strip.counts, folded, key, edges, cell_sums, sums)
        return sums.sum(axis=2)

    def _add_ranges(
        self, sums: np.ndarray, first: int, folded: np.ndarray, key: np.ndarray, edges: np.ndarray
    ) -> None:
        groups = slice(first, first + len(sums))
        self.sums[groups] += sums
        narrow = self.sums[groups, VARIANCE] < self._ample[groups]
        for at in np.flatnonzero(narrow & (sums[:, ENTRIES] > 0)):
            values = in_range(folded, key, *edges[at : at + 2].tolist())
            bin_entries(values[None], np.array([0]), np.array([first + at]), self._tables)

    def end_block(self) -> None:
        cells, groups = self._members
        for field, values in enumerate(self._cell_sums.T):
            self.sums[:, field] += np.bincount(groups, values[cells], len(self.sums))
        if self._by_cell:
            moments = expected_zeros(self._cell_sums), self._cell_sums[:, VARIANCE]
            self._cell_moments.append(np.array(moments))
        del self._cell_sums, self._members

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
