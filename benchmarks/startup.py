"""Everyday sizes, which are mostly start-up, against version 0.1.0."""

import sys
import tempfile
from functools import partial

from benchmarks.harness import SHARED, held, not_run, release, row, side_by_side, timed, zicheck


def measure():
    yield row(
        "import anndata", timed(sys.executable, "-c", "import anndata", repeats=5).seconds, "s"
    )
    yield row("--help", timed(sys.executable, "-m", "zicheck", "--help", repeats=5).seconds, "s")
    stored, alone = SHARED / "data/scvi/pbmc.h5ad", SHARED / "data/real/pbmc3k.h5ad"
    if not stored.exists():
        yield not_run("start-up", "the public data in ../shared are absent")
        return
    with tempfile.TemporaryDirectory() as cache:
        yield from _both("first check of pbmc, which compiles", stored, 1, NUMBA_CACHE_DIR=cache)
    yield from _both("check of pbmc, 3,774 × 1,126", stored, 5)
    yield from _both("counts alone, pbmc3k, 2,700 × 32,738", alone, 4)


def _both(name, path, rounds, **variables):
    ours, earlier = side_by_side(
        rounds,
        ours=partial(zicheck, "check", path, **variables),
        earlier=partial(release, "check", path, **variables),
    ).values()
    yield row(name, ours.seconds, "s")
    yield held(f"{name}: against 0.1.0", earlier.seconds / ours.seconds, "×")
