"""Fits on the table of counts by mean, against fits on every cell."""

import numpy as np
import pandas as pd

from verification.populations import Population, log_uniform
from verification.study import Study, row
from zicheck.families.count_table import CountTable
from zicheck.families.outliers import trim_outliers
from zicheck.families.rows import Rows

LR_SHARE, LR_ABSOLUTE, PI_ABSOLUTE = 0.02, 0.05, 0.002
DATA_SETS = {300: 10, 2_000: 10, 20_000: 4, 100_000: 2}
GENES, MEANS, PIS = 40, (0.1, 1_000), (0, 0, 0.02, 0.1, 0.3)


def _lr_and_pi(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    regression, nb, _ = trim_outliers(rows, 0.1)
    zinb = regression.inflate(nb)
    return 2 * (zinb.loglik - nb.loglik), zinb.pi


def _differences(cells: int, rng: np.random.Generator) -> pd.DataFrame:
    population = Population.drawn(rng, cells, log_uniform(rng, MEANS, GENES))
    counts = population.counts(population.outliers(1e-4)) * population.kept(np.resize(PIS, GENES))
    counts, mean = counts.T.astype(np.int32), population.mean.T.astype(np.float32)
    lr, pi = _lr_and_pi(CountTable.of_cells(counts, mean).rows(np.arange(GENES)))
    exact_lr, exact_pi = _lr_and_pi(Rows.of_cells(counts, mean))
    allowed = np.maximum(LR_ABSOLUTE, LR_SHARE * exact_lr)
    return pd.DataFrame({"lr": abs(lr - exact_lr) / allowed, "pi": abs(pi - exact_pi)})


def measure(study: Study) -> list[dict]:
    rows, unit = [], f"times {LR_SHARE:.0%} or {LR_ABSOLUTE}"
    for cells, times in DATA_SETS.items():
        if cells <= study.most_cells:
            lr, pi = pd.concat(study.repeat(_differences, cells, times)).max(skipna=False)
            rows += [
                row(f"{cells:,} cells: largest error of LR", lr, unit, "at most 1", lr <= 1),
                row("  largest error of pi", pi, "", f"at most {PI_ABSOLUTE}", pi <= PI_ABSOLUTE),
            ]
    return rows
