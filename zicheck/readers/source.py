"""The one interface to every format: an `InputFile` holds elements, which lie along axes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from zicheck import limits
from zicheck.errors import InputError, listing
from zicheck.storage.resources import Budget, damaged

Kind = Literal["cells", "genes"]
_BYTES_PER_NAME = 64


@dataclass(eq=False)
class Axis:
    """Elements that share an Axis object are in the same order."""

    size: int
    kind: Kind | None = None  # None where the format does not say
    read_names: Callable[[], Any] | None = None
    title: str = ""  # a table's heading over the names

    @cached_property
    def names(self) -> np.ndarray | None:
        return None if self.read_names is None else as_text(self.read_names())

    @cached_property
    def has_names(self) -> bool:
        """Not just the numbers that pandas, anndata or R put in place of names."""
        if self.names is None:
            return False
        first = self.names[0] if self.size else ""
        if first not in ("0", "1", "V1", "X1"):
            return True
        return any(
            name != f"{first[:-1]}{at}" for at, name in enumerate(self.names, int(first[-1]))
        )

    @classmethod
    def named(cls, names: Any, kind: Kind | None = None, title: str = "") -> "Axis":
        return cls(len(names), kind, lambda: names, title)


@dataclass(frozen=True, eq=False)
class Element:
    """`read` gives a Series for up to one axis, and a Matrix as stored for more."""

    origin: str  # the file, as the user wrote it
    path: str
    axes: tuple[Axis, ...]
    dtype: str  # NumPy's name for a number or boolean; else "text" or "category"
    read: Callable[[], Any]
    layout: str = "dense"
    label: str | None = None  # the name, where that is not the last part of the path

    @property
    def name(self) -> str:
        return self.label or self.path.rpartition("/")[2]

    @property
    def place(self) -> str:
        return f"{self.origin}:{self.path}" if self.path else self.origin

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def numeric(self) -> bool:
        return self.dtype not in ("text", "category")

    @cached_property
    def _matrix(self) -> Any:
        """Cached, because a matrix keeps the chunks that it has decompressed."""
        return self.read()

    def load(self, budget: Budget) -> Any:
        """`read`, once the sizes that the file claims have been checked."""
        for axis in self.axes:
            check_size(self.place, axis, budget)
        values = self._matrix if len(self.axes) > 1 else self.read()
        if len(self.axes) == 1 and len(values) != self.shape[0]:
            raise damaged(self.place, f"{len(values):,} values where {self.shape[0]:,} belong")
        return values


@dataclass(eq=False)
class InputFile:
    place: str
    format: str
    elements: list[Element]
    # Where the format keeps counts: for each assay (genome, modality), paths by preference.
    assays: dict[str, Sequence[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Finds an element that is not listed, such as one deep in `uns`.
    lookup: Callable[[str], Element | None] = lambda path: None
    loose: bool = False  # plain HDF5 or .npz, whose format does not say what its arrays are

    @property
    def matrices(self) -> list[Element]:
        return [each for each in self.elements if len(each.axes) > 1 and each.numeric]

    def get(self, path: str) -> Element | None:
        return next((each for each in self.elements if each.path == path), None)

    def contents(self) -> str:
        """A sentence for error messages."""
        matrices = [f"{each.path} ({describe_shape(each.shape)})" for each in self.matrices]
        others = [each.path for each in self.elements if len(each.axes) < 2]
        held = "; ".join(filter(None, [listing(matrices), listing(others, 16)]))
        return f"{self.place} holds: {held or 'no arrays'}."


def check_size(place: str, axis: Axis, budget: Budget) -> None:
    limit = limits.MAX_GENES if axis.kind == "genes" else limits.MAX_CELLS
    what = f"{axis.size:,} {axis.kind or 'rows or columns'}"
    if not 0 <= axis.size <= limit:
        advice = "Check that the file is sound and the right way round, or split it."
        raise InputError(place, f"claims {what}; the limit is {limit:,}", advice)
    budget.require(place, f"the names of {what}", axis.size * _BYTES_PER_NAME)


def type_name(dtype: Any) -> str:
    if isinstance(dtype, pd.CategoricalDtype):
        return "category"
    return dtype.name.lower().removesuffix("ean") if dtype.kind in "biuf" else "text"


def as_text(values: Any) -> np.ndarray:
    """An object array of str."""
    values = np.asarray(values, dtype=object).ravel()
    if pd.api.types.infer_dtype(values, skipna=False) == "string":
        return values
    text = [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values]
    return np.array(text, dtype=object)


def as_series(values: Any) -> pd.Series:
    """A stored array as a column."""
    values = np.asarray(values).ravel()
    if values.dtype.kind not in "biuf":
        return pd.Series(as_text(values), dtype=object)
    return pd.Series(values.astype(values.dtype.newbyteorder("=")))


def name_key(name: str) -> str:
    """In lower case and with _ for spaces, so that `cell_type` finds `Cell Type`."""
    return name.strip().casefold().replace(" ", "_")


def describe_shape(shape: Iterable[int]) -> str:
    return " × ".join(f"{size:,}" for size in shape) or "one value"
