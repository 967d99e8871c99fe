"""False calls under a trained two-batch scVI, and zeros that an scVI of few genes learns.

For each seed: train scVI on simulated cells of two batches; draw NB counts from that model, so that
the truth is known; plant extra zeros in some genes; train a new scVI on the result; and check it.
"""

import logging
import warnings
from collections.abc import Callable

import numpy as np
from anndata import AnnData
from scipy import sparse

import zicheck
from verification.study import Study, share_row
from zicheck.simulator import simulate

SEEDS = (0, 1, 2, 3, 4)
CELLS, GENES = 2_500, 600
PLANTED, PIS, MIN_PLANTED_MEAN = 45, (0.05, 0.1, 0.3), 1.0
FIRST_EPOCHS, EPOCHS = 60, 200
MAX_FALSE = 0.05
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


def _one_seed(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's true pi, and whether it was called `excess`."""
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

    model = _trained(counts, cells, EPOCHS, seed + len(SEEDS))
    genes = zicheck.check(model.adata, model=model, threads=1).genes
    return pi, (genes.verdict == "excess").to_numpy()


def _one_panel(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each gene's true pi, verdict and cause. Few genes leave latent dimensions to spare."""
    causes = {"excess": PANEL_PLANTED}
    cells = simulate(PANEL_CELLS, PANEL_GENES, seed, causes=causes, planted_means=(3, 30))
    model = _trained(cells.X, cells, PANEL_EPOCHS, seed)
    genes = zicheck.check(model.adata, model=model, threads=1).genes
    return cells.var.true_pi.to_numpy(), genes.verdict.to_numpy(), genes.cause.to_numpy()


def _quietly(trial: Callable, seed: int) -> tuple[np.ndarray, ...]:
    import torch

    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        return trial(seed)


def _over_seeds(study: Study, trial: Callable) -> list[np.ndarray]:
    seeds = [2 * len(SEEDS) * study.seed + seed for seed in SEEDS]
    outcomes = study.map(_quietly, [trial] * len(seeds), seeds)
    return [np.concatenate(parts) for parts in zip(*outcomes, strict=True)]


def measure_panels(study: Study) -> list[dict]:
    pi, verdict, cause = _over_seeds(study, _one_panel)
    planted, doubted = verdict[pi > 0], cause == "decoder_alone"
    return [
        share_row(
            "extra zeros called no_excess", planted == "no_excess", "genes", most=MAX_CLEARED
        ),
        share_row("extra zeros called excess", planted == "excess", "genes"),
        share_row("extra zeros put down to the decoder alone", doubted[pi > 0], "genes"),
        share_row("sound genes put down to it", doubted[pi == 0], "genes", most=0.01),
    ]


def measure(study: Study) -> list[dict]:
    pi, called = _over_seeds(study, _one_seed)
    rows = [share_row("false calls", pi[called] == 0, "calls", most=MAX_FALSE)]
    for level in PIS:
        least = MIN_FOUND * (level == max(PIS))
        rows.append(share_row(f"found at pi = {level}", called[pi == level], "genes", least=least))
    return rows
