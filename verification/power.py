"""The share of genes with extra zeros that are called `excess`, by cells, mean and pi."""

from itertools import product

import numpy as np
import pandas as pd

from verification.populations import Population, log_uniform
from verification.study import MODELS, Study, genes_with_truth, share_row

DATA_SETS = {40: 20, 200: 20, 1_000: 20, 5_000: 12, 20_000: 6}
MEANS, PIS = (0.3, 1, 3, 10), (0.05, 0.1, 0.3)
_PLANTED = np.array([*product(MEANS, PIS)] * 3)
_SOUND = 114
LEAST_FOUND = 0.9  # of the clear cases, so that making no calls cannot pass the study
MOST_FALSE = 0.05


def _calls(cells: int, rng: np.random.Generator) -> pd.DataFrame:
    level = np.r_[_PLANTED[:, 0], log_uniform(rng, (0.1, 50), _SOUND)]
    pi = np.r_[_PLANTED[:, 1], np.zeros(_SOUND)]
    population = Population.drawn(rng, cells, level)
    adata = population.observed(population.counts() * population.kept(pi), truth=pi, level=level)
    return pd.concat(
        genes_with_truth(adata, model=model).assign(source=source, cells=cells)
        for source, model in MODELS.items()
    )


def measure(study: Study) -> list[dict]:
    calls = study.over_sizes(_calls, DATA_SETS)
    calls["found"], rows = calls.verdict == "excess", []
    for source, genes in calls.groupby("source", sort=False):
        clear = genes.query("cells >= 1000 and level >= 3 and truth == 0.3").found
        cleared = genes.query("truth == 0.3").verdict == "no_excess"
        rows += [
            share_row(
                f"{source}: found, pi 0.3, mean 3 and 1,000 cells or more",
                clear,
                "genes",
                least=LEAST_FOUND,
            ),
            share_row(
                f"{source}: false calls", genes.truth[genes.found] == 0, "calls", most=MOST_FALSE
            ),
            share_row(f"{source}: pi 0.3 called no_excess", cleared, "genes", most=MOST_FALSE),
        ]
        planted = genes[genes.truth > 0].groupby(["cells", "level", "truth"]).found
        rows += [
            share_row(f"  found: {cells:,} cells, mean {level:g}, pi {pi}", found, "genes")
            for (cells, level, pi), found in planted
        ]
    return rows
