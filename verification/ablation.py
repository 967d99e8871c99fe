"""Each step and threshold of the verdict is switched off in turn, on counts that it is there for.

A rule earns its place only if the verdict makes more errors without it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from anndata import AnnData

from verification.populations import Population, log_uniform
from verification.study import Study, check, row
from zicheck.verdict import steps
from zicheck.verdict.thresholds import Thresholds

DATA_SETS = 3
Rng = np.random.Generator


def _population(rng: Rng, cells: int, genes: int = 60, means=(1, 10), **more) -> Population:
    return Population.drawn(rng, cells, log_uniform(rng, means, genes), **more)


def _genes(adata: AnnData, **options) -> pd.DataFrame:
    return check(adata, **options).genes


def _number(genes: pd.DataFrame, verdict: str) -> int:
    return int((genes.verdict == verdict).sum())


def _sparse_genes(rng: Rng) -> int:
    """Whether 25 abundant genes are outweighed by 500 that can say nothing."""
    levels = np.r_[np.full(25, 20.0), np.full(500, 0.13)]
    cells = Population.drawn(rng, 150, levels, thetas=(10, 30))
    return int(check(cells.observed(cells.counts())).verdict != "no_excess")


def _outliers(rng: Rng) -> int:
    cells = _population(rng, 1_500, means=(2, 4), thetas=(10, 30))
    counts = cells.counts(cells.outliers(0.005)) * cells.kept(0.15 * (np.arange(60) < 20))
    return 20 - _number(_genes(cells.observed(counts))[:20], "excess")


def _missed_cell_type(rng: Rng) -> int:
    cells = _population(rng, 1_500, 150, means=(3, 10))
    off = np.where((cells.cell_type == 0)[:, None] & (np.arange(150) < 10), 0.01, 1)
    return _number(_genes(cells.observed(cells.counts(off))), "excess")


def _variance_in_proportion(rng: Rng) -> int:
    """The variance is a multiple of the mean, and pi is half of the size limit."""
    cells = _population(rng, 5_000, 18)
    cells.mean = 2 * cells.noise(1.0)
    cells.theta = 4 * cells.mean
    adata = cells.observed(cells.counts() * cells.kept(0.01), theta=np.ones(18))
    return _number(_genes(adata), "excess")


def _learnt_zeros(rng: Rng) -> int:
    """The means are near 0 wherever a count was lost, in 4 genes."""
    cells = _population(rng, 1_000, means=(5, 20))
    kept = cells.kept(0.25 * (np.arange(60) < 4))
    adata = cells.observed(cells.counts() * kept, cells.mean * np.where(kept, 1, 0.005))
    return _number(_genes(adata)[:4], "no_excess")


def _reused_counts(cells: int, weight: float) -> Callable[[Rng], int]:
    def false_calls(rng: Rng) -> int:
        """Each mean has moved towards its own count, if that count is positive."""
        population = _population(rng, cells, 200, means=(2, 4), thetas=(1, 1.5))
        counts, some = population.counts(), np.arange(200) < 30
        moved = np.where((counts > 0) & some, (counts + 1) / (population.mean + 1), 1) ** weight
        return _number(_genes(population.observed(counts, population.mean * moved)), "excess")

    return false_calls


def _means_that_know_more(rng: Rng, pi: float) -> pd.DataFrame:
    """True means that no other gene foretells. The first 10 genes may have extra zeros."""
    cells = _population(rng, 1_000, 150, means=(3, 6), thetas=(5, 30))
    cells.mean *= cells.noise(1.3)
    return _genes(cells.observed(cells.counts() * cells.kept(pi * (np.arange(150) < 10))))


def _strong_calls_lost(rng: Rng) -> int:
    return 10 - _number(_means_that_know_more(rng, 0.15)[:10], "excess")


def _dominant_gene(rng: Rng) -> int:
    """The means are scaled to totals of which one gene makes up a third."""
    cells = _population(rng, 4_000, 25, means=(0.3, 1.5))
    cells.mean[:, 0] *= 0.5 * cells.mean.sum() / cells.mean[:, 0].sum()
    cells.theta[0] = 0.5
    return _number(_genes(cells.observed(cells.counts()), scale_by_library=True), "excess")


def _noise_over_extra_zeros(rng: Rng) -> int:
    cells = _population(rng, 2_000, means=(1, 5), thetas=(10, 30))
    counts = cells.counts(cells.noise(1.0)) * cells.kept(0.15)
    return _number(_genes(cells.observed(counts)), "no_excess")


def _unnamed_causes(rng: Rng) -> int:
    cells = _population(rng, 1_500, means=(1, 3))
    adata = cells.observed(cells.counts(), cells.mean * np.where(np.arange(60) < 10, 2, 1))
    return int((_genes(adata).cause[:10] != "mean").sum())


class Switch(NamedTuple):
    errors: Callable[[Rng], int]
    unit: str
    step: str | None = None  # the one that is left out, or
    thresholds: dict | None = None  # values that switch their rules off


SWITCHES = {
    "1: three large counts": Switch(
        _sparse_genes, "open verdicts", None, {"least_large_counts": 0}
    ),
    "2: outliers": Switch(_outliers, "missed", None, {"outliers_by_chance": 1e-300}),
    "3: corrected means": Switch(_missed_cell_type, "false calls", "correct_the_means"),
    "4: varying theta": Switch(_variance_in_proportion, "false calls", "let_theta_vary"),
    "5: second opinion": Switch(_learnt_zeros, "wrongly cleared", "ask_the_builtin_model"),
    "5: on memorised zeros": Switch(
        _learnt_zeros, "wrongly cleared", None, {"zero_variance_explained": 1}
    ),
    "5: on weak calls of few cells": Switch(
        _reused_counts(400, 0.3), "false calls", None, {"strong_lr": 0}
    ),
    "5: on weak calls of many cells": Switch(
        _reused_counts(8_000, 0.15), "false calls", None, {"strong_lr_per_cell": 0}
    ),
    "5: on abundant genes": Switch(_dominant_gene, "false calls", None, {"abundant_share": 1}),
    "5: not on strong calls": Switch(_strong_calls_lost, "missed", None, {"strong_lr": np.inf}),
    "6: heavier tail": Switch(_noise_over_extra_zeros, "wrongly cleared", "allow_a_heavier_tail"),
    "7: causes": Switch(_unnamed_causes, "not named", "name_causes"),
}


@contextmanager
def switched_off(switch: Switch) -> Iterator[None]:
    kept, usual = tuple(step for step in steps.STEPS if step.__name__ != switch.step), Thresholds.of
    with (
        mock.patch.object(steps, "STEPS", kept),
        mock.patch.object(
            Thresholds, "of", lambda options: replace(usual(options), **switch.thresholds or {})
        ),
    ):
        yield


def errors_with_and_without(name: str, rng: Rng) -> tuple[int, int]:
    switch, seed = SWITCHES[name], rng.integers(2**32)
    with_rule = switch.errors(np.random.default_rng(seed))
    with switched_off(switch):
        return with_rule, switch.errors(np.random.default_rng(seed))


def measure(study: Study) -> list[dict]:
    rows = []
    for name, switch in SWITCHES.items():
        with_rule, without = np.sum(study.repeat(errors_with_and_without, name, DATA_SETS), axis=0)
        target = f"more than {with_rule}"
        rows.append(row(f"without step {name}", without, switch.unit, target, without > with_rule))
    return rows
