"""Which of the checked cells a model was not trained on.

scvi-tools records its split as positions, which hold only for the same cells in the same order.
It keeps no names: `load(path, adata=reordered)` applies the old positions to the new order.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from zicheck.decoders.scvi.checkpoint import Checkpoint
from zicheck.decoders.scvi.covariates import Cells
from zicheck.errors import InputError


@dataclass(frozen=True)
class OwnCells:
    """The names of the cells that a model holds, or was saved with."""

    names: pd.Index
    in_training_order: bool  # certain only while the model still has its trainer


def held_out_cells(
    model: Checkpoint, own: OwnCells | None, cells: Cells
) -> tuple[np.ndarray | None, str]:
    """A mask of the checked cells, or None, and a note that says how it was found."""
    total, names = len(model.training_cells) + len(model.held_out_cells), pd.Index(cells.names)
    mask = np.isin(np.arange(total), model.held_out_cells)
    if not mask.any():
        return _unused("it has none")
    if not np.array_equal(np.flatnonzero(~mask), np.sort(model.training_cells)):
        return _unused("its split does not cover each of its cells once")
    if model.setup_method == "setup_datamodule":
        return _unused("they are positions in a datamodule's own, usually shuffled, store")
    if model.started_from_scvi:
        return _unused("it started from an SCVI model, which was trained on most of them")

    if own is not None and not (_are_row_numbers(own.names) and _are_row_numbers(names)):
        if len(own.names) != total or not (own.names.is_unique or own.names.equals(names)):
            return _unused("they cannot be told by name in the data that it holds")
        if not own.names.equals(names):
            positions = own.names.get_indexer(names)
            if (positions < 0).any():
                return _unused(f"{(positions < 0).sum():,} of these cells are not among its own")
            mask = mask[positions]
        if own.in_training_order:
            return mask, f"Held out: {mask.sum():,} validation and test cells of the model."
    elif len(names) != total:
        return _unused(f"they are positions among {total:,} cells, and these are {len(names):,}")

    if _contradicted(mask, cells):
        return _unused("their positions disagree with the annotation held_out")
    return mask, (
        f"Held out: {mask.sum():,} validation and test cells of the model, by position"
        f"{'' if own is None else ' in its own data'}. "
        "If the cells were reordered since training, give --held-out."
    )


def _are_row_numbers(names: pd.Index) -> bool:
    return names.equals(pd.RangeIndex(len(names)).astype(str))


def _unused(reason: str) -> tuple[None, str]:
    return None, f"The model's validation cells are not used: {reason}. --held-out can name them."


def _contradicted(mask: np.ndarray, cells: Cells) -> bool:
    try:
        marked = cells.column("held_out")
    except InputError:
        return False
    return pd.api.types.is_bool_dtype(marked) and not np.array_equal(marked.fillna(False), mask)
