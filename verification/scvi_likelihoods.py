"""The recommended likelihood against training scVI with each likelihood and several seeds.

Training takes nearly all the time. Where the variable ZICHECK_TRAINED names a folder, the models
are kept there, and a later run with the same --seed only judges them.
"""

import logging
import os
import tempfile
import warnings
import zlib
from itertools import product, repeat
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from scipy import sparse

import zicheck
from verification.populations import Population, log_uniform
from verification.study import Study, check, row, share_row

LIKELIHOODS = ("poisson", "nb", "zinb")
SEEDS = (0, 1, 2)
CELLS, GENES, HELD_OUT = 2_000, 300, 400
# Adam moves log theta from about 0 by at most the learning rate in a step. At 3e-3 these few epochs
# leave theta far too low, and the NB then loses to a Poisson even on overdispersed PBMCs.
EPOCHS, KL_WARM_UP, LEARNING_RATE, HIDDEN_UNITS = 70, 20, 1e-2, 64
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


def _one_data_set(name: str, seed: int, root: Path) -> tuple[pd.DataFrame, str, list[dict]]:
    """A row for each model, the advice from counts alone, and `versus` of each NB and ZINB."""
    import torch

    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    adata, rows, results = _data_set(name, seed), [], {}
    with warnings.catch_warnings(action="ignore"):
        for likelihood, number in product(LIKELIHOODS, SEEDS):
            folder = root / f"{name} {seed}" / f"{likelihood} {number}"
            if not (folder / "elbo.txt").exists():
                _train(adata, likelihood, number, folder)
            results[likelihood, number] = result = check(adata, model=folder)
            elbo = float((folder / "elbo.txt").read_text())
            rows.append((likelihood, elbo, result.summary["likelihood"]["recommended"]))
    pairs = [zicheck.versus(results["nb", number], results["zinb", number]) for number in SEEDS]
    models = pd.DataFrame(rows, columns=["likelihood", "elbo", "recommended"])
    return models, check(adata).summary["likelihood"]["recommended"], pairs


def shortfalls(models: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """How far each likelihood's mean ELBO is below the best, and the spread between seeds.

    The spread is the range over seeds of that likelihood or of the best, whichever is wider.
    """
    elbo = models.groupby("likelihood").elbo
    means, ranges = elbo.mean(), elbo.max() - elbo.min()
    return means.max() - means, ranges.clip(lower=ranges[means.idxmax()])


def measure(study: Study) -> list[dict]:
    names = [*SIMULATED, *(name for name, file in REAL.items() if (SHARED / file).exists())]
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(os.environ.get("ZICHECK_TRAINED", temporary))
        outcomes = list(study.map(_one_data_set, names, repeat(study.seed), repeat(root)))
    rows = [
        row(f"NOT RUN, as {SHARED} lacks it: {name}", np.nan, "")
        for name in REAL
        if name not in names
    ]
    of_models, of_pairs = [], []
    for name, (models, advice, pairs) in zip(names, outcomes, strict=True):
        below, spread = shortfalls(models)
        within = below <= spread
        label = f"{name}: {advice}, from counts alone, below the best ({below.idxmin()})"
        target = f"at most {spread[advice]:.2f}"
        rows.append(row(label, below[advice], "ELBO per cell", target, within[advice]))
        of_models += list(within[models.recommended])
        of_pairs += [within[pair["recommended"]] for pair in pairs]
    pure_nb = outcomes[names.index("NB")][2]
    return [
        *rows,
        share_row("advice on a trained model within that spread", of_models, "models", least=1),
        share_row("advice of versus within that spread", of_pairs, "pairs", least=1),
        share_row(
            "pure NB counts: versus does not recommend the ZINB",
            [pair["recommended"] != "zinb" for pair in pure_nb],
            "pairs",
            least=1,
        ),
    ]
