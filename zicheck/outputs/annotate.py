"""A result written into an AnnData, under keys that start with `zicheck_`."""

import json
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array, csr_matrix

from zicheck.columns import TABLES
from zicheck.errors import InputError
from zicheck.location.extra_zeros import LAYER
from zicheck.matching import match_names
from zicheck.result import ResultData

if TYPE_CHECKING:
    from anndata import AnnData

_PREFIX = "zicheck_"
_AXES = {"genes": "var", "cells": "obs"}
_IN_UNS = ("groups", "families", "frequencies", "within")


def annotate(result: ResultData, adata: "AnnData") -> None:
    """Replaces what an earlier result wrote. Where names cannot be matched, nothing changes."""
    if adata.isbacked and adata.is_view:
        advice = "Annotate the whole AnnData, or the view's to_memory()."
        raise InputError("AnnData", "a view of a backed file cannot be written to", advice)
    frames = {}
    for name, axis in _AXES.items():
        frame = getattr(adata, axis)
        frame = frame.drop(columns=[_PREFIX + key for key in TABLES[name]], errors="ignore")
        if name in result.tables:
            table = _storable(result.tables[name].reset_index(drop=True).iloc[:, 1:])
            for key, column in table.reindex(_matching_rows(result, name, adata)).items():
                frame[f"{_PREFIX}{key}"] = column.array
        frames[axis] = frame
    adata.var, adata.obs = frames["var"], frames["obs"]
    adata.layers.pop(LAYER, None)
    # As JSON text, since `uns` cannot store the list of findings or a name with a slash.
    adata.uns[f"{_PREFIX}summary"] = json.dumps(result.summary)
    for name in _IN_UNS:
        adata.uns.pop(_PREFIX + name, None)
        if name in result.tables:
            adata.uns[_PREFIX + name] = _storable(result.tables[name])


def add_layer(result: ResultData, adata: "AnnData", probabilities: csr_array) -> None:
    """From the result's cells × genes. Cells and genes that it lacks are left empty."""
    cells, genes = (
        _selection(_matching_rows(result, name, adata), len(result.tables[name]))
        for name in ("cells", "genes")
    )
    adata.layers[LAYER] = csr_matrix(cells @ probabilities @ genes.T).sorted_indices()


def _selection(rows: np.ndarray, size: int) -> csr_array:
    """The matrix that takes these rows of another, and gives an empty row for -1."""
    found = np.flatnonzero(rows >= 0)
    ones = np.ones(len(found), np.float32)
    return coo_array((ones, (found, rows[found])), (len(rows), size)).tocsr()


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, the one form in which anndata writes missing text."""
    return table.astype({key: "category" for key in table if table[key].dtype.kind == "O"})


def _matching_rows(result: ResultData, table: str, adata: "AnnData") -> np.ndarray:
    """For each of the AnnData's cells or genes, its row in the result's table, or -1."""
    axis = _AXES[table]
    place, names = f"AnnData.{axis}_names", getattr(adata, axis).index.astype(str)
    rows = match_names(names, result.tables[table].iloc[:, 0], place, table)
    if (rows < 0).all():
        advice = "Give the AnnData that was checked, or a subset of it."
        raise InputError(place, "none of them is in the result", advice)
    return rows
