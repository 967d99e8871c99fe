"""How the cells are divided: into tasks, and into the blocks that a task reads at a time.

Neither depends on the cores, so sums are added in the same order on any machine.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from zicheck import limits
from zicheck.blocks import Counts, Decoder, HeldOut, Parameters
from zicheck.execution import advance
from zicheck.maths.count_tables import MOST_CELLS
from zicheck.passes.sampling import RUN

BLOCK_ENTRIES = 2**22

_SHORT_BLOCK_CELLS, _TALL_BLOCK_CELLS, _MOST_BLOCK_CELLS = 384, 1_024, 4_096
# Tall blocks save time only on a large input, so a small one is cut up to save memory.
_LEAST_BLOCKS, _SMALL_BLOCK_ENTRIES = 16, 2**19
_DRAWN_BLOCK_ENTRIES = 2**18  # a block that is decoded again and again should stay in the cache
_BYTES_PER_ENTRY = 24  # of a block with all that is computed from it
_TASKS = 16
# Each task fills and merges tables of its own, so it should have many cells or much work.
_TASK_CELLS, _LEAST_TASK_CELLS = 40_000, 1_500
_TASK_ENTRIES, _DECODED_TASK_ENTRIES = 2**27, 2**20
_LEAST_SHARED_CELLS, _LEAST_SHARED_ENTRIES = 512, 2**17  # to be worth two tasks


class Span(NamedTuple):
    start: int
    stop: int

    @property
    def cells(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class BlockReader:
    """All that a task needs to read a block. It is what travels to a Dask worker."""

    counts: Counts
    decoder: Decoder | None = None
    held_out: HeldOut = field(default_factory=HeldOut)
    memory: int = limits.DEFAULT_MEMORY
    short: bool = False  # blocks that stay in the cache, for a pass that does little with each

    @property
    def counts_only(self) -> "BlockReader":
        return BlockReader(self.counts, memory=self.memory)

    @property
    def draws_parameters(self) -> bool:
        return self.decoder is not None and self.decoder.info.latent == "posterior"

    @property
    def block_cells(self) -> int:
        allowed = self.memory // 8 // _BYTES_PER_ENTRY
        room = _DRAWN_BLOCK_ENTRIES if self.draws_parameters else allowed
        cells, genes = self.counts.shape
        share = max(cells * genes // _LEAST_BLOCKS, _SMALL_BLOCK_ENTRIES)
        height = _SHORT_BLOCK_CELLS if self.short else _TALL_BLOCK_CELLS
        share = min(share, max(_SMALL_BLOCK_ENTRIES, height * genes))
        return min(max(min(BLOCK_ENTRIES, room, share) // genes, 1), _MOST_BLOCK_CELLS)

    @property
    def block_bytes(self) -> int:
        cells, genes = self.counts.shape
        return min(self.block_cells, cells) * genes * _BYTES_PER_ENTRY

    def tasks(self) -> list[Span]:
        cells, genes = self.counts.shape
        decoded = self.decoder is not None and self.decoder.info.source == "scvi"
        by_work = cells * genes // (_DECODED_TASK_ENTRIES if decoded else _TASK_ENTRIES)
        number = min(max(cells // _TASK_CELLS, min(by_work, cells // _LEAST_TASK_CELLS)), _TASKS)
        shared = cells >= _LEAST_SHARED_CELLS and cells * genes >= _LEAST_SHARED_ENTRIES
        number = max(number // 2 * 2, -(-cells // MOST_CELLS), 1 + shared)
        edges = [cells * task // number for task in range(number + 1)]
        return list(map(Span, edges[:-1], edges[1:]))

    def spans(self, task: Span) -> Iterator[Span]:
        for start in range(task.start, task.stop, self.block_cells):
            yield Span(start, min(start + self.block_cells, task.stop))

    def blocks(self, task: Span) -> Iterator[tuple[Span, csr_array]]:
        for span in self.spans(task):
            yield span, self.counts.read(*span)
            advance(span.stop - span.start)

    def blocks_with(self, cells: np.ndarray) -> Iterator[tuple[Span, csr_array, np.ndarray]]:
        """Blocks that hold these ascending cells, and their rows in each."""
        for near in np.split(cells, np.flatnonzero(np.diff(cells) > RUN // 2) + 1):
            while len(near):
                taken, near = np.split(near, [np.searchsorted(near, near[0] + self.block_cells)])
                span = Span(int(taken[0]), int(taken[-1]) + 1)
                yield span, self.counts.read(*span), taken - span.start
                advance(len(taken))

    def parameters(self, span: Span, counts: csr_array) -> Parameters:
        assert self.decoder is not None
        return self.decoder.parameters(*span, counts)
