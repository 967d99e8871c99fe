"""How often counts without extra zeros get any `excess` gene."""

from typing import NamedTuple

import numpy as np
from anndata import AnnData
from scipy import stats

from verification.populations import Population, log_uniform
from verification.study import MODELS, Study, check, row, share_row

MOST_FALSE = 0.02


class Case(NamedTuple):
    cells: int
    genes: int = 100
    means: tuple[float, float] = (0.1, 50)
    noise: float = 0.0
    outliers: float = 0.0


class Awkward(NamedTuple):
    """True NB counts whose library size or cell types are hard to tell from extra zeros."""

    cells: int
    genes: int
    thetas: tuple[float, float] = (1.0, 30.0)
    types: int = 3
    marker_spread: float = 0.8
    dominant: float = 0.0  # one gene's share of all counts


# Each with its number of data sets.
TRUE_NB = {
    "40 cells": (Case(40, 200), 150),
    "200 cells": (Case(200), 120),
    "1,000 cells": (Case(1_000), 80),
    "5,000 cells": (Case(5_000, 60), 30),
    "20,000 cells": (Case(20_000, 40), 10),
    "100,000 cells": (Case(100_000, 30), 5),
    "500 cells, means 0.1 to 0.5": (Case(500, means=(0.1, 0.5)), 55),
    "500 cells, means 20 to 2,000": (Case(500, means=(20, 2_000)), 50),
}
NOT_NB = {
    "1,000 cells, log-normal noise 0.5": (Case(1_000, noise=0.5), 30),
    "1,000 cells, log-normal noise 1": (Case(1_000, noise=1.0), 30),
    "1,000 cells, 0.2% outliers": (Case(1_000, outliers=0.002), 30),
    "20,000 cells, noise 0.5 and 0.2% outliers": (Case(20_000, 40, noise=0.5, outliers=0.002), 10),
}
AWKWARD = {
    "2,000 cells, 25 genes, theta 0.3 to 5": (Awkward(2_000, 25, (0.3, 5.0)), 60),
    "20,000 cells, the same": (Awkward(20_000, 25, (0.3, 5.0)), 10),
    "2,000 cells, one gene with 20% of counts": (Awkward(2_000, 100, (0.3, 5.0), dominant=0.2), 40),
    "2,000 cells of 20 types": (Awkward(2_000, 400, types=20, marker_spread=2.0), 40),
}


def _drawn(case: Case | Awkward, rng: np.random.Generator) -> AnnData:
    if isinstance(case, Case):
        cells = Population.drawn(rng, case.cells, log_uniform(rng, case.means, case.genes))
        return cells.observed(cells.counts(cells.noise(case.noise) * cells.outliers(case.outliers)))
    levels = rng.lognormal(0.5, 1.3, case.genes)
    levels[0] += levels.sum() * case.dominant / (1 - case.dominant)
    types = (1 / case.types,) * case.types
    cells = Population.drawn(rng, case.cells, levels, case.thetas, types, case.marker_spread)
    return cells.observed(cells.counts())


def _any_excess(case: Case | Awkward, rng: np.random.Generator) -> list[bool]:
    adata = _drawn(case, rng)
    results = (check(adata, model=model) for model in MODELS.values())
    return [result.summary["gene_verdicts"]["excess"] > 0 for result in results]


def _case_row(name: str, flagged: np.ndarray) -> dict:
    """One case has too few data sets for the limit itself, so it must not refute it."""
    most = int(stats.binom.ppf(0.99, len(flagged), MOST_FALSE))
    number = int(flagged.sum())
    return row(name, number, f"of {len(flagged)} data sets", f"at most {most}", number <= most)


def measure(study: Study) -> list[dict]:
    rows = []
    laws = {"true NB": TRUE_NB, "noise or outliers": NOT_NB, "awkward NB": AWKWARD}
    for law, cases in laws.items():
        flagged = {
            name: np.array(study.repeat(_any_excess, case, times))
            for name, (case, times) in cases.items()
            if case.cells <= study.most_cells
        }
        for column, source in enumerate(MODELS if flagged else ()):
            pooled = np.concatenate(list(flagged.values()))[:, column]
            rows.append(
                share_row(f"any excess gene: {law}, {source}", pooled, "data sets", most=MOST_FALSE)
            )
            rows += [_case_row(f"  {name}", each[:, column]) for name, each in flagged.items()]
    return rows
