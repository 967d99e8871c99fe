"""Two finished runs on the same cells: their zero checks, and which predicts the counts better."""

from typing import Any

import numpy as np
import pandas as pd

from zicheck.errors import InputError
from zicheck.result import Result

_SHOWN = ("sample", "decoder", "zeros", "held_out", "verdict", "gene_verdicts")
_STANDARD_ERRORS = 2
_ROUNDING = 1e-4  # in log-likelihood per cell
_MIN_HELD_OUT = 20  # below this, two standard errors are too weak a bar
_IN_SAMPLE = (
    "A better in-sample fit alone shows nothing: "
    "a model with more parameters is expected to fit its training cells better."
)


def versus(first: Result, second: Result) -> dict[str, Any]:
    """`loglik` holds paired differences per cell, second minus first, held-out cells first."""
    one, other = _cells(first, "first"), _cells(second, "second")
    _require_same_data(first, second)
    with np.errstate(invalid="ignore"):
        differences = other["loglik"].to_numpy(float) - one["loglik"].to_numpy(float)
    is_finite = np.isfinite(differences)
    (held_one, trained_one), (held_other, trained_other) = _split(one), _split(other)
    held_out = held_one & held_other
    parts = {"held_out": held_out, "training": trained_one & trained_other}
    loglik = {
        name: _paired(differences[cells & is_finite])
        for name, cells in parts.items()
        if cells.any()
    } | {"all": _paired(differences[is_finite])}

    better, reason = _better(loglik.get("held_out"), not is_finite[held_out].all())
    cautions = [reason, _IN_SAMPLE]
    if left_out := int((~is_finite).sum()):
        cautions.append(
            f"Cells left out, as a decoder calls their counts impossible: {left_out:,}."
        )
    if held_out.any() and (disputed := int((held_one != held_other).sum())):
        cautions.append(f"Cells held out in one run only count under all cells: {disputed:,}.")
    summaries = first.summary, second.summary
    if len({summary["decoder"]["latent"] for summary in summaries}) > 1:
        better = None
        cautions[0] = "The runs treat latent states differently; give both the same --latent."
    return {
        "runs": [{key: summary[key] for key in _SHOWN if key in summary} for summary in summaries],
        "loglik": loglik,
        "better": better,
        "caution": " ".join(cautions),
    }


def _cells(run: Result, which: str) -> pd.DataFrame:
    if "loglik" not in run.tables.get("cells", ()):
        problem = f"a result of `{run.summary['command']}` has no log-likelihood per cell"
        raise InputError(f"the {which} run", problem, "Run `zicheck check` with --out on it.")
    return run.tables["cells"]


def _require_same_data(first: Result, second: Result) -> None:
    one, other = first.summary["input"], second.summary["input"]
    sizes = [
        f"{data['cells']:,} cells × {data['genes']:,} genes with {data['total_counts']:,} counts"
        for data in (one, other)
    ]
    if sizes[0] != sizes[1]:
        cause = f"{sizes[0]}, against {sizes[1]}"
    elif not np.array_equal(first.tables["cells"]["cell"], second.tables["cells"]["cell"]):
        cause = "their cells differ in name or order"
    elif one["fingerprint"] != other["fingerprint"]:
        cause = "their counts, or their genes' names or order, differ"
    else:
        return
    raise InputError(
        f"{first.summary['sample']} and {second.summary['sample']}",
        f"the runs are on different data: {cause}",
        "Check both models on the same cells and genes of one file, then compare those runs.",
    )


def _split(cells: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The cells known to be held out, and those known to be trained on."""
    marks = cells.get("held_out", pd.Series(pd.NA, index=cells.index)).astype("boolean")
    return marks.to_numpy(bool, na_value=False), (~marks).to_numpy(bool, na_value=False)


def _paired(differences: np.ndarray) -> dict[str, Any]:
    cells = len(differences)
    return {
        "cells": cells,
        "difference": float(differences.mean()) if cells else None,
        "standard_error": float(differences.std(ddof=1) / np.sqrt(cells)) if cells > 1 else None,
    }


def _better(held_out: dict[str, Any] | None, has_impossible: bool) -> tuple[str | None, str]:
    if held_out is None:
        return None, "No cell is held out in both runs: train both models on the same split."
    if has_impossible:
        return None, "Some held-out counts are impossible under a decoder: repair that first."
    if held_out["cells"] < _MIN_HELD_OUT:
        return None, f"Fewer than {_MIN_HELD_OUT} cells are held out in both runs: hold out more."
    if 0 < abs(held_out["difference"]) <= _ROUNDING:
        return None, "On held-out cells the two runs differ by no more than rounding."
    if abs(held_out["difference"]) <= _STANDARD_ERRORS * held_out["standard_error"]:
        return None, "On held-out cells the difference is within two standard errors."
    return "second" if held_out["difference"] > 0 else "first", (
        "On held-out cells the difference exceeds two standard errors. "
        "That error is over cells: training again with another seed can move the result further."
    )
