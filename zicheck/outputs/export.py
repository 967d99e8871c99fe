"""Counts and a decoder's parameters as a plain .h5ad, written block by block."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem
from scipy.sparse import csr_array

from zicheck.blocks import Dataset, Parameters
from zicheck.errors import InputError, UsageError
from zicheck.execution import advance
from zicheck.execution.threads import ThreadExecutor
from zicheck.inputs.annotations import Annotations
from zicheck.location.extra_zeros import LAYER, GeneFits, widened
from zicheck.options import Options
from zicheck.outputs.ownership import file_ids, input_paths
from zicheck.passes.block_reader import BlockReader, Span
from zicheck.passes.groups import annotation_names

# Cells, their counts, their probabilities of extra zeros, and the dense elements by name.
_Block = tuple[Span, csr_array, csr_array, dict[str, np.ndarray]]

_OTHER_FORMATS = (".csv", ".tsv", ".txt", ".gz", ".mtx", ".zarr", ".loom", ".h5mu", ".npy", ".npz")
_CHUNK = 2**16  # values of the sparse counts


def require_exportable(
    data: Any, dataset: Dataset, dest: Path, options: Options, force: bool
) -> None:
    """Refuses before any long work. `dataset` is `data`, opened."""
    if dataset.decoder is not None and dataset.decoder.info.latent == "posterior":
        advice = "Export with --latent fixed, or check the model itself with --latent posterior."
        raise UsageError("--latent posterior", "an export holds one latent state per cell", advice)
    if dest.suffix.lower() in _OTHER_FORMATS:
        raise UsageError(str(dest), "an export is always an .h5ad file", "Give it that ending.")
    _require_free(dest, data, options, force)


def write_export(dataset: Dataset, in_excess: GeneFits, dest: Path, options: Options) -> None:
    """`dataset` has a complete decoder."""
    obs = _annotations(dataset, options)
    genes = dataset.chosen_genes
    var = pd.DataFrame(index=_names(dataset.genes if genes is None else dataset.genes[genes]))
    shape = len(obs), len(var)

    with _new_file(dest) as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        write_elem(file, "layers", {})
        write_elem(file, "uns", _roles(dataset))
        counts_out = _SparseRows(file.create_group("X"), shape, np.int32)
        if len(in_excess.genes):
            extra_out = _SparseRows(file["layers"].create_group(LAYER), shape, np.float32)
        for (start, stop), counts, extra, elements in _blocks(dataset, in_excess, options):
            counts_out.append(counts)
            if len(in_excess.genes):
                extra_out.append(extra)
            for name, values in elements.items():
                # A single row for a block of several cells holds one value per gene.
                if start == 0 and len(values) < stop:
                    var[name] = values[0]
                elif name not in var:
                    layer = file["layers"].require_dataset(name, shape, values.dtype)
                    layer.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
                    layer[start:stop] = values
        write_elem(file, "obs", obs)
        write_elem(file, "var", var)


def _require_free(dest: Path, data: Any, options: Options, force: bool) -> None:
    if not dest.exists():
        return
    if file_ids([dest]) & file_ids(input_paths([data], vars(options))):
        raise InputError(str(dest), "is an input of this run", "Export to another file.")
    if not dest.is_file():
        raise InputError(str(dest), "is not a file", "Name the file to write, such as fit.h5ad.")
    if not force:
        raise InputError(str(dest), "exists already", "Name another file, or add --force.")


@contextmanager
def _new_file(dest: Path) -> Iterator[h5py.File]:
    """Takes the name `dest` only once it is complete."""
    partial = dest.with_name(f".zicheck-{uuid4().hex}.partial")
    try:
        dest.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _unbuffered(partial) as file:
                yield file
            partial.replace(dest)
        finally:
            partial.unlink(missing_ok=True)
    except (OSError, RuntimeError) as error:
        # h5py raises either, and often gives the system's error only in its text.
        if not (number := re.search(r"errno (?:= )?(\d+)", str(error), re.IGNORECASE)):
            raise
        cause = os.strerror(int(number[1]))
        advice = "Export to a folder that can be written to and has room."
        raise InputError(str(dest), f"cannot be written ({cause})", advice) from error


def _unbuffered(path: Path) -> h5py.File:
    """HDF5 crashes the process if a dataset's buffer cannot be flushed, as on a full disk."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_sieve_buf_size(0)
    access.set_cache(0, 0, 0, 0)
    return h5py.File(h5py.h5f.create(os.fsencode(path), h5py.h5f.ACC_EXCL, fapl=access))


def _names(names: np.ndarray) -> pd.Index:
    return pd.Index(names, dtype=object)


def _roles(dataset: Dataset) -> dict[str, str]:
    """Names the batch and the held-out mask, so that a later check needs no options."""
    roles = {"zicheck_batch": _key(dataset.batch)} if dataset.batch else {}
    if unit := dataset.held_out.unit:
        roles["zicheck_held_out"] = "obs/held_out" if unit == "cells" else "layers/held_out"
    return roles


def _key(annotation: str) -> str:
    return annotation.replace("/", "_")  # HDF5 would take it for a path


def _annotations(dataset: Dataset, options: Options) -> pd.DataFrame:
    wanted = [options.within, *annotation_names(dataset, tuple(options.by)), *options.covariates]
    columns = {}
    if isinstance(dataset.annotation, Annotations):
        for element in dataset.annotation.columns():
            if "obs" in element.path.split("/") and element.name != "_index":
                with suppress(InputError):  # the user did not ask for this one
                    columns[_key(element.name)] = dataset.annotation(element.name)
    columns |= {_key(name): dataset.annotation(name) for name in wanted if name}
    obs = pd.DataFrame({k: _storable(v) for k, v in columns.items()}, _names(dataset.cells))
    if (held_out := dataset.held_out.cells) is not None:
        if "held_out" in obs and not np.array_equal(obs["held_out"], held_out):
            obs["held_out_of_input"] = obs["held_out"]
        obs["held_out"] = held_out
    return obs


def _storable(column: pd.Series) -> Any:
    """Text as categories, which can hold missing values in every version of anndata."""
    if pd.api.types.is_numeric_dtype(column):
        return column.array
    groups = pd.Categorical(column)
    if pd.api.types.is_numeric_dtype(groups.categories):
        return groups
    names = _names(groups.categories.astype(str).to_numpy())
    return pd.Categorical.from_codes(groups.codes, names, groups.ordered)


def _blocks(dataset: Dataset, fits: GeneFits, options: Options) -> Iterator[_Block]:
    """Decoded in threads, even with --scheduler: every block must come here to be written."""
    source, cells = BlockReader(dataset.counts), len(dataset.cells)
    step = source.block_cells
    spans = (Span(start, min(start + step, cells)) for start in range(0, cells, step))
    return ThreadExecutor(options).map(
        _block, (dataset, fits), spans, stage="Exporting", work=cells, task_bytes=source.block_bytes
    )


def _block(shared: tuple[Dataset, GeneFits], span: Span) -> _Block:
    dataset, fits = shared
    assert dataset.decoder is not None
    counts = dataset.counts.read(*span)
    given = dataset.decoder.parameters(*span, counts)
    extra = widened(fits.extra_zeros_of_block(counts, given), fits.genes, counts.shape[1])
    elements = _elements(given)
    if not dataset.decoder.info.per_cell_means:
        elements["mu"] = elements["mu"][:1]
    if dataset.held_out.unit == "entries":
        elements["held_out"] = dataset.held_out.read(*span)
    if (genes := dataset.chosen_genes) is not None:
        counts, extra = counts[:, genes], extra[:, genes]
        elements = {name: values[:, genes] for name, values in elements.items()}
    advance(span.stop - span.start)
    return span, counts, extra, elements


def _elements(given: Parameters) -> dict[str, np.ndarray]:
    with np.errstate(divide="ignore", over="ignore"):
        elements = {"mu": given.mean, "theta": 1 / given.alpha}  # infinite for Poisson
    return elements if given.pi is None else elements | {"pi": given.pi}


class _SparseRows:
    """A CSR element that grows by blocks of rows."""

    def __init__(self, group: h5py.Group, shape: tuple[int, int], values: type) -> None:
        self.group = group
        group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        group.attrs["shape"] = shape
        for name, dtype in {"data": values, "indices": np.int32, "indptr": np.int64}.items():
            size = int(name == "indptr")
            group.create_dataset(name, (size,), dtype, maxshape=(None,), chunks=(_CHUNK,))

    def append(self, rows: csr_array) -> None:
        ends = rows.indptr[1:].astype(np.int64) + len(self.group["data"])
        for name, values in {"data": rows.data, "indices": rows.indices, "indptr": ends}.items():
            stored = self.group[name]
            stored.resize((len(stored) + len(values),))
            stored[len(stored) - len(values) :] = values
