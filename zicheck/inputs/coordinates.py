"""Finds where to draw each cell: its position in the tissue, or else in an embedding."""

import re
from collections.abc import Iterator

import numpy as np

from zicheck.blocks import Coordinates
from zicheck.errors import InputError
from zicheck.inputs.alignment import Alignment, Oriented
from zicheck.inputs.annotations import Annotations
from zicheck.readers.source import Element
from zicheck.storage.matrices import dense

# In order of preference.
_KINDS = ("spatial", "umap", "tsne", "draw_graph", "phate", "mde", "embedding")
# The x or 1 of x_centroid, center_x, CenterX_global_px, X, UMAP_1 and _tSNE1.
_FIRST_AXIS = re.compile(
    r"(?i)(?:^|(?<=[_.])|(?<=center))x(?=$|[_.])|(?:(?<=umap)|(?<=tsne))[_.]?1$"
)
_SECOND_AXIS = str.maketrans("xX1", "yY2")


def find_coordinates(annotations: Annotations, alignment: Alignment) -> Coordinates | None:
    """They only serve a plot, so an element that cannot be read is passed over."""
    candidates = sorted(_candidates(annotations), key=lambda each: _KINDS.index(each[0]))
    for _, elements in candidates:
        try:
            xy = np.column_stack([_values(each, alignment) for each in elements])
        except InputError:
            continue
        if np.isfinite(xy).all(axis=1).any():
            return Coordinates(", ".join(each.path for each in elements), xy)
    return None


def _kind(path: str) -> str | None:
    return next((kind for kind in _KINDS if kind in path.lower().replace("-", "")), None)


def _candidates(annotations: Annotations) -> Iterator[tuple[str, list[Element]]]:
    """Matrices of two or three columns, then pairs of annotations."""
    for each in annotations.matrices():
        if each.shape[1] in (2, 3) and (kind := _kind(each.path)):
            yield kind, [each]
    columns = {each.name: each for each in annotations.columns() if each.numeric}
    # Positions within a field of view overlap, so those on the whole slide come first.
    for name in sorted(columns, key=lambda name: "local" in name.lower()):
        for axis in _FIRST_AXIS.finditer(name):
            partner = name[: axis.start()] + axis[0].translate(_SECOND_AXIS) + name[axis.end() :]
            if partner in columns:
                yield _kind(name) or _unnamed_kind(name), [columns[name], columns[partner]]


def _unnamed_kind(name: str) -> str:
    return "embedding" if name.endswith("_X") else "spatial"  # loom's _X and _Y are a layout


def _values(element: Element, alignment: Alignment) -> np.ndarray:
    if len(element.axes) == 1:
        column = alignment.column(Oriented(element, element.axes[0]), partial=True)
        return column.to_numpy(np.float32, na_value=np.nan)
    matrix = element.load(alignment.budget)
    values = dense(matrix.read(0, element.shape[0]))[:, :2].astype(np.float32)
    rows = alignment.cells.positions(element.place, element.axes[0])
    return values if rows is None else values[rows]
