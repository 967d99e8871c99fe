"""What a model needs to know of each cell beside its counts, coded as it was in training."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from zicheck.decoders.scvi.checkpoint import Checkpoint
from zicheck.errors import InputError, listing
from zicheck.storage.matrices import Block, Matrix

Inputs = dict[str, Block]  # cells × columns, under the names of scvi-tools' fields

# The counts, and what a minified model stores in their place.
_NOT_COVARIATES = {"X", "latent_qzm", "latent_qzv", "observed_lib_size", "minify_type"}
# Fields that the genes' distribution does not depend on, in the classes that zicheck rebuilds.
_UNUSED = {"labels", "panel", "sample", "ind_x"}


class Cells(Protocol):
    """The cells that are checked, with what their file says about them."""

    @property
    def names(self) -> np.ndarray: ...

    def column(self, name: str) -> pd.Series:
        """An annotation. Raises InputError if there is none of that name."""

    def matrix(self, path: str) -> tuple[Matrix, np.ndarray | None]:
        """A matrix with a row for each cell, and the names of its columns."""


@dataclass(frozen=True)
class OtherModality:
    """Proteins or peaks. Like the counts, they are read block by block."""

    place: str
    path: str
    matrix: Matrix
    columns: np.ndarray | None  # in the model's order, if the matrix has another

    def __getitem__(self, cells: slice) -> Block:
        block = self.matrix.read(cells.start, cells.stop).astype(np.float32)
        values = block if isinstance(block, np.ndarray) else block.data
        _numbers(self.place, self.path, values, signed=False)
        return block if self.columns is None else block[:, self.columns]


Covariates = dict[str, np.ndarray | OtherModality]


def read_covariates(model: Checkpoint, cells: Cells, own_cells: pd.Index | None) -> Covariates:
    """`own_cells` are the names of the cells that the model was set up with, if known."""
    zeros = np.zeros((len(cells.names), 1), dtype=np.int64)
    found: Covariates = dict.fromkeys(("batch", "labels", "panel"), zeros)
    skipped = _NOT_COVARIATES | (_UNUSED if model.module is None else set())
    if "gene-label" in (model.arguments.get("dispersion"), model.arguments.get("gene_dispersion")):
        skipped -= {"labels"}
    for name in model.fields:
        if name == "ind_x" and name not in skipped:
            found[name] = _positions(cells.names, own_cells)
        elif name not in skipped:
            found[name] = _field(model, name, cells, zeros)
    return found


def category_key(model: Checkpoint, name: str) -> str | None:
    """The column of obs behind a categorical field, or None if the user gave none."""
    key = model.setup(f"{name}_key", model.state(name).get("original_key"))
    return None if key is None or key.startswith("_scvi") else key


def categories_by_key(model: Checkpoint, name: str) -> dict[str, Any]:
    """The categories of each column of a field, in the order of their codes."""
    state = model.state(name)
    if "categorical_mapping" in state:
        key = category_key(model, name)
        return {} if key is None else {key: state["categorical_mapping"]}
    mappings = state.get("mappings") or state.get("mapping")  # a datamodule's spelling
    return {key: mappings[key] for key in state["field_keys"]} if mappings else {}


def _field(
    model: Checkpoint, name: str, cells: Cells, zeros: np.ndarray
) -> np.ndarray | OtherModality:
    def column(key: str) -> pd.Series:
        return _needed(cells.column, model.column(name, key))

    state, (attribute, key) = model.state(name), model.location(name)
    if "categorical_mapping" in state or "field_keys" in state:
        known = categories_by_key(model, name)
        codes = [_codes(model.place, key, column(key), known[key]) for key in known]
        return np.column_stack(codes) if codes else zeros
    if attribute == "obs" or "columns" in state:
        keys, signed = state.get("columns", [key]), name != "size_factor"
        return np.column_stack([_numbers(model.place, key, column(key), signed) for key in keys])
    return _other_modality(model, name, cells)


def _needed(read: Callable[[str], Any], name: str) -> Any:
    try:
        return read(name)
    except InputError as error:
        problem = f"the model needs {name}: {error.problem}"
        advice = f"Give the data that the model was set up with. {error.advice}"
        raise InputError(error.place, problem, advice) from error


def _positions(names: np.ndarray, own_cells: pd.Index | None) -> np.ndarray:
    """For a module with parameters per cell. Other cells get a position past the end."""
    own = pd.Series(range(len(own_cells)), own_cells) if own_cells is not None else pd.Series()
    positions = own[~own.index.duplicated(keep=False)].reindex(names, fill_value=len(own))
    return positions.to_numpy(np.int64, copy=True)[:, None]


def _quoted(names: Iterable[Any]) -> str:
    return listing((repr(str(name)) for name in names), 8)


def _codes(place: str, key: str, values: pd.Series, known: Any) -> np.ndarray:
    positions, seen = pd.factorize(np.asarray(values, dtype=object), use_na_sentinel=False)
    # A file may hold as text the categories that were numbers in training, or the reverse.
    code = {form: at for at, name in enumerate(known) for form in (str(name), name)}
    codes = np.array([code.get(name, code.get(str(name), -1)) for name in seen], dtype=np.int64)
    if (codes < 0).any():
        problem = f"{key} holds {_quoted(seen[codes < 0])}, but the model knows {_quoted(known)}"
        advice = "Leave those cells out, or extend the model to them with load_query_data."
        raise InputError(place, problem, advice)
    return codes[positions]


def _numbers(place: str, key: str, values: Any, signed: bool) -> np.ndarray:
    try:
        numbers = np.asarray(values, dtype=np.float32)
    except (TypeError, ValueError):
        numbers = np.array(np.nan, dtype=np.float32)
    if not np.isfinite(numbers).all() or (not signed and (numbers < 0).any()):
        faults = "text or missing values" if signed else "text, missing or negative values"
        problem = f"the model needs numbers in {key}, which holds {faults}"
        raise InputError(place, problem, "Restore the values that it was trained with.")
    return numbers


def _other_modality(model: Checkpoint, name: str, cells: Cells) -> OtherModality:
    """Its columns are matched by name where both sides have names, and else by position."""
    path, wanted = model.element(name), list(model.state(name)["column_names"])
    matrix, names = _needed(cells.matrix, path)
    advice = f"Give the {name} that it was trained with."
    columns = None
    if names is not None and pd.Index(names).is_unique and all(isinstance(x, str) for x in wanted):
        columns = pd.Index(names, dtype=object).get_indexer(wanted)
        if columns.min() < 0:
            problem = f"the model has {wanted[columns.argmin()]} among its {name}; {path} has not"
            raise InputError(model.place, problem, advice)
    elif matrix.shape[1] != len(wanted):
        problem = f"the model has {len(wanted):,} {name}, but {path} has {matrix.shape[1]:,}"
        raise InputError(model.place, problem, advice)
    return OtherModality(model.place, path, matrix, columns)
