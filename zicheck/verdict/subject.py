"""The cells that a verdict is about, and how a step runs its fits on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zicheck.builtin.decoder import BuiltinDecoder
from zicheck.builtin.state_fit import states_of
from zicheck.builtin.states import CellStates, StateModel
from zicheck.execution import advance
from zicheck.families.count_table import CountTable, pooled_rows
from zicheck.families.rows import Rows
from zicheck.passes.gather import GeneMajor, batches, gather
from zicheck.passes.groups import Grouping, grouping_name
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run
from zicheck.verdict.corrections import CellLabels, Corrections
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.thresholds import Thresholds

MOST_BATCH_ENTRIES, _BYTES_PER_ENTRY = 2**19, 100
_LEAST_SHARED_ENTRIES = 2**16  # to be worth two tasks


class GeneBatch(NamedTuple):
    """Some genes on the sampled cells."""

    counts: np.ndarray  # [genes, cells]
    means: np.ndarray  # the decoder's
    evidence: Evidence
    folds: np.ndarray  # of the built-in model


RowTask = Callable[[Rows, Evidence, Thresholds], Evidence]
CellTask = Callable[[GeneBatch, Corrections, Thresholds], Evidence]


class SampledCells:
    """Disjoint samples of cells. Their genes and cell states are read when first asked for."""

    def __init__(
        self, run: Run, parts: list[np.ndarray], state_model: Callable[[], StateModel]
    ) -> None:
        self._run, self.parts, self.state_model = run, parts, state_model
        self._genes = self._expected = np.empty(0, int)
        self._gathered: GeneMajor | None = None

    def expect(self, genes: np.ndarray) -> None:
        """These genes join the next pass over the cells, which may spare them another."""
        self._expected = genes

    def gathered(self, genes: np.ndarray) -> GeneMajor:
        """The counts and means of at least these genes."""
        if self._gathered is None or not np.isin(genes, self._genes).all():
            self._genes = np.unique(np.concatenate([self._genes, self._expected, genes]))
            self._gathered = gather(self._run, self._genes, self.parts, "decoder")
        return self._gathered

    def of_other_cells(self, parts: list[np.ndarray]) -> "SampledCells":
        return SampledCells(self._run, parts, self.state_model)

    @cached_property
    def _states(self) -> CellStates:
        return states_of(self._run, self.state_model(), np.sort(np.concatenate(self.parts)))

    def states(self, part: int) -> CellStates:
        if len(self.parts) == 1:
            return self._states
        return self._states.take(np.searchsorted(self._states.cells, self.parts[part]))


@dataclass(frozen=True)
class Subject:
    """All cells of a run, or one group of them."""

    run: Run
    margins: Margins
    thresholds: Thresholds
    annotations: list[Grouping]
    size: int  # in cells, of which `sample` may hold only some
    sampled: SampledCells
    part: int = 0  # which of the samples is this subject's
    table: CountTable | None = None  # the scan's, of all these cells

    @property
    def sample(self) -> np.ndarray:
        return self.sampled.parts[self.part]

    @cached_property
    def new_annotations(self) -> list[Grouping]:
        """Those that are not covariates of the built-in model already."""
        decoder = self.run.decoder
        held = decoder.covariates.names if isinstance(decoder, BuiltinDecoder) else ()
        return [each for each in self.annotations if each.by not in map(grouping_name, held)]

    @cached_property
    def corrections(self) -> Corrections:
        labels = [
            CellLabels(f"group:{each.by}", each.codes[self.sample], len(each.names))
            for each in self.new_annotations
        ]
        return Corrections(self.sampled.states(self.part), labels)

    def batch(self, evidence: Evidence, folds: np.ndarray) -> GeneBatch:
        genes, gathered = evidence.gene, self.sampled.gathered(evidence.gene)
        counts, means = gathered.counts(genes, self.part), gathered.exposure(genes, self.part)
        return GeneBatch(counts, means, evidence, folds)

    def on_rows(self, task: RowTask, evidence: Evidence) -> Evidence:
        """Runs a task on the genes' counts, pooled by the decoder's means."""
        if (table := self.table) is None:
            return self._map(_pool_and_run, task, evidence, np.zeros(len(evidence.gene), int))
        numbers = np.searchsorted(self.run.genes, evidence.gene)

        def run_task(some: np.ndarray) -> Evidence:
            own = evidence.take(np.searchsorted(numbers, some))
            return task(table.rows(some), own, self.thresholds)

        return _in_gene_order(evidence, self.run.local(run_task, table.batches(numbers)))

    def on_cells(self, task: CellTask, evidence: Evidence, genes: np.ndarray) -> Evidence:
        """Runs a task on the sampled cells, for the genes in a mask. The others are unchanged."""
        if not genes.any():
            return evidence
        chosen = evidence.take(genes)
        folds = self.sampled.state_model().fold[chosen.gene]
        refitted = self._map(_run, (task, self.corrections), chosen, folds)
        return evidence.updated(genes, **vars(refitted))

    def _map(
        self, function: Callable, shared: object, evidence: Evidence, folds: np.ndarray
    ) -> Evidence:
        self.sampled.gathered(evidence.gene)  # one pass over the cells serves all batches
        entries = min(MOST_BATCH_ENTRIES, self.run.options.memory // 8 // _BYTES_PER_ENTRY)
        order, cells = np.argsort(folds, stable=True), len(self.sample)
        tasks = len(batches(order, cells, entries))
        if len(order) > 1 and len(order) * cells >= _LEAST_SHARED_ENTRIES:
            tasks = max(tasks, 2)
        parts = np.array_split(order, tasks) if tasks else []
        items = (self.batch(evidence.take(some), folds[some]) for some in parts)
        outcomes = self.run.executor.map(
            function,
            (shared, self.thresholds),
            items,
            stage="Refitting genes",
            work=len(folds),
            task_bytes=_BYTES_PER_ENTRY * max(entries, cells),
        )
        return _in_gene_order(evidence, list(outcomes))


def _in_gene_order(before: Evidence, parts: list[Evidence]) -> Evidence:
    if not parts:
        return before
    joined = Evidence.joined(parts)
    return joined.take(np.argsort(joined.gene))


def _pool_and_run(shared: tuple[RowTask, Thresholds], batch: GeneBatch) -> Evidence:
    task, thresholds = shared
    rows = pooled_rows(batch.counts, batch.means)
    advance(len(rows))
    return task(rows, batch.evidence, thresholds)


def _run(shared: tuple[tuple[CellTask, Corrections], Thresholds], batch: GeneBatch) -> Evidence:
    (task, corrections), thresholds = shared
    advance(len(batch.counts))
    return task(batch, corrections, thresholds)
