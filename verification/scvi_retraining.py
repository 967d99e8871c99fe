"""False calls under a trained two-batch scVI, and zeros that an scVI of few genes learns.

For each seed: train scVI on simulated cells of two batches; draw NB counts from that model, so that
the truth is known; plant extra zeros in some genes; train a new scVI on the result; and check it.

Where the variable ZICHECK_TRAINED names a folder, the trained decoders are kept there.
"""

import logging
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from scipy import sparse

import zicheck
from verification.study import Study, genes_with_truth, row, share_row
from zicheck.simulator import simulate

SEEDS = (0, 1, 2, 3, 4)
CELLS, GENES = 2_500, 600
PLANTED, PIS, MIN_PLANTED_MEAN = 45, (0.05, 0.1, 0.3), 1.0
FIRST_EPOCHS, EPOCHS = 60, 200
MAX_FALSE = 0.03
MIN_OF_POSSIBLE = 0.95  # of the number of genes that are found with the true means
MIN_FOUND = 0.9  # of the genes with the largest pi, so that making no calls cannot pass
PANEL_CELLS, PANEL_GENES, PANEL_PLANTED, PANEL_EPOCHS = 800, 100, 8, 400
MAX_CLEARED = 0.05


def _trained(counts: np.ndarray, like: AnnData, epochs: int, seed: int):
    import scvi

    adata = AnnData(sparse.csr_matrix(counts, dtype=np.float32), like.obs[["batch"]].copy())
    scvi.settings.seed = seed
    scvi.model.SCVI.setup_anndata(adata, batch_key="batch")
    model = scvi.model.SCVI(adata, gene_likelihood="nb")
    model.train(max_epochs=epochs, train_size=0.8, accelerator="cpu", enable_progress_bar=False)
    return model


def _draw(mean: np.ndarray, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.negative_binomial(theta, theta / (theta + mean.astype(float)))


def _exported(model) -> AnnData:
    with tempfile.TemporaryDirectory() as folder:
        zicheck.export(model.adata, Path(folder) / "fit.h5ad", model=model, threads=1)
        return read_h5ad(Path(folder) / "fit.h5ad")


def _two_batches(seed: int) -> AnnData:
    rng = np.random.default_rng(seed)
    cells = simulate(CELLS, GENES, seed)
    in_second = (cells.obs.batch == "second").to_numpy()
    batch_effect = np.exp(in_second[:, None] * rng.normal(0, 0.5, GENES))
    counts = _draw(cells.layers["mu"] * batch_effect, cells.var.theta.to_numpy(), rng)

    truth = _trained(counts, cells, FIRST_EPOCHS, seed).get_likelihood_parameters()
    counts = _draw(truth["mean"], truth["dispersions"], rng)
    pi = np.zeros(GENES)
    candidates = np.flatnonzero(counts.mean(axis=0) >= MIN_PLANTED_MEAN)
    pi[rng.choice(candidates, PLANTED, replace=False)] = np.resize(PIS, PLANTED)
    counts *= rng.random(counts.shape) >= pi

    adata = _exported(_trained(counts, cells, EPOCHS, seed + len(SEEDS)))
    adata.layers["truth"], adata.var["true_pi"] = truth["mean"], pi
    adata.var["true_th"] = np.atleast_2d(truth["dispersions"])[0]
    return adata


def _panel(seed: int) -> AnnData:
    """Few genes leave latent dimensions to spare."""
    causes = {"excess": PANEL_PLANTED}
    cells = simulate(PANEL_CELLS, PANEL_GENES, seed, causes=causes, planted_means=(3, 30))
    adata = _exported(_trained(cells.X, cells, PANEL_EPOCHS, seed))
    adata.var["true_pi"] = cells.var.true_pi.to_numpy()
    return adata


_KINDS = {"full": _two_batches, "panel": _panel}


def trained_decoder(kind: str, seed: int) -> AnnData:
    """Counts with the decoder that was trained on them, and the truth in `var/true_pi`."""
    folder = os.environ.get("ZICHECK_TRAINED")
    kept = Path(folder) / f"{kind}{seed}.h5ad" if folder else None
    if kept and kept.exists():
        return read_h5ad(kept)
    import torch

    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        adata = _KINDS[kind](seed)
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        adata.write_h5ad(kept)
    return adata


def seeds_of(study: Study) -> list[int]:
    return [2 * len(SEEDS) * study.seed + seed for seed in SEEDS]


def _verdicts(kind: str, seed: int) -> pd.DataFrame:
    adata = trained_decoder(kind, seed)
    genes = genes_with_truth(adata)
    if "truth" in adata.layers:
        ideal = genes_with_truth(adata, mean="layers/truth", theta="var/true_th")
        genes["possible"] = ideal.verdict == "excess"
    return genes


def _over_seeds(study: Study, kind: str) -> pd.DataFrame:
    return pd.concat(study.map(_verdicts, [kind] * len(SEEDS), seeds_of(study)), ignore_index=True)


def measure_panels(study: Study) -> list[dict]:
    genes = _over_seeds(study, "panel")
    planted, doubted = genes.true_pi > 0, genes.cause == "decoder_alone"
    cleared, found = (genes.verdict[planted] == word for word in ("no_excess", "excess"))
    return [
        share_row("extra zeros called no_excess", cleared, "genes", most=MAX_CLEARED),
        share_row("extra zeros called excess", found, "genes"),
        share_row("extra zeros put down to the decoder alone", doubted[planted], "genes"),
        share_row("sound genes put down to it", doubted[~planted], "genes", most=0.01),
    ]


def measure(study: Study) -> list[dict]:
    genes = _over_seeds(study, "full")
    pi, called = genes.true_pi, genes.verdict == "excess"
    found, possible = (int((calls & (pi > 0)).sum()) for calls in (called, genes.possible))
    rows = [
        share_row("false calls", pi[called] == 0, "calls", most=MAX_FALSE),
        row(
            "found, against the true means",
            100 * found / possible,
            f"% of {possible} finds",
            f"at least {MIN_OF_POSSIBLE:.0%}",
            found >= MIN_OF_POSSIBLE * possible,
        ),
    ]
    for level in PIS:
        least = MIN_FOUND * (level == max(PIS))
        rows.append(share_row(f"found at pi = {level}", called[pi == level], "genes", least=least))
    return rows
