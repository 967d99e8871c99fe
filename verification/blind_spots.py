"""Extra zeros that the verdict is known to miss. These figures have no limits."""

import numpy as np
import pandas as pd
from scipy.special import expit

from verification.populations import Population, log_uniform
from verification.study import Study, check, share_row

CELLS, GENES, PLANTED, DATA_SETS = 2_000, 100, 20, 5
PI = 0.2

CONSTANT = "constant pi, for comparison"
LOW_MEANS = "means 0.1 to 0.5"
STEEP = "dropout that falls steeply with expression"
NOISE = "log-normal noise 1.5"
ONE_BATCH = "pi 0.2 in a tenth of the cells"
WITHIN = "the same with --within"


def _steep_dropout(rate: np.ndarray) -> np.ndarray:
    """Logistic in the entry's own log expression, placed so that each gene loses a share of PI."""
    log_rate = np.log(np.maximum(rate, 1e-30))
    middle = np.quantile(log_rate, PI, axis=0)
    for _ in range(10):
        pi = expit(3 * (middle - log_rate))
        middle += (PI - pi.mean(axis=0)) / (3 * pi * (1 - pi)).mean(axis=0)
    return pi


def _verdicts(case: str, rng: np.random.Generator) -> pd.Series:
    hit = np.arange(GENES) < PLANTED
    means = (0.1, 0.5) if case == LOW_MEANS else (1, 5)
    level = np.where(hit, log_uniform(rng, means, GENES), log_uniform(rng, (0.1, 50), GENES))
    cells = Population.drawn(rng, CELLS, level)
    rate = cells.mean * rng.gamma(cells.theta, 1 / cells.theta, cells.mean.shape)
    pi = np.full((CELLS, 1), PI)
    if case == STEEP:
        pi = _steep_dropout(rate)
    elif case == NOISE:
        rate *= cells.noise(1.5)
    elif case in (ONE_BATCH, WITHIN):
        cells.second_batch = np.arange(CELLS) < CELLS // 10
        pi = pi * cells.second_batch[:, None]
    adata = cells.observed(rng.poisson(rate) * cells.kept(pi * hit))
    if case == WITHIN:
        return check(adata, within="batch").within.query("group == 'second'").verdict[hit]
    return check(adata).genes.verdict[hit]


def measure(study: Study) -> list[dict]:
    rows = []
    for case in (CONSTANT, LOW_MEANS, STEEP, NOISE, ONE_BATCH, WITHIN):
        verdicts = pd.concat(study.repeat(_verdicts, case, DATA_SETS))
        rows += [
            share_row(f"{case}: {verdict}", verdicts == verdict, "genes")
            for verdict in ("excess", "no_excess")
        ]
    return rows
