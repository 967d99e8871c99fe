"""A result written into an AnnData, under keys that start with `zicheck_`."""

import json
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from zicheck.columns import TABLES
from zicheck.errors import InputError
from zicheck.result import Result

if TYPE_CHECKING:
    from anndata import AnnData

_AXES = {"genes": "var", "cells": "obs"}
_IN_UNS = ("groups", "families", "frequencies", "within")


def annotate(result: Result, adata: "AnnData") -> None:
    """Replaces what an earlier result wrote. Where names cannot be matched, nothing changes."""
    if adata.isbacked and adata.is_view:
        advice = "Annotate the whole AnnData, or the view's to_memory()."
        raise InputError("AnnData", "a view of a backed file cannot be written to", advice)
    frames = {}
    for name, axis in _AXES.items():
        frame = getattr(adata, axis)
        frame = frame.drop(columns=[f"zicheck_{key}" for key in TABLES[name]], errors="ignore")
        if name in result.tables:
            table = result.tables[name].reset_index(drop=True)
            rows = _matching_rows(pd.Index(table.iloc[:, 0]), frame.index.astype(str), axis)
            for key, column in _storable(table.iloc[:, 1:]).reindex(rows).items():
                frame[f"zicheck_{key}"] = column.array
        frames[axis] = frame
    adata.var, adata.obs = frames["var"], frames["obs"]
    # As JSON text, since `uns` cannot store the list of findings or a name with a slash.
    adata.uns["zicheck_summary"] = json.dumps(result.summary)
    for name in _IN_UNS:
        adata.uns.pop(f"zicheck_{name}", None)
        if name in result.tables:
            adata.uns[f"zicheck_{name}"] = _storable(result.tables[name])


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """Text as categories, the one form in which anndata writes missing text."""
    return table.astype({key: "category" for key in table if table[key].dtype.kind == "O"})


def _matching_rows(ours: pd.Index, theirs: pd.Index, axis: str) -> np.ndarray:
    """For each of their names our row, or -1. Repeated names are matched in their order."""
    place = f"AnnData.{axis}_names"
    shared_ours, shared_theirs = ours.isin(theirs), theirs.isin(ours)
    if not shared_ours.any():
        advice = "Give the AnnData that was checked, or a subset of it."
        raise InputError(place, "none of them is in the result", advice)
    rows = np.full(len(theirs), -1)
    left, right = ours[shared_ours], theirs[shared_theirs]
    if left.tolist() == right.tolist():
        rows[shared_theirs] = np.flatnonzero(shared_ours)
    elif left.is_unique and right.is_unique:
        rows[shared_theirs] = np.flatnonzero(shared_ours)[left.get_indexer(right)]
    else:
        repeated = [*left[left.duplicated()], *right[right.duplicated()]][0]
        problem = f"{repeated!r} is repeated, so it cannot be matched to one row of the result"
        raise InputError(place, problem, f"Call {axis}_names_make_unique() and check again.")
    return rows
