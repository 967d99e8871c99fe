"""The built-in model's last step: each gene's scale and theta, from all the training cells."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from zicheck.builtin.decoder import BuiltinDecoder
from zicheck.builtin.dispersion import fit_table
from zicheck.builtin.gene_fit import PSEUDOCOUNT
from zicheck.builtin.sparse_fit import entries_in
from zicheck.families.count_table import CountTable, TableLayout
from zicheck.maths.centres import add_powers
from zicheck.maths.lanes import padded
from zicheck.passes.block_reader import BlockReader, Span
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run

_LOG_ALPHA_RANGE, _BISECTIONS = (-7.0, 7.0), 12


class _Plan(NamedTuple):
    reader: BlockReader
    decoder: BuiltinDecoder
    layout: TableLayout  # of the folds' genes, fold by fold
    sparse_genes: int


@dataclass
class _TrainingSums:
    table: CountTable
    powers: np.ndarray  # [4, sparse genes]: the sums of mean, mean², mean³ and mean⁴
    counts: Margins  # filled only if some are held out

    def add(self, decoder: BuiltinDecoder, span: Span, counts: csr_array) -> None:
        means = decoder.means(*span, counts)
        if decoder.held_out.unit:
            training = np.broadcast_to(~decoder.held_out.read(*span), counts.shape)
            self.counts.add(entries_in(counts, training))
            for each, mean in zip(decoder.folds, means.folds, strict=True):
                mean *= training[:, each.genes]
            if decoder.sparse is not None and (sparse := means.sparse) is not None:
                sparse *= training[:, decoder.sparse.column >= 0]
        first = 0
        for own, mean in zip(means.fold_counts, means.folds, strict=True):
            self.table.add(own, mean, slice(first, first := first + own.shape[1]))
        if means.sparse is not None:
            genes = means.sparse.shape[1]
            powers = np.zeros((4, padded(genes)), np.float32)
            add_powers(means.sparse, powers)
            self.powers += powers[:, :genes]

    def merge(self, later: "_TrainingSums") -> None:
        self.table.merge(later.table)
        self.counts.merge(later.counts)
        self.powers += later.powers


def _add_cells(plan: _Plan, task: Span) -> _TrainingSums:
    margins = Margins.empty(plan.reader.counts.shape[1])
    sums = _TrainingSums(CountTable(plan.layout), np.zeros((4, plan.sparse_genes)), margins)
    for span, counts in plan.reader.blocks(task):
        sums.add(plan.decoder, span, counts)
    return sums


def calibrate(run: Run, margins: Margins, decoder: BuiltinDecoder) -> tuple[np.ndarray, np.ndarray]:
    """A factor on each gene's means, and its alpha; 1 and 0 for genes that the decoder lacks.

    The folds' genes get the most likely alpha, and sparse genes an estimate in closed form.
    """
    sparse = np.empty(0, int)
    if decoder.sparse is not None:
        sparse = np.flatnonzero(decoder.sparse.column >= 0)
        decoder = replace(decoder, sparse=decoder.sparse.take(sparse))
    tabled = np.concatenate([np.empty(0, int), *(each.genes for each in decoder.folds)])
    layout = TableLayout(run.cells, margins.totals[tabled], margins.nonzeros[tabled])
    reader, nbytes = run.reader.counts_only, layout.nbytes() + 64 * len(margins.totals)
    tasks = reader.tasks()
    run.require_memory(
        nbytes * min(len(tasks), 2), f"the sums for {len(run.genes):,} genes", "use --genes"
    )
    parts = run.executor.map(
        _add_cells,
        _Plan(reader, decoder, layout, len(sparse)),
        tasks,
        stage="Fitting dispersions",
        work=run.cells,
        task_bytes=nbytes + reader.block_bytes,
    )
    sums = next(parts)
    for part in parts:
        sums.merge(part)
        del part  # before the next task allocates its own
    scale, alpha = np.ones(len(margins.totals)), np.zeros(len(margins.totals))
    counts = sums.counts if decoder.held_out.unit else margins
    totals, nonzeros = counts.totals[sparse], counts.nonzeros[sparse]
    scale[sparse] = factor = np.maximum(totals, PSEUDOCOUNT) / np.maximum(sums.powers[0], 1e-9)
    powers = sums.powers * factor ** np.arange(1, 5)[:, None]
    alpha[sparse] = sparse_alpha(totals - nonzeros, powers)
    scale[tabled], alpha[tabled] = fit_table(run, sums.table, len(tabled))
    return scale, alpha


def sparse_alpha(repeats: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """The alpha at which an NB expects `repeats`: a gene's total less its non-zero cells.

    This is Anscombe's estimate, which at low means is nearly as precise as maximum likelihood.
    A cell's expected repeats are mean² times a smooth function, so the sum over the cells needs
    only the means' powers [4, genes]: two points stand in for their distribution.
    """
    alpha, some = np.zeros(len(repeats)), np.flatnonzero(repeats > 0)
    _, squares, cubes, fourths = powers[:, some]
    spread = np.sqrt(np.log(np.maximum(fourths * squares / cubes**2, 1)))
    points = cubes / squares * np.exp([spread, -spread]) / np.cosh(spread)
    low, high = (np.full(len(some), end) for end in _LOG_ALPHA_RANGE)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        per_cell = points + np.expm1(-np.log1p(np.exp(middle) * points) / np.exp(middle))
        too_small = squares * (per_cell / points**2).mean(axis=0) < repeats[some]
        low, high = np.where(too_small, middle, low), np.where(too_small, high, middle)
    alpha[some] = np.where(low > _LOG_ALPHA_RANGE[0], np.exp((low + high) / 2), 0)
    return alpha
