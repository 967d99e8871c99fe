"""Extra zeros planted in real counts, and in simulated tissue, checked from counts alone.

Half of the well-expressed genes lose entries at random, and the other half are controls. Real
controls may have extra zeros of their own, so the share of them that is flagged is an upper bound
on the false calls.
"""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from verification.public_data import SHARED, public_counts
from verification.study import Study, genes_with_truth, share_row
from zicheck.simulator import simulate_tissue

PI, LEAST_MEAN, MOST_GENES, MOST_CELLS, SEEDS = 0.15, 0.3, 360, 10_000, 3
MOST_CLEARED, MOST_FLAGGED = 0.02, 0.05
LEAST_CONTROLS_CLEARED = 0.25  # so that clearing no gene cannot pass

REAL = {
    "purified PBMCs": "scvi/pbmc.h5ad",
    "PBMC 3k": "real/pbmc3k.h5ad",
    "Xenium brain": "real/xenium_mouse_brain.h5",
    "ERCC spike-ins": "real/control_zheng_ercc.h5ad",
}
SIMULATED = {
    "tissue of 30 types": {"types": 30},
    "tissue, log-normal noise 0.5": {"noise": 0.5},
    "tissue, log-normal noise 1": {"noise": 1.0},
}


def _counts(name: str, rng: np.random.Generator) -> sparse.csr_array:
    if name in SIMULATED:
        tissue = simulate_tissue(4_000, 300, int(rng.integers(2**32)), **SIMULATED[name])
        return sparse.csr_array(tissue.X)
    counts = public_counts(REAL[name])
    return counts[np.sort(rng.permutation(counts.shape[0])[:MOST_CELLS])]


def with_planted_zeros(counts: sparse.csr_array, rng: np.random.Generator) -> AnnData:
    """`var/role` is planted, control or other."""
    eligible = rng.permutation(np.flatnonzero(counts.mean(axis=0) >= LEAST_MEAN))[:MOST_GENES]
    role = np.full(counts.shape[1], "other", object)
    role[eligible[0::2]], role[eligible[1::2]] = "planted", "control"
    counts = counts.copy()
    counts.data[(role[counts.indices] == "planted") & (rng.random(counts.nnz) < PI)] = 0
    counts.eliminate_zeros()
    return AnnData(counts, var=pd.DataFrame({"role": role}, np.arange(len(role)).astype(str)))


def verdicts(name: str, rng: np.random.Generator) -> pd.DataFrame:
    return genes_with_truth(with_planted_zeros(_counts(name, rng), rng))[["role", "verdict"]]


def measure(study: Study) -> list[dict]:
    rows = []
    for name in [*SIMULATED, *REAL] if SHARED.is_dir() else SIMULATED:
        genes = pd.concat(study.repeat(verdicts, name, SEEDS))
        planted, control = (genes.verdict[genes.role == role] for role in ("planted", "control"))
        rows += [
            share_row(f"{name}: found", planted == "excess", "genes"),
            share_row("  wrongly cleared", planted == "no_excess", "genes", most=MOST_CLEARED),
            share_row("  controls flagged", control == "excess", "genes", most=MOST_FLAGGED),
            share_row(
                "  controls cleared", control == "no_excess", "genes", least=LEAST_CONTROLS_CLEARED
            ),
        ]
    return rows
