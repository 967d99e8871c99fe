"""How well the built-in model predicts cells that it has not seen, on real counts."""

from pathlib import Path

import anndata
import numpy as np

import zicheck
from verification.study import Study, row
from zicheck.inputs import open_dataset
from zicheck.options import Options

DATA = Path(__file__).parents[2] / "shared/data"
HELD_OUT_SHARE = 0.2

# `held_out_loglik(path, model="builtin")` under version 0.1.0, and the multiple of its gain over
# library size alone that must be reached.
FIRST_RELEASE = {
    "real/control_zheng_ercc.h5ad": (-163.559, 1),
    "real/pbmc3k.h5ad": (-2814.450, 1),
    "real/scrbseq_ziegenhain_umis.h5ad": (-8896.275, 1),
    "real/smartseq2_ziegenhain.h5ad": (-11222.090, 1),
    "real/xenium_bone_marrow.h5": (-35.854, 1),
    "real/xenium_mouse_brain.h5": (-216.330, 1.5),
    "scvi/pbmc.h5ad": (-764.267, 1),
    "scvi/planted.h5ad": (-776.065, 1),
    "scvi/true_nb.h5ad": (-776.391, 1),
    "scvi/undertrained.h5ad": (-776.391, 1),
}


def _counts(path: Path) -> tuple[anndata.AnnData, np.ndarray]:
    """The counts alone, and a mask of held-out cells that never changes."""
    counts = open_dataset(path, Options(model="builtin")).counts
    cells = counts.shape[0]
    held_out = np.random.default_rng(0).random(cells) < HELD_OUT_SHARE
    return anndata.AnnData(counts.read(0, cells)), held_out


def held_out_loglik(path: Path, model: str | None) -> float:
    """Per cell. With no model, each gene is an NB with a fixed share of the library."""
    adata, held_out = _counts(path)
    options: dict = {"model": model}
    if model is None:
        shares = np.maximum(adata.X[~held_out].sum(axis=0), 0.5 * (adata.X.sum(axis=0) > 0))
        options = {"mean": shares / shares.sum(), "scale_by_library": True}
    cells = zicheck.zeros(adata, held_out=held_out, threads=1, **options).tables["cells"]
    return float(cells.loglik[held_out].mean())


def _gains(name: str) -> tuple[float, float]:
    plain = held_out_loglik(DATA / name, None)
    return held_out_loglik(DATA / name, "builtin") - plain, FIRST_RELEASE[name][0] - plain


def measure(study: Study) -> list[dict]:
    names = [name for name in FIRST_RELEASE if (DATA / name).exists()]
    rows = [] if names else [row("not run: it needs ../shared/data", np.nan, "")]
    for name, (gain, earlier) in zip(names, study.map(_gains, names), strict=True):
        least = FIRST_RELEASE[name][1] * earlier
        label = f"{name}: held-out gain over library size"
        unit = f"per cell; 0.1.0: {earlier:.4g}"
        rows.append(row(label, gain, unit, f"at least {least:.4g}", gain >= least))
    return rows
