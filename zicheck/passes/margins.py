"""Totals of the counts alone, per cell and per gene."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from zicheck.blocks import LEAST_GENES_FOR_LIBRARY
from zicheck.maths.margins import NONZERO, PEARSON, TOTAL, tally_counts
from zicheck.maths.simd import aligned_zeros
from zicheck.passes.block_reader import BlockReader
from zicheck.passes.gather import split_cells
from zicheck.passes.run import Run


@dataclass
class Margins:
    sums: np.ndarray  # [genes, 4]
    largest: int = 0
    _libraries: list[np.ndarray] = field(default_factory=list)

    @classmethod
    def empty(cls, genes: int) -> "Margins":
        return cls(aligned_zeros(genes, 4))

    def add(self, counts: csr_array) -> np.ndarray:
        """Returns the block's library sizes."""
        library = np.empty(counts.shape[0], dtype=np.int64)
        largest = tally_counts(counts.indptr, counts.indices, counts.data, library, self.sums)
        self.largest = max(self.largest, largest)
        self._libraries.append(library)
        return library

    def merge(self, later: "Margins") -> None:
        self.sums += later.sums
        self.largest = max(self.largest, later.largest)
        self._libraries += later._libraries

    @property
    def library(self) -> np.ndarray:
        if len(self._libraries) > 1:
            self._libraries = [np.concatenate(self._libraries)]
        return self._libraries[0]

    def spread_over(self, cells: np.ndarray, of: int) -> "Margins":
        """For a subset of the cells: as if the others had been counted, and were empty."""
        library = np.zeros(of, dtype=np.int64)
        library[cells] = self.library
        return Margins(self.sums, self.largest, [library])

    @property
    def totals(self) -> np.ndarray:
        return self.sums[:, TOTAL]

    @property
    def nonzeros(self) -> np.ndarray:
        return self.sums[:, NONZERO]

    @property
    def means(self) -> np.ndarray:
        """Over the cells that are not empty."""
        return self.totals / max(np.count_nonzero(self.library), 1)

    @property
    def cells(self) -> int:
        return len(self.library)

    @property
    def informative(self) -> np.ndarray:
        """A mask of the cells with any count; in a small panel, where none is normal, of all."""
        return (self.library > 0) | (len(self.sums) < LEAST_GENES_FOR_LIBRARY)

    @property
    def variability(self) -> np.ndarray:
        """Pearson's chi-square against a Poisson with means in proportion to library size."""
        return self.sums[:, PEARSON] * self.totals.sum() / np.maximum(self.totals, 1) - self.totals


def count_margins(run: Run, cells: np.ndarray | None = None) -> Margins:
    """A pass over the counts of these ascending cells; by default of all."""
    reader, cells = run.reader, np.arange(run.cells) if cells is None else cells
    total = Margins.empty(reader.counts.shape[1])
    for margins in run.executor.map(
        _count,
        reader.counts_only,
        split_cells(reader, cells),
        stage="Counting",
        work=len(cells),
        task_bytes=reader.block_bytes // 4,
    ):
        total.merge(margins)
    return total


def _count(reader: BlockReader, cells: np.ndarray) -> Margins:
    margins = Margins.empty(reader.counts.shape[1])
    for _, counts, rows in reader.blocks_with(cells):
        margins.add(counts if len(rows) == counts.shape[0] else counts[rows])
    return margins
