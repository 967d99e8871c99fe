"""Finished runs on the same cells: which predicts the counts best, and why.

Two trainings of one model differ in their means, often by more than a likelihood gains. So a
difference is split in two. The part from the means is what remains when an NB is refitted on each
run's means; the rest is from the likelihood.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zicheck.errors import InputError, listing
from zicheck.result import ResultData

_SHOWN = ("sample", "decoder", "zeros", "held_out", "verdict", "gene_verdicts")
_STANDARD_ERRORS = 2
_ROUNDING = 1e-4  # in log-likelihood per cell
_MIN_HELD_OUT = 20  # with fewer cells, the standard error itself is too uncertain
_IN_SAMPLE = (
    "A better in-sample fit alone shows nothing: "
    "a model with more parameters is expected to fit its training cells better."
)


@dataclass(frozen=True)
class _Run:
    name: str
    summary: dict[str, Any]
    loglik: np.ndarray  # per cell; not finite where the model calls a count impossible
    held_out: np.ndarray  # a cell of unknown status is in neither mask
    trained_on: np.ndarray

    @classmethod
    def of(cls, name: str, result: ResultData) -> "_Run":
        if "loglik" not in result.tables.get("cells", ()):
            problem = f"a result of `{result.summary['command']}` has no log-likelihood per cell"
            raise InputError(name, problem, "Run `zicheck check` with --out on its data.")
        cells = result.tables["cells"]
        marks = cells.get("held_out", pd.Series(pd.NA, index=cells.index)).astype("boolean")
        masks = (each.to_numpy(bool, na_value=False) for each in (marks, ~marks))
        return cls(name, result.summary, cells["loglik"].to_numpy(float, na_value=np.nan), *masks)

    @property
    def refits(self) -> dict[str, float] | None:
        """Each family's log-likelihood per cell, with scale and shape refitted on these means."""
        return self.summary.get("likelihood", {}).get("refit_loglik_per_cell")


def versus(results: Sequence[ResultData], names: Sequence[str]) -> dict[str, Any]:
    """`names` tell the runs apart. Only two runs have `loglik`, `better` and `split`."""
    runs = [_Run.of(name, result) for name, result in zip(names, results, strict=True)]
    for name, result in zip(names[1:], results[1:], strict=True):
        _require_same_data(results[0], result, f"{names[0]} and {name}")
    held_out = np.all([run.held_out for run in runs], axis=0)
    on_held_out = held_out.sum() >= _MIN_HELD_OUT
    ranking = _ranking(runs, held_out if on_held_out else np.ones_like(held_out))
    ranked = [runs[row["run"] - 1] for row in ranking]
    comparison = {
        "runs": [{key: run.summary[key] for key in _SHOWN if key in run.summary} for run in runs],
        "names": list(names),
        **_recommendation(ranked),
        "ranked_on": "held_out" if on_held_out else "all",
        "ranking": ranking,
    }
    pair = runs if len(runs) == 2 else ranked[:2]
    better, reason = _better(pair[0], pair[1], held_out)
    if len({run.summary["decoder"]["latent"] for run in runs}) > 1:
        better, reason = None, "The runs treat latent states differently; give all one --latent."
    if len(runs) == 2:
        comparison |= {"loglik": _by_part(*runs), "better": better, "split": _split(*runs)}
    comparison["best"] = ranked[0].name if better else None
    return comparison | {"caution": " ".join([reason, _IN_SAMPLE, *_left_out(runs, held_out)])}


def _require_same_data(first: ResultData, second: ResultData, place: str) -> None:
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
    advice = "Check the models on the same cells and genes of one file, then compare those runs."
    raise InputError(place, f"the runs are on different data: {cause}", advice)


def _recommendation(ranked: Sequence[_Run]) -> dict[str, Any]:
    """From the families' gains on one run's means, so that no family gains by better means.

    That run is the best one, since what poor means leave unexplained looks like dispersion.
    """
    best = next((run for run in ranked if run.refits), None)
    if best is None:
        return {"recommended": None, "likelihood": None}
    likelihood = {"means_of": best.name} | best.summary["likelihood"]
    return {"recommended": likelihood["recommended"], "likelihood": likelihood}


def _ranking(runs: Sequence[_Run], cells: np.ndarray) -> list[dict[str, Any]]:
    """Best first, each with its difference from the best. Impossible counts rank a run last."""
    usable = cells & np.all([np.isfinite(run.loglik) for run in runs], axis=0)

    def badness(position: int) -> tuple[int, float]:
        loglik = runs[position].loglik
        return int((~np.isfinite(loglik[cells])).sum()), -loglik[usable].sum()

    order, rows = sorted(range(len(runs)), key=badness), []
    for rank, position in enumerate(order, 1):
        run, best = runs[position], runs[order[0]]
        rows.append(
            {
                "rank": rank,
                "run": position + 1,
                "name": run.name,
                "family": run.summary["decoder"]["family"],
                "loglik_per_cell": float(run.loglik[usable].mean()) if usable.any() else None,
                **_paired(best, run, usable),
                **(_split(best, run) or dict.fromkeys(("from_means", "from_likelihood"))),
                "recommended": run.summary.get("likelihood", {}).get("recommended"),
                "decoder_fit": run.summary.get("decoder_fit"),
                "verdict": run.summary.get("verdict"),
                "d0": run.summary["zeros"]["d0"],
            }
        )
    return rows


def _paired(first: _Run, second: _Run, cells: np.ndarray) -> dict[str, Any]:
    """Second minus first, over those of the cells that both runs find possible."""
    cells = cells & np.isfinite(first.loglik) & np.isfinite(second.loglik)
    differences, size = second.loglik[cells] - first.loglik[cells], int(cells.sum())
    return {
        "cells": size,
        "difference": float(differences.mean()) if size else None,
        "standard_error": float(differences.std(ddof=1) / np.sqrt(size)) if size > 1 else None,
    }


def _by_part(first: _Run, second: _Run) -> dict[str, Any]:
    parts = {
        "held_out": first.held_out & second.held_out,
        "training": first.trained_on & second.trained_on,
        "all": np.ones_like(first.held_out),
    }
    return {name: _paired(first, second, cells) for name, cells in parts.items() if cells.any()}


def _split(first: _Run, second: _Run) -> dict[str, float] | None:
    """The two parts of the difference over all cells, second minus first."""
    if not (first.refits and second.refits and np.isfinite([first.loglik, second.loglik]).all()):
        return None
    from_means = second.refits["nb"] - first.refits["nb"]
    difference = float((second.loglik - first.loglik).mean())
    return {"from_means": from_means, "from_likelihood": difference - from_means}


def _better(first: _Run, second: _Run, held_out: np.ndarray) -> tuple[str | None, str]:
    """Which of the two predicts the held-out cells better, if either is shown to, and why."""
    if not held_out.any():
        return None, "No cell is held out in every run: train the models on the same split."
    if not np.isfinite([first.loglik[held_out], second.loglik[held_out]]).all():
        return None, "Some held-out counts are impossible under a model: repair that first."
    if held_out.sum() < _MIN_HELD_OUT:
        return None, f"Fewer than {_MIN_HELD_OUT} cells are held out in every run: hold out more."
    paired = _paired(first, second, held_out)
    if 0 < abs(paired["difference"]) <= _ROUNDING:
        return None, "On held-out cells the lead is no more than rounding."
    if abs(paired["difference"]) <= _STANDARD_ERRORS * paired["standard_error"]:
        return None, "On held-out cells the lead is within two standard errors."
    return "second" if paired["difference"] > 0 else "first", (
        "On held-out cells the lead exceeds two standard errors. "
        "That error is over cells: training again with another seed can move the result further."
    )


def _left_out(runs: Sequence[_Run], held_out: np.ndarray) -> list[str]:
    """Sentences on what the comparison could not use."""
    sentences = []
    if impossible := np.any([~np.isfinite(run.loglik) for run in runs], axis=0).sum():
        sentences.append(
            f"Cells left out, as a model calls their counts impossible: {impossible:,}."
        )
    disputed = np.any([run.held_out for run in runs], axis=0) & ~held_out
    if held_out.any() and disputed.any():
        sentences.append(
            f"Cells held out in only some runs, and so not counted as such: {disputed.sum():,}."
        )
    if lacking := [run.name for run in runs if not run.refits]:
        sentences.append(
            f"Means and likelihood cannot be told apart for {listing(lacking, 4)}: that needs "
            "a result of `zicheck check`, version 0.2 or later."
        )
    return sentences
