"""The accumulator behind the cells' verdicts. It keeps 56 bytes a cell."""

from typing import Self

import numpy as np

from zicheck.maths.cell_tables import BINS, MOST_GENES, tally_cells
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator
from zicheck.passes.strips import Block, Strip


class CellTables(Accumulator):
    """Uses the genes that most cells express, since only their zeros can surprise."""

    def __init__(self, run: Run, preview: Margins) -> None:
        genes = run.genes
        order = np.lexsort((-preview.totals[genes], -preview.nonzeros[genes]))
        self._genes = np.sort(order[:MOST_GENES])

    def start(self) -> None:
        # One array of each for each block.
        self.tables: list[np.ndarray] = []  # [cells, classes of counts, bins of P(0)]
        self.surprising_zeros: list[np.ndarray] = []  # [cells, a bit for each gene]

    def add_block(self, block: Block) -> None:
        self.tables.append(np.zeros((len(block.library), 3, BINS), np.uint8))
        self._flags = np.empty((len(block.library), len(self._genes)), np.uint8)

    def add_strip(self, strip: Strip) -> None:
        first, last = np.searchsorted(self._genes, [strip.columns.start, strip.columns.stop])
        if first < last:
            columns = self._genes[first:last] - strip.columns.start
            tally_cells(strip.counts, strip.folded, columns, first, self.tables[-1], self._flags)

    def end_block(self, block: Block) -> None:
        self.surprising_zeros.append(np.packbits(self._flags, axis=1))
        del self._flags

    def merge(self, later: Self) -> None:
        self.tables += later.tables
        self.surprising_zeros += later.surprising_zeros
