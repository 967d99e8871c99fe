"""The accumulator of each gene's counts by predicted mean, on which the genes are refitted."""

from typing import Self

from zicheck.families.count_table import CountTable, TableLayout
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator
from zicheck.passes.strips import Strip


class CountsByMean(Accumulator):
    """`table` numbers the genes by their positions in `run.genes`."""

    def __init__(self, run: Run, preview: Margins) -> None:
        """`preview` holds the totals of all the cells, or of a sample of them."""
        factor = run.cells / preview.cells
        totals, nonzeros = preview.totals[run.genes], preview.nonzeros[run.genes]
        self._layout = TableLayout(run.cells, factor * totals, factor * nonzeros)
        self._tables = min(len(run.reader.tasks()), 2)  # a task's, and the total

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes(self._tables)

    def start(self) -> None:
        self.table = CountTable(self._layout)

    def add_strip(self, strip: Strip) -> None:
        self.table.add(strip.counts, strip.mean, strip.columns)

    def merge(self, later: Self) -> None:
        self.table.merge(later.table)
