"""400,000 × 2,000 against a NumPy script, NumPy's draws, and reading the file alone."""

import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np

from benchmarks.harness import SHARED, USUAL, not_run, row, seconds, simulated, timed, zicheck

CELLS, GENES = 400_000, 2_000
_BLOCK = 2_000


def _numpy_replicates(path):
    """Seconds for 500 replicates of the whole matrix, from a few of one block."""
    with h5py.File(path) as file:
        mu, theta = file["layers/mu"][:_BLOCK], file["var/theta"][:].astype(float)
    rng, chance = np.random.default_rng(0), theta / (theta + mu)
    once = seconds(lambda: (rng.negative_binomial(theta, chance) == 0).sum(axis=0), repeats=3)
    return once * 500 * CELLS / _BLOCK


def _read_with_h5py(path):
    with h5py.File(path) as file:
        indptr = file["X/indptr"][:]
        mu, data, indices = file["layers/mu"], file["X/data"], file["X/indices"]
        for start in range(0, CELLS, _BLOCK):
            stored = slice(indptr[start], indptr[start + _BLOCK])
            mu[start : start + _BLOCK], data[stored], indices[stored]


def _read_raw(path, threads=2):
    def read(part):
        buffer, size = bytearray(2**20), path.stat().st_size // threads
        with path.open("rb", buffering=0) as file:
            file.seek(part * size)
            for _ in range(size // len(buffer)):
                file.readinto(buffer)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, range(threads)))


def _scan_seconds(path, command):
    """The time between the first and the last progress report of the scan."""
    import time

    import zicheck as api

    times = []
    getattr(api, command)(
        path, progress=lambda stage, *_: times.append((stage, time.perf_counter()))
    )
    return np.ptp([moment for stage, moment in times if stage == "Scanning"])


def measure():
    path = simulated("usual-400k", CELLS, GENES, **USUAL)
    zicheck("check", "sample_data/demo.h5ad")  # fills the kernels' cache
    runs = {name: zicheck(name, path, repeats=3) for name in ("d0", "simulate", "check")}
    for name, run in runs.items():
        yield row(f"{name}: whole process", run.seconds, "s")
        yield row(f"{name}: peak memory", run.megabytes, "MB", at_most=1_000)
    if (script := SHARED / "baseline_numpy.py").exists():
        baseline = timed(sys.executable, script, path, repeats=2).seconds
        yield row("NumPy script for D0", baseline, "s")
        yield row("d0 against the script", baseline / runs["d0"].seconds, "×", at_least=4)
        yield row("check against the script", baseline / runs["check"].seconds, "×", at_least=2)
    else:
        yield not_run("against a NumPy script", "../shared/baseline_numpy.py is absent")
    ratio = _numpy_replicates(path) / runs["simulate"].seconds
    yield row("500 replicates against NumPy's draws", ratio, "×", at_least=500)

    reading = seconds(lambda: _read_with_h5py(path), repeats=3)
    yield row("reading the same bytes with h5py", reading, "s")
    yield row("reading the file raw, on two threads", seconds(lambda: _read_raw(path), 3), "s")
    for command in ("d0", "check"):
        scan = min(_scan_seconds(path, command) for _ in range(2))
        yield row(f"{command}: the scan", scan, "s")
        yield row(f"{command}: the scan against h5py's reading", scan / reading, "×", at_most=3)
