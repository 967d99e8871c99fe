"""The accumulator of binned means, on which genes are refitted without another pass."""

from typing import Self

from zicheck.families.offset_table import OffsetGrid, OffsetTable
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator
from zicheck.passes.strips import Strip


class OffsetBins(Accumulator):
    def __init__(self, run: Run, grid: OffsetGrid) -> None:
        self._grid, self._cells, self._genes = grid, run.cells, len(run.genes)

    @property
    def nbytes(self) -> int:
        # Two tasks' sums are budgeted for, and only their total overflows.
        return self._grid.nbytes + self._grid.overflow_bytes(self._cells) // 2

    def start(self) -> None:
        self.table = OffsetTable(self._grid, self._genes)

    def add_strip(self, strip: Strip) -> None:
        self.table.add(strip.counts, strip.mean, strip.columns)

    def merge(self, later: Self) -> None:
        self.table.merge(later.table)
