"""How often pi's 95% interval holds the true pi, under a ZINB with the true means stored."""

import numpy as np
import pandas as pd

from verification.populations import Population, log_uniform
from verification.study import Study, genes_with_truth, share_row

LEAST_COVERED = 0.93
DATA_SETS = {40: 20, 200: 20, 1_000: 20, 5_000: 15, 30_000: 8, 100_000: 4}
PIS = (0.02, 0.05, 0.1, 0.2, 0.4)
GENES, MEANS = 100, (0.2, 50)
_LEAST_JUDGED = 1_000  # with fewer genes, chance alone takes a true 95% below the limit


def _intervals(cells: int, rng: np.random.Generator) -> pd.DataFrame:
    level, pi = log_uniform(rng, MEANS, GENES), np.resize(PIS, GENES)
    population = Population.drawn(rng, cells, level)
    adata = population.observed(population.counts() * population.kept(pi), truth=pi, level=level)
    genes = genes_with_truth(adata).dropna(subset="pi")
    return genes.assign(cells=cells, covered=genes.truth.between(genes.pi_low, genes.pi_high))


def measure(study: Study) -> list[dict]:
    genes = study.over_sizes(_intervals, DATA_SETS)
    rows = [share_row("pi's interval covers", genes.covered, "genes", least=LEAST_COVERED)]
    means = pd.cut(genes.level, [0, 1, 10, np.inf], labels=["under 1", "1 to 10", "over 10"])
    for label, key in {"{:,} cells": genes.cells, "pi {}": genes.truth, "mean {}": means}.items():
        for value, covered in genes.covered.groupby(key, observed=True):
            least = LEAST_COVERED if len(covered) >= _LEAST_JUDGED else 0
            rows.append(share_row("  " + label.format(value), covered, "genes", least=least))
    return rows
