"""Reading a CSV of counts, from its path to checked blocks, against numpy.loadtxt."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import row, seconds
from zicheck.inputs import open_dataset
from zicheck.options import Options

SHAPES = (
    (5_000, 2_000, "columns", ""),
    (2_000, 5_000, "rows", ""),
    (300, 30_000, "columns", ""),
    (50_000, 300, "columns", ""),
    (5_000, 2_000, "columns", ".0"),  # as pandas writes float32 counts
)


def write(path, cells, genes, genes_in, decimals):
    """With a header and row names. About 30% of the counts are positive."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(2, 0.5, (cells, genes)) * np.geomspace(0.02, 3, genes))
    names = [f"cell{at}" for at in range(cells)], [f"gene{at}" for at in range(genes)]
    counts, (rows, columns) = (counts.T, names[::-1]) if genes_in == "rows" else (counts, names)
    with path.open("w") as file:
        print("", *columns, sep=",", file=file)
        for name, values in zip(rows, counts.tolist(), strict=True):
            file.write(f"{name},{f'{decimals},'.join(map(str, values))}{decimals}\n")
    return len(columns)


def read(path):
    counts = open_dataset(path, Options(threads=1)).counts
    counts.read(0, counts.shape[0])


def measure():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "counts.csv"
        for cells, genes, genes_in, decimals in SHAPES:
            columns = range(1, 1 + write(path, cells, genes, genes_in, decimals))
            plain = seconds(
                partial(np.loadtxt, path, delimiter=",", skiprows=1, usecols=columns), 3
            )
            name = (
                f"{cells:,} cells × {genes:,} genes in {genes_in}, as 3{decimals}: against loadtxt"
            )
            yield row(name, seconds(partial(read, path), 3) / plain, "×", at_most=1.5)
