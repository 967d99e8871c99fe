"""Rows of results, whole processes timed, and the simulated files that they read."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.floors import FLOORS

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
DATA = Path(os.environ.get("ZICHECK_BENCH_DATA", ROOT / "benchmarks/data"))
RELEASE = "7e4b1fb"  # the commit of version 0.1.0
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# 30% of the entries are positive, and a few genes need the verdict's every step.
USUAL = {"means": (0.02, 3.0), "causes": {"excess": 20, "mean": 20, "group:batch": 5}}


def row(name, value, unit, at_least=None, at_most=None):
    target = f"at least {at_least}" if at_least else f"at most {at_most}" if at_most else ""
    passed = value >= at_least if at_least else value <= at_most if at_most else True
    return {"name": name, "value": value, "unit": unit, "target": target, "passed": passed}


def held(name, value, unit):
    """A row with its limit in `FLOORS`."""
    return row(name, value, unit, **FLOORS[name])


def not_run(name, reason):
    return {"name": name, "value": None, "unit": f"not run: {reason}", "target": "", "passed": True}


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


# A process of its own in between, since a child's peak memory starts from its parent's.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def timed(*command, repeats=1, **variables):
    """The quickest of some runs."""
    environment = os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    runs = []
    for _ in range(repeats):
        call = [sys.executable, "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(call, env=environment, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        output, _, figures = done.stdout.rstrip().rpartition("\n")
        runs.append(Run(*map(float, figures.split()), output))
    return min(runs)


def zicheck(*arguments, repeats=1, **variables):
    """With every file written, the report included."""
    with tempfile.TemporaryDirectory() as out:
        written = (
            []
            if arguments[0] in ("inspect", "export", "gate", "versus")
            else ["--out", out, "--force"]
        )
        command = sys.executable, "-P", "-m", "zicheck", *arguments, *written
        return timed(*command, repeats=repeats, **{"PYTHONPATH": str(ROOT)} | variables)


def release(*arguments, **options):
    """The same with version 0.1.0, which is taken from the repository's history."""
    folder = DATA / f"release-{RELEASE}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "zicheck"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder.with_suffix(".part"), filter="data")
        folder.with_suffix(".part").rename(folder)
    return zicheck(*arguments, PYTHONPATH=str(folder), **options)


def side_by_side(rounds, **programs):
    """The quickest run of each. They take turns, so that all meet the same load on the machine."""
    runs = [{name: program() for name, program in programs.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in runs) for name in programs}


def seconds(function, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def simulated(name, cells, genes, compression=None, decoder=True, **scenario):
    """An .h5ad with CSR counts and dense means, written once and read into the page cache."""
    path = DATA / f"{name}.h5ad"
    if not path.exists():
        print(f"Simulating {path.name}", file=sys.stderr)
        DATA.mkdir(parents=True, exist_ok=True)
        _write(path.with_suffix(".part"), cells, genes, compression, decoder, scenario)
        path.with_suffix(".part").rename(path)
    with path.open("rb", buffering=0) as file:
        while file.read(2**24):
            pass
    return path


def _write(path, cells, genes, compression, decoder, scenario):
    import h5py
    import pandas as pd
    from anndata.io import sparse_dataset, write_elem

    from zicheck.simulator import Scenario

    obs, start = [], 0
    with h5py.File(path, "w") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        write_elem(file, "layers", {})
        if decoder:
            mu = file.create_dataset("layers/mu", (cells, genes), "f4", compression=compression)
            mu.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for block in Scenario(genes, **scenario).blocks(cells):
            if start:
                sparse_dataset(file["X"]).append(block.X)
            else:
                write_elem(file, "X", block.X, dataset_kwargs={"compression": compression})
            if decoder:
                mu[start : start + block.n_obs] = block.layers["mu"]
            obs.append(block.obs)
            start += block.n_obs
        obs = pd.concat(obs)
        obs["donor"] = pd.Categorical([f"donor{cell * 50 // cells}" for cell in range(cells)])
        write_elem(file, "obs", obs)
        write_elem(file, "var", block.var if decoder else block.var.drop(columns="theta"))
