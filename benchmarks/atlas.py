"""Time and memory as the cells and groups grow, compressed input, and counts alone."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import USUAL, held, row, simulated, zicheck


def measure():
    small = zicheck("check", simulated("usual-100k", 100_000, 2_000, **USUAL), repeats=2)
    large = zicheck("check", simulated("usual-1m", 1_000_000, 2_000, **USUAL))
    yield row("check, 100,000 × 2,000", small.seconds, "s")
    yield row("check, 1,000,000 × 2,000", large.seconds, "s")
    yield held("ten times the cells", large.seconds / small.seconds, "× the time")
    yield held("check, 1,000,000 × 2,000: peak memory", large.megabytes, "MB")
    yield from _within_max_memory()

    path = simulated("gzip-200k", 200_000, 2_000, compression="gzip", **USUAL)
    for command in ("d0", "check"):
        one, two = (zicheck(command, path, "--threads", n, repeats=2).seconds for n in (1, 2))
        yield row(f"{command}, gzip, 200,000 × 2,000, two cores", two, "s")
        yield held(f"{command}, gzip: two cores against one", one / two, "×")

    scenario = USUAL | {"means": (1e-5, 2.0)}
    alone = zicheck("check", simulated("counts-100k", 100_000, 20_000, decoder=False, **scenario))
    yield row("counts alone, 100,000 × 20,000", alone.seconds, "s")
    yield held("counts alone, 100,000 × 20,000: peak memory", alone.megabytes, "MB")


def _within_max_memory():
    idle = zicheck("check", "sample_data/demo.h5ad", repeats=2).megabytes
    arguments = "check", simulated("usual-100k", 100_000, 2_000, **USUAL), "--max-memory", "256M"
    above = zicheck(*arguments).megabytes - idle
    yield held("--max-memory 256M: peak above a tiny run's", above, "MB")
    with tempfile.TemporaryDirectory() as folder:
        wells = {"cell": [f"cell{number}" for number in range(100_000)]}
        wells["well"] = [f"well{number % 500}" for number in range(100_000)]
        pd.DataFrame(wells).to_csv(table := Path(folder, "wells.csv"), index=False)
        above = zicheck(*arguments, "--by", f"{table}:well").megabytes - idle
    yield held("the same with 500 groups", above, "MB")
