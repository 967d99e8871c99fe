"""The recommended likelihood against training scVI with each likelihood and several seeds.

Training takes nearly all the time. Where the variable ZICHECK_TRAINED names a folder, the models are
kept there, and a later run with the same --seed only judges them.
"""

import logging
import os
import warnings
import zlib
from pathlib import Path

import numpy as np
from anndata import AnnData, read_h5ad
from scipy import sparse

from verification.populations import Population, log_uniform

LIKELIHOODS = ("poisson", "nb", "zinb")
SEEDS = (0, 1, 2)
CELLS, GENES, HELD_OUT = 2_000, 300, 400
EPOCHS, KL_WARM_UP, LEARNING_RATE, HIDDEN_UNITS = 70, 20, 3e-3, 64
ELBO_DRAWS = 10
PI = 0.1
SHARED = Path(__file__).parents[2] / "shared" / "data"
SIMULATED = ("Poisson", "NB", "heavy-tailed NB", "NB with extra zeros")
REAL = {
    "PBMCs": "scvi/pbmc.h5ad",
    "PBMCs with extra zeros": "scvi/pbmc.h5ad",
    "pbmc3k": "real/pbmc3k.h5ad",
}


def _counts(name: str, rng: np.random.Generator) -> np.ndarray:
    if name in REAL:
        counts = read_h5ad(SHARED / REAL[name]).X[:]
        expressed = np.flatnonzero(np.ravel(counts.mean(axis=0)) >= 0.1)
        genes = np.sort(rng.choice(expressed, GENES, replace=False))
        counts = counts[rng.choice(counts.shape[0], CELLS, replace=False)][:, genes].toarray()
    else:
        cells = Population.drawn(rng, CELLS, log_uniform(rng, (0.1, 10), GENES), thetas=(1, 10))
        if name == "Poisson":
            counts = rng.poisson(cells.mean)
        else:
            counts = cells.counts(cells.noise(0.7) if name == "heavy-tailed NB" else 1.0)
    if name.endswith("extra zeros"):
        counts = counts * (rng.random(counts.shape) >= PI)
    return counts


def _data_set(name: str, seed: int) -> AnnData:
    counts = _counts(name, np.random.default_rng([seed, zlib.crc32(name.encode())]))
    return AnnData(sparse.csr_matrix(counts, dtype=np.float32))


def _train(adata: AnnData, likelihood: str, seed: int, folder: Path) -> None:
    """Save the model, with its ELBO per held-out cell. All models hold out the same cells."""
    import scvi

    held_out, training = np.arange(HELD_OUT), np.arange(HELD_OUT, CELLS)
    scvi.settings.seed = seed
    scvi.model.SCVI.setup_anndata(adata)
    model = scvi.model.SCVI(adata, gene_likelihood=likelihood, n_hidden=HIDDEN_UNITS)
    model.train(
        max_epochs=EPOCHS,
        accelerator="cpu",
        enable_progress_bar=False,
        datasplitter_kwargs={"external_indexing": [training, held_out]},
        plan_kwargs={"lr": LEARNING_RATE, "n_epochs_kl_warmup": KL_WARM_UP},
    )
    elbo = np.mean([float(model.get_elbo(indices=held_out)) for _ in range(ELBO_DRAWS)])
    model.save(str(folder), overwrite=True)
    (folder / "elbo.txt").write_text(repr(float(elbo)))


def train_all(name: str, seed: int, root: Path) -> None:
    import torch

    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    adata = _data_set(name, seed)
    with warnings.catch_warnings(action="ignore"):
        for likelihood in LIKELIHOODS:
            for number in SEEDS:
                folder = root / f"{name} {seed}" / f"{likelihood} {number}"
                if not (folder / "elbo.txt").exists():
                    _train(adata, likelihood, number, folder)
