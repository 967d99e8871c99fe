"""The built-in model's last step: each gene's scale and theta, from all the training cells."""

from typing import Self

import numpy as np

from zicheck.blocks import Decoder
from zicheck.builtin.dispersion import fit_table
from zicheck.builtin.gene_fit import PSEUDOCOUNT
from zicheck.builtin.sparse_fit import entries_in
from zicheck.families.count_table import CountTable, TableLayout
from zicheck.maths.centres import add_powers
from zicheck.maths.dense import DenseColumns
from zicheck.maths.lanes import padded
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator, scan
from zicheck.passes.strips import Block

_LOG_ALPHA_RANGE, _BISECTIONS = (-7.0, 7.0), 12


class _TrainingSums(Accumulator):
    """A table of counts by mean for some genes, and a few sums for all genes."""

    def __init__(self, run: Run, margins: Margins, tabled: np.ndarray) -> None:
        """`tabled` holds positions in `run.genes`."""
        self._tabled, self._genes = tabled, len(run.genes)
        self._tabled_counts = DenseColumns([tabled], self._genes)
        self._held_out = run.dataset.held_out
        genes = run.genes[tabled]
        self._layout = TableLayout(run.cells, margins.totals[genes], margins.nonzeros[genes])

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes() + 64 * self._genes

    def start(self) -> None:
        self.table = CountTable(self._layout)
        self.counts = Margins.empty(self._genes)  # only if some are held out
        self.powers = np.zeros((4, self._genes))  # the sums of mean, mean², mean³ and mean⁴

    def add_block(self, block: Block) -> None:
        counts, mean = block.counts, block.given.mean
        if self._held_out.unit:
            entries = block.held_out_entries
            training = ~(self._held_out.read(*block.span) if entries is None else entries)
            counts, mean = entries_in(counts, training), mean * training
            self.counts.add(counts)
        powers = np.zeros((4, padded(self._genes)), np.float32)
        add_powers(mean, powers)
        self.powers += powers[:, : self._genes]
        if len(self._tabled):
            self.table.add(self._tabled_counts.of(counts, np.int32)[0], mean.take(self._tabled, 1))

    def merge(self, later: Self) -> None:
        self.table.merge(later.table)
        self.counts.merge(later.counts)
        self.powers += later.powers


def calibrate(
    run: Run, margins: Margins, decoder: Decoder, by_likelihood: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A factor on each gene's means, and its alpha.

    Genes outside the mask `by_likelihood` must be sparse: they get estimates in closed form.
    """
    tabled = np.flatnonzero(by_likelihood[run.genes])
    accumulator = _TrainingSums(run, margins, tabled)
    scanned = scan(run.with_dataset(decoder=decoder), [accumulator], "Fitting dispersions")
    sums = scanned[_TrainingSums]
    scale, alpha = np.ones(len(by_likelihood)), np.zeros(len(by_likelihood))
    totals, nonzeros = margins.totals[run.genes], margins.nonzeros[run.genes]
    if run.dataset.held_out.unit:
        totals, nonzeros = sums.counts.totals, sums.counts.nonzeros
    scale[run.genes] = factor = np.maximum(totals, PSEUDOCOUNT) / np.maximum(sums.powers[0], 1e-9)
    powers = sums.powers * factor ** np.arange(1, 5)[:, None]
    alpha[run.genes] = sparse_alpha(totals - nonzeros, powers)
    scale[run.genes[tabled]], alpha[run.genes[tabled]] = fit_table(run, sums.table, len(tabled))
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
