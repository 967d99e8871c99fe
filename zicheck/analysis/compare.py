"""`compare`: count families side by side, for each gene."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from zicheck.analysis.diagnosis import impossible_counts
from zicheck.analysis.gather import Exposure, batch_bytes, batches, gather
from zicheck.analysis.groups import read_covariates
from zicheck.analysis.job import Job
from zicheck.columns import FAMILIES
from zicheck.errors import InputError, UsageError
from zicheck.execution import advance
from zicheck.findings import Finding
from zicheck.fitting.design import Design
from zicheck.fitting.families import FamilyFit, by_likelihood, by_moments
from zicheck.fitting.predictions import Prediction, count_classes
from zicheck.fitting.regression import Regression
from zicheck.fitting.rows import Rows
from zicheck.maths.likelihood import COUNTS, ZEROS
from zicheck.options import Options

Tables = dict[str, dict[str, np.ndarray]]

_TOLERANCE = 1e-7
_UNEQUAL = 0.25  # a coefficient of variation; it adds its square to a moment estimate of alpha


def offset_kind(job: Job) -> str:
    offset = job.options.offset
    if job.dataset.offset is not None:
        return offset if isinstance(offset, str) else "array"
    if offset is not None:
        return offset
    if job.options.method == "moments":
        return "none"
    return "decoder" if job.dataset.decoder else "library" if job.has_library else "none"


def refuse_moments_with_predictors(options: Options) -> None:
    offset = options.offset is not None and not (
        isinstance(options.offset, str) and options.offset == "none"
    )
    if options.method == "moments" and (offset or options.covariates):
        problem = "moments take all cells as alike, so they have no offset and no covariates"
        raise UsageError("--method moments", problem, "Use --method ml, or drop those options.")


def compare(job: Job) -> tuple[dict[str, Any], Tables, list[Finding]]:
    options, kind, library = job.options, offset_kind(job), job.margins.library
    per_cell, per_entry = _exposures(job, kind)
    cells = np.arange(job.cells)
    covariates = read_covariates(job.dataset, tuple(options.covariates))
    job.require_memory(
        batch_bytes(job.cells) + 32 * job.cells * covariates.size,
        f"fitting a gene on {job.cells:,} cells",
        "Use fewer cells or --covariates",
    )
    model: Any = "moments" if options.method == "moments" else Design(covariates.columns(cells))
    gathered = gather(job, job.genes, [cells], per_entry)
    items = (
        (gathered.counts(some), per_cell if per_entry is None else gathered.exposure(some))
        for some in batches(job.genes, job.cells)
    )
    fits = job.executor.map(
        *(compare_batch, model, items),
        stage="Fitting families",
        work=len(job.genes),
        task_bytes=batch_bytes(job.cells),
    )
    tables = concatenated(fits, job.dataset.genes[job.genes])

    families, frequencies = tables["families"], tables["frequencies"]
    fitted = frequencies["observed"][frequencies["count"] > 0].sum()
    findings = list(impossible_counts(int(job.margins.nonzeros[job.genes].sum() - fitted)))
    summary = {
        "method": options.method,
        "offset": kind,
        "covariates": list(options.covariates),
        **{
            f"best_by_{score}": _winners(families[score], len(job.genes))
            for score in ("aic", "bic")
        },
        "statuses": pd.Series(families["status"]).value_counts().to_dict(),
    }
    variation = library.std() / max(library.mean(), 1e-100)
    if options.method == "moments" and job.has_library and variation > _UNEQUAL:
        message = (
            f"Library sizes vary by {variation:.0%} of their mean, which moments read as "
            "dispersion or extra zeros. Use --method ml, which takes them as an offset."
        )
        findings.append(Finding("unequal_exposure", message))
    return {"compare": summary}, tables, findings


def _exposures(job: Job, kind: str) -> tuple[np.ndarray, Exposure]:
    given, ones = job.dataset.offset, np.ones(job.cells)
    if isinstance(given, np.ndarray):
        return given, None
    if given is not None:
        return ones, given
    if kind == "decoder" and job.dataset.decoder is None:
        advice = "Give --mean or --model (`--model builtin` fits one), or --offset library."
        raise InputError(job.dataset.place, "--offset decoder needs a decoder's means", advice)
    return (
        job.margins.library if kind == "library" else ones,
        "decoder" if kind == "decoder" else None,
    )


def _winners(scores: np.ndarray, genes: int) -> dict[str, int]:
    scores = scores.reshape(genes, -1)
    best = np.nanargmin(scores[~np.isnan(scores).all(axis=1)], axis=1)
    return dict(zip(FAMILIES, np.bincount(best, minlength=scores.shape[1]).tolist(), strict=False))


def compare_batch(
    model: Design | Literal["moments"] | None, batch: tuple[np.ndarray, np.ndarray]
) -> Tables:
    """Rows in gene order; `gene` numbers the genes of the batch."""
    rows = Rows.of_cells(*batch)
    # Where the offset is 0, every family is certain of a zero: it counts, but tells nothing.
    certain = ((batch[0] == 0) & (batch[1] == 0)).sum(axis=1)
    counts, cells = rows.data[:, COUNTS], np.maximum(rows.weights.sum(axis=1) + certain, 1)
    mean = counts.sum(axis=1) / cells
    squares = np.vecdot(rows.weights, (counts - mean[:, None]) ** 2) + certain * mean**2
    observed = {
        "gene": np.arange(len(rows)),
        "method": np.full(len(rows), "moments" if model == "moments" else "ml", dtype=object),
        "observed_mean": mean,
        "observed_variance": squares / cells,
        "observed_zeros": rows.total(ZEROS) + certain,
    }
    if isinstance(model, str):
        regression = Regression(rows)
        fits = by_moments(regression, mean, observed["observed_variance"])
    else:
        design = model or Design(np.empty((counts.shape[1], 0)))
        regression = Regression(rows, design, tolerance=_TOLERANCE)
        fits = by_likelihood(regression)

    largest, constant = counts.max(axis=1, initial=0), rows.constant()
    frequencies, families = _observed_frequencies(rows, largest, observed["observed_zeros"]), []
    for fit in fits:
        prediction = Prediction(regression, fit, certain)
        families.append(observed | _describe(fit, prediction, rows, constant))
        expected = np.concatenate([np.empty(0), *prediction.frequencies(largest)])
        valid = np.broadcast_to(fit.valid, len(rows))[frequencies["gene"]]
        frequencies[fit.family] = np.where(valid, expected, np.nan)
    advance(len(rows))
    interleaved = {
        name: np.column_stack([family[name] for family in families]).ravel() for name in families[0]
    }
    return {"families": interleaved, "frequencies": frequencies}


def _describe(
    fit: FamilyFit, prediction: Prediction, rows: Rows, constant: np.ndarray
) -> dict[str, np.ndarray]:
    status, unknown = fit.status(rows), np.full(len(rows), np.nan)
    loglik = fit.counts.loglik + constant + (fit.hurdle.loglik if fit.hurdle else 0)
    alpha = fit.counts.alpha if fit.dispersed else unknown
    parameters = {
        "theta": 1 / np.where(alpha > 0, alpha, np.nan),
        "alpha": alpha,
        "pi": fit.counts.pi if fit.inflated else unknown,
        "aic": 2 * fit.n_params - 2 * loglik,
        "bic": np.log(np.maximum(rows.weights.sum(axis=1), 1)) * fit.n_params - 2 * loglik,
    }
    predicted = {
        "mean": prediction.mean,
        "component_mean": prediction.component_mean,
        "variance": prediction.variance,
        "loglik": loglik,
    }
    zeros = {
        "zero_fraction": prediction.zeros / prediction.cells,
        "expected_zeros": prediction.zeros,
    }
    empty = status == "all_zero"
    values = {name: np.where(empty, np.nan, value) for name, value in parameters.items()}
    values |= {name: np.where(empty, 0, value) for name, value in predicted.items()}
    values |= {name: np.where(empty, value.round(), value) for name, value in zeros.items()}
    return {
        "family": np.full(len(rows), fit.family, dtype=object),
        **{name: np.where(fit.valid, value, np.nan) for name, value in values.items()},
        "n_params": fit.n_params,
        "status": status,
    }


def _observed_frequencies(
    rows: Rows, largest: np.ndarray, all_zeros: np.ndarray
) -> dict[str, np.ndarray]:
    firsts = [count_classes(int(value)) for value in largest]
    observed = []
    for first, (values, numbers), zeros in zip(firsts, rows.histogram, all_zeros, strict=True):
        observed.append(
            np.bincount(np.searchsorted(first, values, side="right") - 1, numbers, len(first))
        )
        observed[-1][0] = zeros
    count = np.concatenate([np.empty(0, int), *firsts])
    following = np.append(count[1:], 0)[: len(count)]
    return {
        "gene": np.repeat(np.arange(len(rows)), [len(first) for first in firsts]),
        "count": count,
        "count_to": np.where(following > 0, following - 1, np.nan),
        "observed": np.concatenate([np.empty(0), *observed]),
    }


def concatenated(parts: Iterable[Tables], names: np.ndarray) -> Tables:
    """The batches' tables as one, with the genes' names."""
    kept, done = [], 0
    for part in parts:
        for table in part.values():
            table["gene"] = names[done + table["gene"]]
        done += len(part["families"]["gene"]) // max(len(set(part["families"]["family"])), 1)
        kept.append(part)
    return {
        name: {column: np.concatenate([part[name][column] for part in kept]) for column in table}
        for name, table in kept[0].items()
    }
