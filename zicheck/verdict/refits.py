"""The verdict's fits for a batch of genes: NB against ZINB, then with covariates in turn."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from zicheck.builtin.training import RIDGE
from zicheck.execution import advance
from zicheck.families.design import Design
from zicheck.families.offset_table import Binned
from zicheck.families.outliers import Trimmed, fit_without_outliers
from zicheck.families.profile import pi_interval
from zicheck.families.regression import Fit, Regression
from zicheck.families.rows import Entries, Rows
from zicheck.maths.entries import unfold, zero_probabilities
from zicheck.maths.likelihood import INFLATED, OFFSET, ZEROS

EXPLAINED_P = 0.01
NO_CAUSE = -1

# One record per gene. `shift` is the change in expected zeros per cell when the means are
# refitted and the dispersion is left as given; `spread` is then the zeros' variance per cell.
# `zeros` is their observed share, and `foretold` the share of their variance that lies in the
# refitted NB's P(0).
REFIT = np.dtype(
    [(name, float) for name in ("lr", "pi", "pi_low", "pi_high", "cells", "set_aside")]
    + [(name, float) for name in ("shift", "spread", "zeros", "foretold", "bootstrap_p")]
    + [("offset_lr", float), ("usable", bool), ("stage", int), ("cause", int)]
)

_NEGLIGIBLE_MEAN = 0.003
_IMPROVES_P = 1e-4
_INFORMATIVE = 0.1  # log-likelihood per cell
_CALIBRATED_LR = 9.0  # of a slope other than 1 on the log offset
_SIMULATED_ENTRIES = 2**18


class Stage(NamedTuple):
    cause: str
    design: Design  # with the covariates of the earlier stages
    alone: Design


class Batch(NamedTuple):
    counts: np.ndarray  # [genes, cells]
    exposure: np.ndarray
    given_alpha: np.ndarray
    surplus: np.ndarray  # of zeros per cell under the decoder as given


def boundary_p(lr: np.ndarray) -> np.ndarray:
    """From the equal mixture of 0 and chi-square(1), since pi = 0 is a boundary."""
    return np.where(lr > 0, ndtr(-np.sqrt(lr)), 1.0)


@dataclass(frozen=True)
class _Pair:
    """The NB and the ZINB on one design."""

    regression: Regression
    nb: Fit
    zinb: Fit

    @classmethod
    def fitted(cls, regression: Regression, start: Fit) -> "_Pair":
        nb = regression.fit(start)
        return cls(regression, nb, regression.inflate(nb))

    @property
    def lr(self) -> np.ndarray:
        return 2 * (self.zinb.loglik - self.nb.loglik)

    def record(self, records: np.ndarray, genes: np.ndarray, of: np.ndarray) -> None:
        """Writes the test and pi of this pair's genes `of` to `records[genes]`."""
        if len(of):
            regression = replace(self.regression, rows=self.regression.rows.take(of))
            low, high = pi_interval(regression, self.nb.take(of), self.zinb.take(of))
            values = {"lr": self.lr[of], "pi": self.zinb.pi[of], "pi_low": low, "pi_high": high}
            for name, value in values.items():
                records[name][genes] = value


def _zero_shares(regression: Regression, coefficients: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """The mean and variance of the zeros per cell, under these means and this dispersion."""
    rows = regression.rows
    log_mean = (rows.data[:, OFFSET] + regression.linear(coefficients)).clip(max=60)
    mean = np.exp(log_mean.astype(np.float32)).T
    no_counts = np.empty((0, 0), np.int32)
    zero = unfold(zero_probabilities(no_counts, mean, alpha[None], None, loglik=False).folded).T
    weights = rows.weights
    sums = [np.vecdot(weights, zero), np.vecdot(weights, zero * (1 - zero))]
    return np.array(sums) / np.maximum(weights.sum(axis=1), 1)


def _on_offset(
    trimmed: Trimmed, candidates: Entries, given_alpha: np.ndarray
) -> tuple[_Pair, np.ndarray]:
    regression, nb, outlier = trimmed
    pair, rows = _Pair(regression, nb, regression.inflate(nb)), regression.rows
    records = np.zeros(len(rows), REFIT)
    records["set_aside"] = np.bincount(candidates.gene, candidates.number * outlier, len(rows))
    records["cells"] = rows.weights.sum(axis=1).round() + records["set_aside"]
    before = _zero_shares(pair.regression, np.zeros((len(rows), 1)), given_alpha)[0]
    after, records["spread"] = _zero_shares(pair.regression, pair.nb.coefficients, given_alpha)
    records["shift"], records["offset_lr"] = after - before, pair.lr
    zeros, spread = _zero_shares(pair.regression, pair.nb.coefficients, pair.nb.alpha)
    records["foretold"] = 1 - spread / (zeros * (1 - zeros) + 1e-100)
    records["zeros"] = rows.total(ZEROS) / np.maximum(records["cells"], 1)
    records["usable"], records["cause"], records["bootstrap_p"] = True, NO_CAUSE, np.nan
    return pair, records


def refit_bins(binned: Binned, given_alpha: np.ndarray) -> np.ndarray:
    """On the offset alone. A gene is not `usable` where the bins cannot stand in for its cells."""
    _, nb, outlier = trimmed = fit_without_outliers(binned.rows, binned.candidates, binned.spread)
    pair, records = _on_offset(trimmed, binned.candidates, given_alpha)
    genes = np.arange(len(records))
    pair.record(records, genes, genes)
    lumped = binned.raised_to * np.exp(nb.coefficients[:, 0]) > _NEGLIGIBLE_MEAN
    records["usable"] = ~(lumped | binned.overflows)
    records["usable"][binned.candidates.gene[outlier & binned.last_kept]] = False
    return records


def refit_cells(stages: list[Stage], batch: Batch) -> np.ndarray:
    """On the offset, then on each stage's design. The smallest likelihood ratio is kept."""
    pair, records = _refit_offset(batch)
    rows, genes = pair.regression.rows, np.arange(len(records))
    records["lr"], pairs = pair.lr, [(pair, genes)]
    for number, stage in enumerate(stages):
        going = records["lr"][genes] > 0  # no covariate can lower a ratio of 0
        if not going.any():
            break
        genes, regression = genes[going], Regression(rows.take(genes[going]), stage.design, RIDGE)
        pair = _Pair.fitted(regression, pair.nb.take(going))
        before = records["lr"][genes]
        lifted = (boundary_p(before) <= EXPLAINED_P) & (boundary_p(pair.lr) > EXPLAINED_P)
        records["cause"][genes[lifted]] = number
        records["stage"][genes[pair.lr < before]] = number + 1
        records["lr"][genes] = np.minimum(before, pair.lr)
        pairs.append((pair, genes))
    for number, (pair, genes) in enumerate(pairs):
        kept = np.flatnonzero(records["stage"][genes] == number)
        pair.record(records, genes[kept], kept)
    advance(len(records))
    return records


def refit_without_offset(stages: list[Stage], batch: Batch) -> np.ndarray:
    """On all covariates alone. A record is `usable` where it overrules the fit on the offset.

    A trained decoder's means have seen the gene's own counts, which inflates the ratio. So the
    excess must show without them too, unless they are well calibrated and say much more.
    """
    design, (pair, records) = stages[-1].design, _refit_offset(batch)
    rows, genes = pair.regression.rows, np.arange(len(records))
    free = _without_offset(rows, design)
    free_loglik = free.zinb.loglik + free.regression.rows.constant()

    def trusted(gene: int) -> bool:
        own = rows.take(np.array([gene]))
        fixed = Regression(own, design, RIDGE).fit(pair.zinb.take(np.array([gene])), INFLATED)
        added = (fixed.loglik + own.constant())[0] - free_loglik[gene]
        if added < _INFORMATIVE * own.weights.sum():
            return False
        sloped = Design(np.column_stack([design.matrix[:, 1:], own.data[0, OFFSET]]))
        gain = Regression(own, sloped, RIDGE).fit(fixed, INFLATED).loglik - fixed.loglik
        return 2 * gain[0] < _CALIBRATED_LR

    records["usable"] = [
        p > EXPLAINED_P and not trusted(gene) for gene, p in enumerate(boundary_p(free.lr))
    ]
    genes = genes[records["usable"]]
    free.record(records, genes, genes)
    advance(len(records))
    return records


def refit_unaided(stages: list[Stage], batch: Batch) -> np.ndarray:
    """The likelihood ratio and pi on all covariates, with no help from the decoder's means."""
    rows = Rows.of_cells(batch.counts, batch.exposure)
    trimmed = fit_without_outliers(rows, rows.cell_entries())
    free = _without_offset(trimmed.regression.rows, stages[-1].design)
    records = np.zeros(len(rows), REFIT)
    records["lr"], records["pi"] = free.lr, free.zinb.pi
    advance(len(records))
    return records


def _without_offset(rows: Rows, design: Design) -> _Pair:
    rows = rows.take(np.arange(len(rows)))
    rows.data[:, OFFSET] = 0
    regression = Regression(rows, design, RIDGE)
    return _Pair.fitted(regression, regression.first_guess())


def trace_surplus(stages: list[Stage], batch: Batch) -> np.ndarray:
    """For zeros that a larger dispersion would cover: the first covariate that does as well.

    It must improve the NB's fit, and account for half the surplus with theta left as given.
    """
    rows = Rows.of_cells(batch.counts, batch.exposure)
    regression, nb, _ = fit_without_outliers(rows, rows.cell_entries())
    rows, genes = regression.rows, np.arange(len(rows))
    zeros = _zero_shares(regression, np.zeros((len(rows), 1)), batch.given_alpha)[0] + batch.surplus
    surplus = zeros - _zero_shares(regression, nb.coefficients, batch.given_alpha)[0]
    records = np.zeros(len(rows), REFIT)
    records["cause"] = NO_CAUSE
    for number, stage in enumerate(stages):
        if not len(genes):
            break
        regression = Regression(rows.take(genes), stage.design, RIDGE)
        before, nb = nb, regression.fit(nb)
        left = zeros[genes] - _zero_shares(regression, nb.coefficients, batch.given_alpha[genes])[0]
        added = max(regression.size - before.coefficients.shape[1], 1)
        improves = chdtrc(added, 2 * np.maximum(nb.loglik - before.loglik, 0)) < _IMPROVES_P
        explains = improves & (left < surplus[genes] / 2)
        records["cause"][genes[explains]] = number
        genes, nb = genes[~explains], nb.take(~explains)
    advance(len(records))
    return records


def best_alone(stages: list[Stage], batch: Batch) -> np.ndarray:
    """The stage whose covariates, by themselves, give the NB with the best BIC."""
    rows = Rows.of_cells(batch.counts, batch.exposure)
    regression, nb, _ = fit_without_outliers(rows, rows.cell_entries())
    scores = [
        2 * Regression(regression.rows, stage.alone, RIDGE, tolerance=0.2).fit(nb).loglik
        - stage.alone.size * np.log(batch.counts.shape[1])
        for stage in stages
    ]
    records = np.zeros(len(rows), REFIT)
    records["cause"] = np.argmax(scores, axis=0)
    advance(len(records))
    return records


def _refit_offset(batch: Batch) -> tuple[_Pair, np.ndarray]:
    rows = Rows.of_cells(batch.counts, batch.exposure)
    candidates = rows.cell_entries()
    return _on_offset(fit_without_outliers(rows, candidates), candidates, batch.given_alpha)


class Resampling(NamedTuple):
    gene: Batch  # of one gene
    design: Design | None
    replicates: int
    seed: tuple[int, ...]


def bootstrap(_: None, item: Resampling) -> float:
    """The plus-one tail of the gene's likelihood ratio among counts drawn from its fitted NB."""

    def on_design(batch: Batch) -> _Pair:
        pair = _refit_offset(batch)[0]
        if item.design is None:
            return pair
        return _Pair.fitted(Regression(pair.regression.rows, item.design, RIDGE), pair.nb)

    observed, exposure = on_design(item.gene), item.gene.exposure
    mean = exposure * np.exp(observed.regression.linear(observed.nb.coefficients))
    theta = 1 / max(observed.nb.alpha[0], 1e-9)
    rng = np.random.default_rng(item.seed)
    as_large, step = 0, max(1, _SIMULATED_ENTRIES // exposure.size)
    for start in range(0, item.replicates, step):
        number = min(step, item.replicates - start)
        counts = rng.poisson(mean * rng.gamma(theta, 1 / theta, (number, exposure.size)))
        given = (np.repeat(field, number, axis=0) for field in item.gene[1:])
        as_large += int((on_design(Batch(counts, *given)).lr >= observed.lr[0]).sum())
        advance(number)
    return (1 + as_large) / (1 + item.replicates)
