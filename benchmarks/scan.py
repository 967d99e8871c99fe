"""400,000 × 2,000 against a NumPy script, NumPy's draws, and reading the file alone."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np

import zicheck as api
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
    times = []
    getattr(api, command)(
        path, progress=lambda stage, *_: times.append((stage, time.perf_counter()))
    )
    return np.ptp([moment for stage, moment in times if stage == "Scanning"])


def _against_the_script(path, label):
    """Each in turn, three times, so that both meet the same load on the machine."""
    script = SHARED / "baseline_numpy.py"
    rounds = []
    for _ in range(3):
        runs = {name: zicheck(name, path) for name in ("d0", "check")}
        rounds.append(
            runs | ({"script": timed(sys.executable, script, path)} if script.exists() else {})
        )
    best = {name: min(runs[name] for runs in rounds) for name in rounds[0]}
    for name, run in best.items():
        yield row(f"{label}: {name}", run.seconds, "s")
    for name, least in (("d0", 4), ("check", 2)):
        yield row(f"{label}: {name}, peak memory", best[name].megabytes, "MB", at_most=1_000)
        if script.exists():
            ratio = best["script"].seconds / best[name].seconds
            yield row(f"{label}: {name} against the script", ratio, "×", at_least=least)
        else:
            yield not_run(f"{label}: {name} against the script", f"{script.name} is absent")


def measure():
    zicheck("check", "sample_data/demo.h5ad")  # fills the kernels' cache
    sparser = simulated("sparser-400k", CELLS, GENES, **USUAL | {"means": (0.002, 0.7)})
    yield from _against_the_script(sparser, "11% positive")
    path = simulated("usual-400k", CELLS, GENES, **USUAL)
    yield from _against_the_script(path, "30% positive")
    ratio = _numpy_replicates(path) / zicheck("simulate", path).seconds
    yield row("500 replicates against NumPy's draws", ratio, "×", at_least=500)

    reading = seconds(lambda: _read_with_h5py(path), repeats=3)
    yield row("reading the same bytes with h5py", reading, "s")
    yield row("reading the file raw, on two threads", seconds(lambda: _read_raw(path), 3), "s")
    for command in ("d0", "check"):
        scan = min(_scan_seconds(path, command) for _ in range(2))
        yield row(f"{command}: the scan", scan, "s")
        yield row(f"{command}: the scan against h5py's reading", scan / reading, "×", at_most=3)
