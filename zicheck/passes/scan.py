"""One pass over the counts and the decoder's parameters, which fills any accumulators."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from zicheck.blocks import HeldOut
from zicheck.execution import advance
from zicheck.passes.block_reader import BlockReader, Span
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run
from zicheck.passes.strips import Block, Strip

_LEAST_FLOAT32_ENTRIES = 2**24  # with fewer, float32 saves no time that anyone would notice


class Accumulator:
    """One statistic of the scan. Subclass it, and override what the statistic needs.

    `__init__` takes the settings, which must pickle and should be small. Each task calls `start`
    on a shallow copy, and adds its cells in order: a block, then that block's strips from left
    to right. The tasks' copies are merged in the order of their cells.
    """

    @property
    def nbytes(self) -> int:
        """The memory that `start` allocates."""
        return 0

    def start(self) -> None:
        """Allocates empty sums."""

    def add_block(self, block: Block) -> None:
        """For work on the sparse counts of whole cells."""

    def add_strip(self, strip: Strip) -> None:
        """For work on every entry."""

    def end_block(self, block: Block) -> None:
        """For work on whole cells that needs the sums over their strips."""

    def merge(self, later: Self) -> None:
        """Adds the sums of the next task's cells."""


Kind = TypeVar("Kind", bound=Accumulator)


@dataclass(frozen=True)
class Scanned:
    """The filled accumulators, found by their class. Their arrays are read-only."""

    margins: Margins
    accumulators: tuple[Accumulator, ...]

    def get(self, kind: type[Kind]) -> Kind | None:
        return next((each for each in self.accumulators if isinstance(each, kind)), None)

    def __getitem__(self, kind: type[Kind]) -> Kind:
        if (found := self.get(kind)) is None:
            raise KeyError(kind.__name__)
        return found

    def without(self, kind: type[Accumulator]) -> "Scanned":
        """So that a large accumulator's memory can be freed."""
        kept = tuple(each for each in self.accumulators if not isinstance(each, kind))
        return replace(self, accumulators=kept)


@dataclass(frozen=True)
class _Plan:
    reader: BlockReader
    chosen_genes: np.ndarray | None
    float32: bool
    accumulators: tuple[Accumulator, ...]


def scan(
    run: Run,
    accumulators: Sequence[Accumulator],
    stage: str = "Scanning",
    short_blocks: bool = False,
) -> Scanned:
    """For another decoder, scan `run.with_dataset(decoder=...)`."""
    held_out = HeldOut(entries=run.dataset.held_out.entries)
    reader = replace(run.reader, held_out=held_out, short=short_blocks)
    plan = _Plan(reader, run.dataset.chosen_genes, in_float32(run), tuple(accumulators))
    tasks, nbytes = reader.tasks(), sum(each.nbytes for each in accumulators)
    run.require_memory(
        nbytes * min(len(tasks), 2),
        f"the sums for {len(run.genes):,} genes",
        "use --genes, fewer groups in --by or fewer --replicates",
    )
    parts = run.executor.map(
        _scan, plan, tasks, stage=stage, work=run.cells, task_bytes=nbytes + reader.block_bytes
    )
    total = next(parts)
    for part in parts:
        total.margins.merge(part.margins)
        for ours, later in zip(total.accumulators, part.accumulators, strict=True):
            ours.merge(later)
        del part, later  # before the next task allocates its own
    for each in (total.margins, *total.accumulators):
        _make_read_only(each)
    return total


def in_float32(run: Run) -> bool:
    """Whether P(0) is computed in float32 wherever that is precise enough."""
    return run.cells * len(run.genes) * max(run.draws, 1) > _LEAST_FLOAT32_ENTRIES


def _scan(plan: _Plan, task: Span) -> Scanned:
    sums = Scanned(
        Margins.empty(plan.reader.counts.shape[1]), tuple(map(copy.copy, plan.accumulators))
    )
    for each in sums.accumulators:
        each.start()
    for span in plan.reader.spans(task):
        _add(plan, sums, span)
        advance(span.stop - span.start)
    return sums


def _add(plan: _Plan, sums: Scanned, span: Span) -> None:
    """A function of its own, so that one block's memory is free before the next is read."""
    counts = plan.reader.counts.read(*span)
    block = Block(plan.reader, span, counts, sums.margins, plan.chosen_genes, plan.float32)
    for each in sums.accumulators:
        each.add_block(block)
    for strip in block.strips():
        for each in sums.accumulators:
            each.add_strip(strip)
    for each in sums.accumulators:
        each.end_block(block)


def _make_read_only(holder: Any) -> None:
    for name, value in vars(holder).items():
        if isinstance(value, np.ndarray):
            vars(holder)[name] = view = value.view()  # a setting may be the caller's own array
            view.flags.writeable = False
