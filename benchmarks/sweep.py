"""The commands on awkward shapes, and every format, through the command line and the API."""

import gzip
import tempfile
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import anndata
import h5py
import numpy as np
from scipy import io, sparse

import zicheck as api
from benchmarks.harness import USUAL, release, row, seconds, simulated, zicheck

COMMANDS = ("d0", "residuals", "check", "compare")
SHAPES = {
    "wide": (2_700, 33_000, USUAL | {"means": (1e-6, 1.0)}),
    "few-cells": (100, 20_000, USUAL | {"means": (0.001, 30.0)}),
    "few-genes": (100_000, 300, USUAL),
    "reads": (
        2_000,
        5_000,
        {"means": (1.0, 3e6), "thetas": (0.3, 10.0), "causes": {"excess": 500}},
    ),
    "wide-square": (14_000, 14_000, USUAL | {"means": (0.0005, 0.25)}),  # 5% positive
    # Every gene has a surplus of zeros that only the refits on covariates explain.
    "all-suspect": (30_000, 1_000, {"causes": {"cell_structure": 1_000}}),
}


def _both(name, command, path, **options):
    flags = [part for key, value in options.items() for part in (f"--{key}", value)]
    run = zicheck(command, path, *flags)
    inside = seconds(partial(getattr(api, command), path, **options))
    unit = f"s with files written, in {run.megabytes:.0f} MB; API {inside:.2f} s"
    if command in ("d0", "check"):
        unit += f"; 0.1.0 {release(command, path, *flags).seconds:.2f} s"
    return row(f"{name}: {' '.join([command, *flags])}", run.seconds, unit)


def _formats(adata, folder):
    """The counts alone, in each format."""
    counts = anndata.AnnData(adata.X, adata.obs[[]], adata.var[[]])
    by_gene = sparse.csc_matrix(counts.X.T, dtype=np.int32)
    names = {"cells": counts.obs_names.to_numpy("S"), "genes": counts.var_names.to_numpy("S")}
    for name, matrix, compression in (
        ("csr", counts.X, None),
        ("csr-gzip", counts.X, "gzip"),
        ("csc", counts.X.tocsc(), None),
        ("dense", counts.X.toarray(), None),
    ):
        data = anndata.AnnData(matrix, counts.obs, counts.var)
        data.write_h5ad(folder / f"{name}.h5ad", compression=compression)
    with warnings.catch_warnings(action="ignore"):
        counts.write_zarr(folder / "counts.zarr")
    counts.to_df().astype(int).to_csv(folder / "counts.csv")
    with h5py.File(folder / "counts.loom", "w") as file:
        file.create_dataset("matrix", data=by_gene.toarray(), chunks=(64, 64), compression="gzip")
        file["col_attrs/CellID"], file["row_attrs/Gene"] = names["cells"], names["genes"]
    with h5py.File(folder / "cellranger.h5", "w") as file:
        for part in ("data", "indices", "indptr", "shape"):
            file.create_dataset(f"matrix/{part}", data=getattr(by_gene, part), compression="gzip")
        file["matrix/barcodes"] = names["cells"]
        file["matrix/features/id"] = file["matrix/features/name"] = names["genes"]
        file["matrix/features/feature_type"] = [b"Gene Expression"] * counts.n_vars
    (folder / "mtx").mkdir()
    with gzip.open(folder / "mtx/matrix.mtx.gz", "wb", compresslevel=1) as file:
        io.mmwrite(file, by_gene)
    (folder / "mtx/barcodes.tsv").write_text("".join(f"{cell}\n" for cell in counts.obs_names))
    (folder / "mtx/genes.tsv").write_text("".join(f"{gene}\t{gene}\n" for gene in counts.var_names))
    return sorted(folder.iterdir())


def measure():
    for command in ("check", "compare"):  # fills the kernels' cache, and this process's
        getattr(api, command)("sample_data/demo.h5ad")
    release("check", "sample_data/demo.h5ad", "--model", "builtin")
    yield from _shapes()
    yield from _other_commands()
    yield from _each_format()


def _shapes():
    for name, (cells, genes, scenario) in SHAPES.items():
        path = simulated(name, cells, genes, **scenario)
        for command in COMMANDS:
            yield _both(f"{name} {cells:,} × {genes:,}", command, path)


def _other_commands():
    path, name = simulated("usual-100k", 100_000, 2_000, **USUAL), "100,000 × 2,000"
    yield _both(name, "zeros", path)
    yield _both(name, "simulate", path)
    yield _both(name, "check", path, by="donor")
    yield _both(name, "check", path, within="donor")
    yield _both(name, "inspect", path)
    if find_spec("distributed"):
        yield row(
            f"{name}: check --scheduler local",
            zicheck("check", path, "--scheduler", "local").seconds,
            "s",
        )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield row(f"{name}: export", zicheck("export", path, folder / "out.h5ad").seconds, "s")
        api.check(path).save(folder / "run")
        yield row(f"{name}: versus", zicheck("versus", folder / "run", folder / "run").seconds, "s")
        gate = zicheck("gate", folder / "run", "--fail-on", "cannot_tell")
        yield row(f"{name}: gate", gate.seconds, "s")


def _each_format():
    with tempfile.TemporaryDirectory() as scratch:
        adata = anndata.read_h5ad(simulated("usual-5k", 5_000, 2_000, **USUAL))
        for file in _formats(adata, Path(scratch)):
            yield _both(f"{file.name} 5,000 × 2,000, counts alone", "check", file)
