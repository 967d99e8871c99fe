"""Everyday sizes, which are mostly start-up, against the time that importing anndata takes."""

import sys
import tempfile

from benchmarks.harness import SHARED, not_run, row, timed, zicheck


def measure():
    importing = timed(sys.executable, "-c", "import anndata", repeats=7).seconds
    yield row("import anndata", importing, "s")
    yield row("--help", timed(sys.executable, "-m", "zicheck", "--help", repeats=5).seconds, "s")
    stored, alone = SHARED / "data/scvi/pbmc.h5ad", SHARED / "data/real/pbmc3k.h5ad"
    if not stored.exists():
        yield not_run("start-up", "the public data in ../shared are absent")
        return
    with tempfile.TemporaryDirectory() as cache:
        first = zicheck("check", stored, NUMBA_CACHE_DIR=cache)
    for name, run, limit in (
        ("first check of pbmc, which compiles", first, 15),
        ("check of pbmc, 3,774 × 1,126", zicheck("check", stored, repeats=7), 3),
        ("counts alone, pbmc3k, 2,700 × 32,738", zicheck("check", alone, repeats=4), 6),
    ):
        yield row(name, run.seconds, "s")
        yield row(f"{name}: against the import", run.seconds / importing, "×", at_most=limit)
