"""400,000 × 2,000, whole process: against version 0.1.0, a NumPy script, and NumPy's draws."""

import sys
from functools import partial

import h5py
import numpy as np

from benchmarks.harness import (
    SHARED,
    USUAL,
    held,
    not_run,
    release,
    row,
    seconds,
    side_by_side,
    simulated,
    timed,
    zicheck,
)

CELLS, GENES = 400_000, 2_000
SCRIPT = SHARED / "baseline_numpy.py"
_BLOCK = 2_000


def _numpy_replicates(path):
    """Seconds for 500 replicates of the whole matrix, from a few of one block."""
    with h5py.File(path) as file:
        mu, theta = file["layers/mu"][:_BLOCK], file["var/theta"][:].astype(float)
    rng, chance = np.random.default_rng(0), theta / (theta + mu)
    once = seconds(lambda: (rng.negative_binomial(theta, chance) == 0).sum(axis=0), repeats=3)
    return once * 500 * CELLS / _BLOCK


def _against_the_others(path, label):
    programs = {"script": partial(timed, sys.executable, SCRIPT, path)} if SCRIPT.exists() else {}
    for command in ("d0", "check"):
        programs[command] = partial(zicheck, command, path)
        programs[f"{command} of 0.1.0"] = partial(release, command, path)
    best = side_by_side(3, **programs)
    for name, run in best.items():
        yield row(f"{label}: {name}", run.seconds, f"s, in {run.megabytes:.0f} MB")
    for command in ("d0", "check"):
        name, ours = f"{label}: {command} against", best[command].seconds
        yield held(f"{name} 0.1.0", best[f"{command} of 0.1.0"].seconds / ours, "×")
        if SCRIPT.exists():
            yield held(f"{name} the script", best["script"].seconds / ours, "×")
        else:
            yield not_run(f"{name} the script", f"{SCRIPT.name} is absent")


def measure():
    # A run that compiles a kernel is never the quickest of its three.
    sparser = simulated("sparser-400k", CELLS, GENES, **USUAL | {"means": (0.002, 0.7)})
    yield from _against_the_others(sparser, "11% positive")
    path = simulated("usual-400k", CELLS, GENES, **USUAL)
    yield from _against_the_others(path, "30% positive")
    ratio = _numpy_replicates(path) / zicheck("simulate", path).seconds
    yield held("500 replicates against NumPy's draws", ratio, "×")
