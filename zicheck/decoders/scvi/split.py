"""Which of the checked cells a model was not trained on.

scvi-tools records its split as positions, which hold only for the same cells in the same order.
"""

import numpy as np
import pandas as pd

from zicheck.decoders.scvi.checkpoint import Checkpoint
from zicheck.decoders.scvi.covariates import Annotation
from zicheck.errors import InputError


def held_out_cells(
    model: Checkpoint, names: pd.Index | None, cells: pd.Index, annotation: Annotation
) -> tuple[np.ndarray | None, str]:
    """The mask, or None, and a note. `names` are those of the model's own cells, if known."""
    total = len(model.trained) + len(model.untrained)
    mask = np.isin(np.arange(total), model.untrained)
    if not mask.any():
        return _unused("it has none")
    if not np.array_equal(np.flatnonzero(~mask), np.sort(model.trained)):
        return _unused("its split does not cover each of its cells once")
    # Only from_scvi_model hands SCANVI this argument unasked; a file keeps no other trace of it.
    if model.kind == "SCANVI" and "latent_distribution" in model.arguments:
        return _unused("it started from an SCVI model, which was trained on most of them")

    if names is not None and not (_are_row_numbers(names) and _are_row_numbers(cells)):
        if len(names) != total or not (names.is_unique or names.equals(cells)):
            return _unused("they cannot be told by name in the data that it holds")
        if not names.equals(cells):
            positions = names.get_indexer(cells)
            if (positions < 0).any():
                return _unused(f"{(positions < 0).sum():,} of these cells are not among its own")
            mask = mask[positions]
        return mask, f"Held out: {mask.sum():,} validation and test cells of the model."

    if len(cells) != total:
        return _unused(f"they are positions among {total:,} cells, and these are {len(cells):,}")
    if _contradicted(mask, annotation):
        return _unused("their positions disagree with the annotation held_out")
    return mask, (
        f"Held out: {mask.sum():,} validation and test cells of the model, by position. "
        "If the cells were reordered since training, give --held-out."
    )


def _are_row_numbers(names: pd.Index) -> bool:
    return names.equals(pd.RangeIndex(len(names)).astype(str))


def _unused(reason: str) -> tuple[None, str]:
    return None, f"The model's validation cells are not used: {reason}. --held-out can name them."


def _contradicted(mask: np.ndarray, annotation: Annotation) -> bool:
    try:
        marked = annotation("held_out")
    except InputError:
        return False
    return pd.api.types.is_bool_dtype(marked) and not np.array_equal(marked.fillna(False), mask)
