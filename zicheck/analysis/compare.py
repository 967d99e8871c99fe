"""`compare`: count families side by side, for each gene."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from zicheck.analysis.diagnosis import impossible_counts
from zicheck.analysis.family_tables import Genes, Model, Tables, concatenated, fit_cells, fit_pooled
from zicheck.analysis.gather import BATCH_ENTRIES, Exposure, batch_bytes, batches, gather
from zicheck.analysis.groups import read_covariates
from zicheck.analysis.job import Job
from zicheck.columns import FAMILIES
from zicheck.errors import InputError, UsageError
from zicheck.findings import Finding
from zicheck.fitting.design import Design
from zicheck.fitting.pooled import LEAST_POOLED_CELLS
from zicheck.options import Options

_POOLED_ENTRIES, _BYTES_TO_POOL = 2**21, 40  # at once, and for each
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
    tables = _fit_families(job, kind)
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


def _fit_families(job: Job, kind: str) -> Tables:
    per_cell, per_entry = _exposures(job, kind)
    cells, numbers = np.arange(job.cells), np.arange(len(job.genes))
    covariates = read_covariates(job.dataset, tuple(job.options.covariates))
    job.require_memory(
        batch_bytes(job.cells) + 32 * job.cells * covariates.size,
        f"fitting a gene on {job.cells:,} cells",
        "Use fewer cells or --covariates",
    )
    model: Model = Design(covariates.columns(cells)) if covariates.size else None
    model = "moments" if job.options.method == "moments" else model
    pooled, entries = not covariates.size and job.cells >= LEAST_POOLED_CELLS, BATCH_ENTRIES
    if pooled:
        room = min(_POOLED_ENTRIES, job.options.memory // 16 // _BYTES_TO_POOL)
        entries = max(min(room, job.cells * len(numbers) // 4), entries)
    gathered = gather(job, job.genes, [cells], per_entry)

    def read(some: np.ndarray) -> Genes:
        exposure = per_cell if per_entry is None else gathered.exposure(job.genes[some])
        return Genes(some, gathered.counts(job.genes[some]), exposure)

    fits = job.executor.map(
        fit_pooled if pooled else fit_cells,
        model,
        map(read, batches(numbers, job.cells, entries)),
        stage="Fitting families",
        work=len(numbers),
        task_bytes=batch_bytes(job.cells) + pooled * max(entries, job.cells) * _BYTES_TO_POOL,
    )
    return concatenated(chain.from_iterable(fits), job.dataset.genes[job.genes])


def _exposures(job: Job, kind: str) -> tuple[np.ndarray, Exposure]:
    given, ones = job.dataset.offset, np.ones(job.cells)
    if isinstance(given, np.ndarray):
        return given.astype(float), None
    if given is not None:
        return ones, given
    if kind == "decoder" and job.dataset.decoder is None:
        advice = "Give --mean or --model (`--model builtin` fits one), or --offset library."
        raise InputError(job.dataset.place, "--offset decoder needs a decoder's means", advice)
    return (
        job.margins.library.astype(float) if kind == "library" else ones,
        "decoder" if kind == "decoder" else None,
    )


def _winners(scores: np.ndarray, genes: int) -> dict[str, int]:
    scores = scores.reshape(genes, -1)
    best = np.nanargmin(scores[~np.isnan(scores).all(axis=1)], axis=1)
    return dict(zip(FAMILIES, np.bincount(best, minlength=scores.shape[1]).tolist(), strict=False))
