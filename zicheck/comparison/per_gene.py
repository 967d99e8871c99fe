"""`compare`: count families side by side, for each gene."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from zicheck.checks.diagnosis import impossible_counts
from zicheck.columns import FAMILIES
from zicheck.comparison.family_tables import (
    Genes,
    Model,
    Tables,
    concatenated,
    fit_cells,
    fit_pooled,
)
from zicheck.errors import UsageError
from zicheck.families.design import Design
from zicheck.families.pooled import LEAST_POOLED_CELLS
from zicheck.findings import Finding
from zicheck.options import Options
from zicheck.passes.gather import BATCH_ENTRIES, Exposure, batch_bytes, batches, gather
from zicheck.passes.groups import read_covariates
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run

_POOLED_ENTRIES, _BYTES_TO_POOL = 2**21, 40  # entries pooled at once, and bytes for each
_UNEQUAL = 0.25  # a coefficient of variation; it adds its square to a moment estimate of alpha


def offset_kind(run: Run) -> str:
    """By default the means that `check` would use, where there are enough genes to fit them."""
    offset = run.options.offset
    if run.dataset.offset is not None:
        return offset if isinstance(offset, str) else "array"
    if offset is not None:
        return offset
    if run.options.method == "moments":
        return "none"
    return "decoder" if run.dataset.decoder or run.has_library else "none"


def needs_decoder(run: Run) -> bool:
    """Whether a decoder is to be checked for mistakes or, if there is none, the built-in fitted."""
    is_given = run.dataset.decoder is not None or run.options.model == "builtin"
    return is_given or offset_kind(run) == "decoder"


def refuse_moments_with_predictors(options: Options) -> None:
    offset = options.offset is not None and not (
        isinstance(options.offset, str) and options.offset == "none"
    )
    if options.method == "moments" and (offset or options.covariates):
        problem = "moments take all cells as alike, so they have no offset and no covariates"
        raise UsageError("--method moments", problem, "Use --method ml, or drop those options.")


def compare(run: Run, margins: Margins) -> tuple[dict[str, Any], Tables, list[Finding]]:
    options, kind, library = run.options, offset_kind(run), margins.library
    tables = _fit_families(run, kind, margins)
    families, frequencies = tables["families"], tables["frequencies"]
    fitted = frequencies["observed"][frequencies["count"] > 0].sum()
    findings = list(impossible_counts(int(margins.nonzeros[run.genes].sum() - fitted)))
    summary = {
        "method": options.method,
        "offset": kind,
        "covariates": list(options.covariates),
        **{
            f"best_by_{score}": _winners(families[score], len(run.genes))
            for score in ("aic", "bic")
        },
        "statuses": pd.Series(families["status"]).value_counts().to_dict(),
    }
    variation = library.std() / max(library.mean(), 1e-100)
    if options.method == "moments" and run.has_library and variation > _UNEQUAL:
        message = (
            f"Library sizes vary by {variation:.0%} of their mean, which moments read as "
            "dispersion or extra zeros. Use --method ml, which takes them as an offset."
        )
        findings.append(Finding("unequal_exposure", message))
    return {"compare": summary}, tables, findings


def _fit_families(run: Run, kind: str, margins: Margins) -> Tables:
    per_cell, per_entry = _exposures(run, kind, margins.library)
    twins = np.arange(len(run.genes))
    # Genes without counts are fitted once if they share their offsets: the built-in means are 0.
    if per_entry is None or (kind == "decoder" and run.decoder.info.source == "builtin"):
        empty = margins.totals[run.genes] == 0
        twins[empty] = empty.argmax()
    cells, numbers = np.arange(run.cells), np.unique(twins)
    covariates = read_covariates(run.dataset, tuple(run.options.covariates))
    run.require_memory(
        batch_bytes(run.cells) + 32 * run.cells * covariates.size,
        f"fitting a gene on {run.cells:,} cells",
        "use fewer cells or --covariates",
    )
    model: Model = Design(covariates.columns(cells)) if covariates.size else None
    model = "moments" if run.options.method == "moments" else model
    pooled, entries = not covariates.size and run.cells >= LEAST_POOLED_CELLS, BATCH_ENTRIES
    if pooled:
        room = min(_POOLED_ENTRIES, run.options.memory // 16 // _BYTES_TO_POOL)
        entries = max(min(room, run.cells * len(numbers) // 4), entries)
    gathered = gather(run, run.genes[numbers], [cells], per_entry)

    def read(some: np.ndarray) -> Genes:
        exposure = per_cell if per_entry is None else gathered.exposure(run.genes[some])
        return Genes(some, gathered.counts(run.genes[some]), exposure, kind == "decoder")

    fits = run.executor.map(
        fit_pooled if pooled else fit_cells,
        model,
        map(read, batches(numbers, run.cells, entries)),
        stage="Fitting families",
        work=len(numbers),
        task_bytes=batch_bytes(run.cells) + pooled * max(entries, run.cells) * _BYTES_TO_POOL,
    )
    return concatenated(chain.from_iterable(fits), run.dataset.genes[run.genes], twins)


def _exposures(run: Run, kind: str, library: np.ndarray) -> tuple[np.ndarray, Exposure]:
    given, ones = run.dataset.offset, np.ones(run.cells)
    if isinstance(given, np.ndarray):
        return given.astype(float), None
    if given is not None:
        return ones, given
    return (
        library.astype(float) if kind == "library" else ones,
        "decoder" if kind == "decoder" else None,
    )


def _winners(scores: np.ndarray, genes: int) -> dict[str, int]:
    scores = scores.reshape(genes, -1)
    best = np.nanargmin(scores[~np.isnan(scores).all(axis=1)], axis=1)
    return dict(zip(FAMILIES, np.bincount(best, minlength=scores.shape[1]).tolist(), strict=False))
