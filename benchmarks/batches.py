"""Batches of small samples (500 × 200), with every page written; and writing a large table."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import row, seconds, zicheck
from zicheck.columns import COLUMNS, TABLES
from zicheck.outputs.tsv import tsv_chunks
from zicheck.result import make_table
from zicheck.simulator import simulate


def measure():
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"sample{seed}.h5ad") for seed in range(100)]
        for seed, path in enumerate(paths):
            simulate(500, 200, seed=seed, causes={"excess": seed % 3}).write_h5ad(path)
        one = zicheck("check", paths[1], repeats=3)
        ten, hundred = (zicheck("check", *paths[:size]) for size in (10, 100))
    for name, run in {"1 sample": one, "10 samples": ten, "100 samples": hundred}.items():
        yield row(name, run.seconds, "s")
    gain = 100 * one.seconds / hundred.seconds
    yield row("100 samples: against a process for each", gain, "×", at_least=3)
    yield row("100 samples: memory above 10", hundred.megabytes - ten.megabytes, "MB", at_most=60)

    table = _cells_table(400_000)
    ours = seconds(lambda: b"".join(tsv_chunks(table)), repeats=2)
    pandas = seconds(lambda: table.to_csv(sep="\t", index=False, float_format="%.10g"))
    yield row("cells.tsv of 400,000 cells", ours, "s")
    yield row("the same: against pandas' to_csv", pandas / ours, "×", at_least=2)


def _cells_table(cells):
    rng = np.random.default_rng(0)
    values = {
        "object": lambda: [f"AAACCTGAGCGT{cell}-1" for cell in range(cells)],
        "Int64": lambda: rng.integers(100, 9000, cells),
        "float64": lambda: rng.normal(0, 100, cells),
        "boolean": lambda: rng.random(cells) < 0.1,
    }
    return make_table("cells", {name: values[COLUMNS[name].dtype]() for name in TABLES["cells"]})
