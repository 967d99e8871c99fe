"""The verdict's rules: an excess of zeros must survive every simpler explanation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zicheck.findings import DECODER_ALONE, GENE_VERDICTS
from zicheck.passes.run import Run
from zicheck.verdict import refits
from zicheck.verdict.cell_fits import CellFits, Task, Tested
from zicheck.verdict.refits import EXPLAINED_P, NO_CAUSE, boundary_p

_EXPLAINED_D0 = 2.33
_LEAST_ASSESSED = 20
_LEAST_SHARE_ASSESSED = 0.1
_WIDESPREAD_GENES, _WIDESPREAD_SHARE = 5, 0.05
_LEAST_TRACED_SURPLUS = 0.005  # zeros per cell that are worth tracing to a covariate
_WEAK_LR, _WEAK_LR_PER_CELL = 25.0, 0.01  # what a decoder's reuse of the counts can give
_ABUNDANT = 0.01  # a share of all counts that shows in means scaled to each cell's total
_UNCHANGED = 0.8  # covariates that leave this share of a sample's ratio explain nothing
_MOST_LEARNT = 10  # scVI's latent dimensions
_FORETOLD = 0.4  # genes whose zeros an scVI had learnt showed 0.5 and more


def adjusted(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's q."""
    order = np.argsort(p)[::-1]
    q = np.empty(len(p))
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q


class Assessment:
    """Takes the fits on the offset alone through the covariates, to a verdict for each gene."""

    def __init__(self, tested: Tested, records: np.ndarray, cells: int, run: Run) -> None:
        self._tested, self._records, self._cells, self._options = (
            tested,
            records,
            cells,
            run.options,
        )
        # Means that are scaled to the total of a few genes follow each one's own zeros.
        self._can_clear = run.has_library or not run.options.scale_by_library
        self._cause = np.full(len(records), None, dtype=object)

    def needs_cells(self) -> np.ndarray:
        """All genes that `complete` may read."""
        usable = self._records["usable"]
        # While some p are unknown, a gene's q is known only to be at least its p.
        least_q = self._q() if usable.all() else boundary_p(self._records["lr"])
        doubtful = (least_q < self._options.fdr) | self._traceable() | self._foretold()
        return self._tested.genes[~usable | doubtful]

    def complete(self, fits: CellFits) -> None:
        records, info = self._records, fits.run.decoder.info
        unusable = ~records["usable"]
        records[unusable] = fits.on_offset(unusable)

        too_many = self._tested.too_many
        self._cause[too_many & self._scale_explains()] = "mean"
        if info.dispersion != "fitted":  # else there is no better one to name
            self._cause[too_many & ~self._scale_explains()] = "dispersion"
        # Of very many cells, a ratio can be significant and yet too small to show in a sample.
        in_sample = records["lr"] * np.minimum(len(fits.cells) / np.maximum(records["cells"], 1), 1)
        visible = (boundary_p(in_sample) <= EXPLAINED_P) | self._large_enough()
        suspect = (self._q() < self._options.fdr) & visible
        self._explain(fits, refits.trace_surplus, self._traceable() & ~suspect)
        new = self._explain(fits, refits.refit_cells, suspect)
        # The fit on all cells stands where a sample shows that covariates change little.
        sampled = new["cells"] < records["cells"][suspect]
        self._replace(suspect, new, ~sampled | (new["lr"] < _UNCHANGED * new["offset_lr"]))
        # Where many genes shift together, library size shifts too and stands in for the cause.
        self._explain(fits, refits.best_alone, self._cause == "library_size")

        weak = records["lr"] < np.maximum(_WEAK_LR, _WEAK_LR_PER_CELL * records["cells"])
        totals = fits.margins.totals
        weak |= totals[self._tested.genes] > _ABUNDANT * totals.sum()
        weak &= (self._verdicts() == "excess") & info.saw_own_counts
        if weak.any() and "cell_structure" in fits.causes:
            new = fits.on_covariates(refits.refit_without_offset, weak)
            self._replace(weak, new, new["usable"])
        if info.saw_own_counts:
            self._doubt_foretold_zeros(fits)
        if self._options.bootstrap:
            flagged = self._verdicts() == "excess"
            records["bootstrap_p"][flagged] = fits.bootstrap(flagged, records["stage"])

    def _doubt_foretold_zeros(self, fits: CellFits) -> None:
        """An autoencoder can read a gene's extra zeros off the gene itself, and so hide them.

        Its bottleneck carries only a few genes in that way, never most of them.
        """
        options, doubted, run = self._options, self._foretold(), fits.run
        with_zeros = fits.margins.testable(options) & (
            fits.margins.nonzeros <= (1 - options.clear_pi) * run.cells
        )
        most = 2 * doubted.sum() > with_zeros.sum()  # of all genes, whatever --genes chose
        doubted &= self._verdicts() == "no_excess"
        if not doubted.any() or (most and doubted.sum() > _MOST_LEARNT):
            return
        if "cell_structure" in fits.causes:
            new = fits.on_covariates(refits.refit_unaided, doubted)
            significant = boundary_p(new["lr"]) < options.fdr / len(doubted)
            doubted[doubted] = significant & (new["pi"] >= options.clear_pi)
            self._cause[doubted & ~fits.witnessed(doubted)] = DECODER_ALONE

    def _foretold(self) -> np.ndarray:
        """Genes with many zeros, where the decoder's means tell in which cells."""
        records = self._records
        return (records["zeros"] >= self._options.clear_pi) & (records["foretold"] >= _FORETOLD)

    def _explain(self, fits: CellFits, task: Task, wanted: np.ndarray) -> np.ndarray:
        """Runs a task on a mask of genes, and notes the causes that it finds."""
        new = fits.on_covariates(task, wanted)
        explained = new["cause"] != NO_CAUSE
        causes = [fits.causes[stage] for stage in new["cause"][explained]]
        self._cause[np.flatnonzero(wanted)[explained]] = causes
        return new

    def _replace(self, refitted: np.ndarray, new: np.ndarray, where: np.ndarray) -> None:
        self._records[np.flatnonzero(refitted)[where]] = new[where]

    def _q(self) -> np.ndarray:
        return adjusted(boundary_p(self._records["lr"]))

    def _surplus_after_scale(self) -> np.ndarray:
        return self._tested.surplus - self._records["shift"]

    def _scale_explains(self) -> np.ndarray:
        spread = np.sqrt(self._records["spread"] / self._cells)
        return self._surplus_after_scale() < _EXPLAINED_D0 * spread

    def _traceable(self) -> np.ndarray:
        large = self._surplus_after_scale() >= _LEAST_TRACED_SURPLUS
        return self._tested.too_many & ~self._scale_explains() & large

    def _large_enough(self) -> np.ndarray:
        options, records = self._options, self._records
        return (
            (records["pi"] >= options.min_pi)
            & (records["pi"] * records["cells"] >= options.min_extra_zeros)
            & (records["lr"] >= 2 * records["cells"] * options.min_gain)
        )

    def _verdicts(self) -> np.ndarray:
        excess = (self._q() < self._options.fdr) & self._large_enough()
        clear = self._records["pi_high"] < self._options.clear_pi
        clear &= (self._cause != DECODER_ALONE) & self._can_clear
        return np.select([excess, clear], ["excess", "no_excess"], "cannot_tell").astype(object)

    def columns(self, genes: np.ndarray) -> dict[str, np.ndarray]:
        """For all of `genes`, tested or not."""
        names = ["pi", "pi_low", "pi_high", "lr", "set_aside"]
        names += ["bootstrap_p"] * bool(self._options.bootstrap)
        tested = {name: self._records[name] for name in names}
        tested |= {"q": self._q(), "verdict": self._verdicts(), "cause": self._cause.copy()}
        tested["cause"][tested["verdict"] == "excess"] = None
        blank: dict[str, Any] = {"verdict": "cannot_tell", "cause": None}
        columns = {}
        for name, values in tested.items():
            columns[name] = np.full(len(genes), blank.get(name, np.nan), dtype=values.dtype)
            columns[name][np.searchsorted(genes, self._tested.genes)] = values
        return columns


def whole_verdict(genes: Mapping[str, np.ndarray], tested: int) -> dict[str, Any]:
    numbers = {name: int((genes["verdict"] == name).sum()) for name in GENE_VERDICTS}
    excess, assessed = numbers["excess"], numbers["excess"] + numbers["no_excess"]
    too_few = assessed < max(_LEAST_ASSESSED, _LEAST_SHARE_ASSESSED * tested)
    if excess >= max(_WIDESPREAD_GENES, _WIDESPREAD_SHARE * assessed):
        verdict = "widespread_excess"
    elif excess:
        verdict = "isolated_excess"
    elif too_few or DECODER_ALONE in genes["cause"]:
        verdict = "cannot_tell"
    else:
        verdict = "no_excess"
    return {"verdict": verdict, "gene_verdicts": numbers}
