"""Fits on the binned tables against fits on every cell."""

import numpy as np
import pandas as pd

from verification.populations import Population, log_uniform
from verification.study import Study, row, share_row
from zicheck.families.offset_table import OffsetGrid, OffsetTable
from zicheck.verdict.offset_test import fit_bins, fit_cells

LR_SHARE, LR_ABSOLUTE, PI_ABSOLUTE = 0.02, 0.05, 0.002
DATA_SETS = {300: 10, 2_000: 10, 20_000: 4, 100_000: 2}
GENES, MEANS, PIS = 40, (0.1, 1_000), (0, 0, 0.02, 0.1, 0.3)


def _differences(cells: int, rng: np.random.Generator) -> pd.DataFrame:
    population = Population.drawn(rng, cells, log_uniform(rng, MEANS, GENES))
    counts = population.counts(population.outliers(1e-4)) * population.kept(np.resize(PIS, GENES))
    counts, mean = counts.astype(np.int32), population.mean.astype(np.float32)
    table = OffsetTable(OffsetGrid(np.arange(GENES), counts.mean(axis=0), int(counts.max())), GENES)
    table.add(counts, mean)
    alpha = 1 / population.theta
    binned = vars(fit_bins(table.binned(slice(None)), alpha))
    exact = vars(fit_cells(counts.T, mean.T, alpha))
    allowed = np.maximum(LR_ABSOLUTE, LR_SHARE * exact["lr"])
    return pd.DataFrame(
        {
            "lr": abs(binned["lr"] - exact["lr"]) / allowed,
            "pi": abs(binned["pi"] - exact["pi"]),
            "usable": ~np.isnan(binned["lr"]),
        }
    )


def measure(study: Study) -> list[dict]:
    rows = []
    for cells, times in DATA_SETS.items():
        if cells <= study.most_cells:
            genes = pd.concat(study.repeat(_differences, cells, times))
            lr, pi = (genes[name][genes.usable].max(skipna=False) for name in ("lr", "pi"))
            rows += [
                share_row(f"{cells:,} cells: bins stand in", genes.usable, "genes"),
                row(
                    "  largest error of LR",
                    lr,
                    f"times {LR_SHARE:.0%} or {LR_ABSOLUTE}",
                    "at most 1",
                    lr <= 1,
                ),
                row("  largest error of pi", pi, "", f"at most {PI_ABSOLUTE}", pi <= PI_ABSOLUTE),
            ]
    return rows
