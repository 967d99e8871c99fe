"""Counts alone, whole process: against scanpy's first steps, with --within, and deep counts."""

import sys
from importlib.util import find_spec

import anndata
import pandas as pd
from scipy import sparse

from benchmarks.harness import DATA, SHARED, held, not_run, row, timed, zicheck
from zicheck.simulator import Tissue

BRAIN = SHARED / "data/real/xenium_mouse_brain.h5"

_SCANPY = """
import sys, scanpy as sc
adata = (sc.read_h5ad if sys.argv[1].endswith(".h5ad") else sc.read_10x_h5)(sys.argv[1])
sc.pp.normalize_total(adata)
sc.pp.log1p(adata)
sc.pp.highly_variable_genes(adata, n_top_genes=2000)
sc.pp.pca(adata)
"""


def _tissue(name, cells, tissue):
    """An .h5ad of counts alone, written once. `group` is the cell type, or 7 for the rarest."""
    path = DATA / f"{name}.h5ad"
    if not path.exists():
        print(f"Simulating {path.name}", file=sys.stderr)
        DATA.mkdir(parents=True, exist_ok=True)
        counts, obs = zip(*((block.X, block.obs) for block in tissue.blocks(cells)), strict=True)
        obs = pd.concat(obs)
        obs["group"] = obs.cell_type.cat.codes.clip(upper=7).astype("category")
        anndata.AnnData(sparse.vstack(counts, "csr"), obs).write_h5ad(path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


def _against_scanpy(name, path, ours):
    yield row(f"{name}: check", ours.seconds, "s")
    if not find_spec("scanpy"):
        yield not_run(f"{name}: against scanpy", "it is absent")
        return
    theirs = timed(sys.executable, "-c", _SCANPY, path, repeats=3)
    yield row(f"{name}: scanpy, from import to pca", theirs.seconds, "s")
    yield held(f"{name}: speed against scanpy", theirs.seconds / ours.seconds, "×")


def measure():
    # 5% of the entries are positive.
    wide = _tissue("wide_tissue", 14_000, Tissue(14_000, types=10, means=(0.0005, 0.4)))
    plain = zicheck("check", wide, repeats=3)
    yield from _against_scanpy("14,000 × 14,000", wide, plain)
    within = zicheck("check", wide, "--within", "group", repeats=2)
    yield held("--within, 8 groups: time over a plain run's", within.seconds / plain.seconds, "×")
    if BRAIN.exists():
        yield from _against_scanpy("Xenium brain", BRAIN, zicheck("check", BRAIN, repeats=3))
    else:
        yield not_run("Xenium brain", "it needs ../shared/data")
    path = _tissue("deep_tissue", 300, Tissue(28_000, types=3, means=(10, 10_000)))
    deep = zicheck("check", path, repeats=2)  # the first may compile kernels for large counts
    yield row("300 × 28,000, counts in the thousands", deep.seconds, "s")
    yield held("300 × 28,000: peak memory", deep.megabytes, "MB")
