"""Each gene's most likely theta, for given means."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from zicheck.blocks import Decoder, DecoderInfo, Parameters, PosteriorDecoder
from zicheck.errors import InputError, listing
from zicheck.families import HURDLE_NB, NB
from zicheck.families.count_table import CountTable
from zicheck.families.family import Family
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows
from zicheck.passes.counts_by_mean import CountsByMean
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run
from zicheck.passes.scan import scan
from zicheck.passes.strips import Strip


@dataclass(frozen=True)
class WithDispersion:
    """A decoder that lacks a dispersion, with a fitted one."""

    decoder: Decoder
    alpha: np.ndarray  # per gene

    @property
    def info(self) -> DecoderInfo:
        given = self.decoder.info
        description = f"{given.description}; theta fitted per gene"
        family = "zinb" if given.family == "zinb" else "nb"
        return replace(given, family=family, dispersion="fitted", description=description)  # type: ignore[arg-type]

    def parameters(self, start: int, stop: int, counts: csr_array) -> Parameters:
        return replace(self.decoder.parameters(start, stop, counts), alpha=self.alpha[None])

    def draws(
        self, start: int, stop: int, counts: csr_array, number: int, seed: int
    ) -> Iterator[Parameters]:
        for draw in cast(PosteriorDecoder, self.decoder).draws(start, stop, counts, number, seed):
            yield replace(draw, alpha=self.alpha[None])


def require_training_data(run: Run, what: str, advice: str) -> None:
    held_out, step, place = run.dataset.held_out, run.reader.block_cells, run.dataset.place
    if not held_out.training_cells(run.cells).any():
        problem = f"every cell is held out, so none is left to fit {what} on"
        raise InputError(place, problem, advice)
    if held_out.unit == "entries":
        unseen = run.genes
        for start in range(0, run.cells, step):
            block = held_out.read(start, min(start + step, run.cells))
            if not len(unseen := unseen[block[:, unseen].all(axis=0)]):
                return
        names = listing(run.dataset.genes[unseen])
        problem = f"every entry of {names} is held out, so none is left to fit {what} on"
        raise InputError(place, problem, f"{advice} --genes can leave such genes out.")


class _TrainingCounts(CountsByMean):
    """Entries that are held out get a mean of 0, which leaves them out of the table."""

    def __init__(self, run: Run, margins: Margins) -> None:
        super().__init__(run, margins)
        self._held_out_cells = run.dataset.held_out.cells

    def add_strip(self, strip: Strip) -> None:
        mean, block = strip.given.mean, strip.block
        if self._held_out_cells is not None:
            mean = mean * ~self._held_out_cells[block.span.cells, None]
        if block.held_out_entries is not None:
            mean = mean * ~block.held_out_entries[:, strip.columns]
        self.table.add(strip.counts, mean, strip.columns)


def fit_dispersion(run: Run, margins: Margins, decoder: Decoder) -> WithDispersion:
    require_training_data(run, "theta", "Give --theta or --alpha, or drop --held-out.")
    accumulator = _TrainingCounts(run, margins)
    scanned = scan(run.with_dataset(decoder=decoder), [accumulator], "Fitting dispersions")
    # A ZINB's positive counts follow its truncated NB component, whatever pi is.
    family = HURDLE_NB if decoder.info.family == "zinb" else NB
    table, alpha = scanned[_TrainingCounts].table, np.zeros(len(margins.totals))
    alpha[run.genes] = fit_table(run, table, len(run.genes), family, scaled=False)[1]
    # A sparse gene with no count above 1 shows nothing beyond the Poisson.
    alpha[(margins.totals == margins.nonzeros) & (margins.means < run.options.min_mean)] = 0
    return WithDispersion(decoder, alpha)


def fit_rows(rows: Rows, family: Family = NB, scaled: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """A factor on each gene's means (1 unless `scaled`), and the most likely alpha.

    The factor matches the gene's total. The most likely one would follow a single high count in a
    cell with a very low mean.
    """
    regression = Regression(rows)
    start = regression.first_guess()
    if not scaled:
        start.coefficients[:] = 0
    fit = regression.fit(start, family, hold=(0,))
    has_counts = rows.histogram[:, 1].any(axis=1)
    factor = np.where(has_counts, np.exp(fit.coefficients[:, 0]), 1)
    return factor, np.where(has_counts, fit.alpha, 0)


def fit_table(
    run: Run, table: CountTable, genes: int, family: Family = NB, scaled: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """`fit_rows` for all the genes of a table."""
    factor, alpha = np.ones(genes), np.zeros(genes)

    def fit_batch(some: np.ndarray) -> None:
        factor[some], alpha[some] = fit_rows(table.rows(some), family, scaled)

    run.local(fit_batch, table.batches() if genes else [])
    return factor, alpha
