"""Chooses the reader for a file, by its content where that tells and else by its name."""

import os
import sys
import zipfile
from pathlib import Path
from typing import Any

import h5py

from zicheck.errors import InputError
from zicheck.readers.hdf5 import read_hdf5
from zicheck.readers.matrix_market import read_matrix_market
from zicheck.readers.numpy_files import read_npy, read_npz
from zicheck.readers.objects import read_object
from zicheck.readers.source import InputFile
from zicheck.readers.tables import TableHints, read_table
from zicheck.storage.resources import Budget, reading

_HDF5 = (".h5ad", ".h5", ".hdf5", ".h5mu", ".h5seurat", ".loom")
_ZARR_MARKS = (".zgroup", "zarr.json")
_NOT_READ = {
    (".rds", ".rda", ".rdata", ".qs"): "In R, write the counts as .h5ad, Matrix Market or CSV.",
    (".xlsx", ".xls", ".ods", ".parquet", ".feather"): "Save the table as CSV UTF-8.",
    (".pt", ".pth", ".pkl"): "Give a scvi-tools model as --model; save arrays as .npy or HDF5.",
    (".tar", ".tar.gz", ".tgz", ".bz2", ".xz", ".zst"): "Unpack it first.",
    tuple(f"{suffix}.gz" for suffix in (*_HDF5, ".npy")): "Unpack it first, with gunzip.",
}


def open_source(data: Any, budget: Budget, hints: TableHints | None = None) -> InputFile:
    """`data` is a path, "-" for standard input, or an object in memory."""
    if not isinstance(data, str | os.PathLike):
        return read_object(data, budget)
    place, hints = os.fspath(data), hints or TableHints()
    with reading(place):
        if place == "-":
            return read_table(place, sys.stdin.buffer, hints, budget)
        path = Path(place).expanduser().absolute()
        if path.is_dir():
            return _read_folder(place, path, budget)
        with path.open("rb") as stream:
            # A pipe can be read only once, so it can only be a table.
            source = _read_binary(place, path, stream.peek(16), budget) if path.is_file() else None
            return source or read_table(place, stream, hints, budget)


def _read_binary(place: str, path: Path, start: bytes, budget: Budget) -> InputFile | None:
    name = path.name.lower()
    if h5py.is_hdf5(path):
        return read_hdf5(place, path, budget)
    if name.endswith(_HDF5):
        problem = f"is not an HDF5 file: it begins with {start[:16]!r}" if start else "is empty"
        raise InputError(place, problem, "Check that it was downloaded or written in full.")
    if start.startswith(b"\x93NUMPY") or name.endswith(".npy"):
        return read_npy(place, path, budget)
    if name.endswith((".mtx", ".mtx.gz")) or start.startswith(b"%%MatrixMarket"):
        return read_matrix_market(place, path, [path], budget)
    for suffixes, advice in _NOT_READ.items():
        if name.endswith(suffixes):
            raise InputError(place, "is of a format that zicheck does not read", advice)
    if not start.startswith(b"PK\x03\x04") and not name.endswith((".npz", ".zip")):
        return None
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if any(member.endswith(_ZARR_MARKS) for member in members):
        return _read_zarr(place, path, budget)
    if any(member.endswith(".npy") for member in members):
        return read_npz(place, path, budget)
    raise InputError(place, "is a zip archive of neither zarr nor NumPy arrays", "Unpack it first.")


def _read_folder(place: str, path: Path, budget: Budget) -> InputFile:
    if any((path / mark).exists() for mark in _ZARR_MARKS):
        return _read_zarr(place, path, budget)
    for depth in ("", "*/"):
        if files := sorted([*path.glob(f"{depth}[!.]*.mtx"), *path.glob(f"{depth}[!.]*.mtx.gz")]):
            return read_matrix_market(place, path, files, budget)
    problem = "is a folder, but neither zarr nor one with a Matrix Market file (matrix.mtx)"
    raise InputError(place, problem, "Name the file that holds the counts.")


def _read_zarr(place: str, path: Path, budget: Budget) -> InputFile:
    from zicheck.readers.zarr_store import read_zarr  # slow to import, and seldom needed

    return read_zarr(place, path, budget)
