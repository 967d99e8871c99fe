"""What `check` adds to the zero checks: the verdict, and one for each group of --within."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtr

from zicheck.analysis import refits
from zicheck.analysis.compare import compare_batch, concatenated
from zicheck.analysis.gather import GeneMajor, batch_bytes, batches, gather
from zicheck.analysis.groups import Grouping
from zicheck.analysis.job import Job
from zicheck.analysis.margins import dense_enough
from zicheck.analysis.source import sample
from zicheck.analysis.training import choose_features
from zicheck.analysis.verdict import AsGiven, Assessment, adjusted, refit_table, whole_verdict
from zicheck.analysis.zero_checks import Columns, ZeroChecks
from zicheck.execution import advance
from zicheck.fitting.offset_table import OffsetGrid, OffsetTable

_LEAST_BINNED_CELLS = 256  # with fewer, bins would outnumber the cells
_LEADING_GENES = 6


def offset_grid(job: Job) -> OffsetGrid | None:
    """For the scan: the tested genes, numbered among the chosen ones."""
    tested = np.flatnonzero(job.testable[job.genes])
    if job.cells < _LEAST_BINNED_CELLS or not len(tested):
        return None
    return OffsetGrid(tested, job.margins.means[job.genes[tested]], job.margins.largest)


def _too_many(tail: np.ndarray, d0: np.ndarray, fdr: float) -> np.ndarray:
    """Posterior draws have no exact tails, so D0's normal tail stands in."""
    return adjusted(np.nan_to_num(np.where(np.isnan(tail), ndtr(-d0), tail), nan=1)) < fdr


def _given_alpha(checks: ZeroChecks) -> np.ndarray:
    """Per gene, that of the NB with the decoder's average mean and variance."""
    alpha, pi = checks.sums.parameter_sums / checks.job.cells
    return (alpha + pi) / np.maximum(1 - pi, 1e-6)


def _usable_cells(job: Job) -> np.ndarray:
    return job.margins.library > 0 if job.has_library else np.ones(job.cells, dtype=bool)


def judge(
    checks: ZeroChecks, genes: Columns, annotations: list[Grouping]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Adds the verdict's columns to `genes`. Returns its part of the summary, and its tables."""
    job, options = checks.job, checks.job.options
    tested = job.testable[job.genes]
    given = AsGiven(
        _given_alpha(checks)[tested],
        (genes["observed_zeros"] - genes["expected_zeros"])[tested] / job.cells,
        _too_many(genes["exact_upper_tail"][tested], genes["d0"][tested], options.fdr),
    )
    records = refit_table(job, checks.sums.offsets, given)
    checks.sums.offsets = None  # the largest of the sums, and no longer needed
    assessment = Assessment(job, job.genes[tested], given, records, annotations, job.cells)
    cells = sample(np.arange(job.cells), options.seed)
    wanted = assessment.needs_cells()
    if len(wanted):
        wanted = np.union1d(wanted, choose_features(job)[0])
    wanted = np.union1d(wanted, job.genes[_leading(genes | assessment.columns(job.genes))])
    with gather(job, wanted, [cells], "decoder") as gathered:
        assessment.complete(gathered)
        genes |= assessment.columns(job.genes)
        leading = job.genes[_leading(genes, np.isin(job.genes, wanted))]
        fits = compare_batch(None, (gathered.counts(leading), gathered.exposure(leading)))

    summary = whole_verdict(genes["verdict"], len(assessment.genes))
    summary["assessment"] = {
        "tested": len(assessment.genes),
        "assessed": int((genes["verdict"] != "cannot_tell").sum()),
        "set_aside": int(np.nansum(genes["set_aside"])),
        "causes": pd.Series(genes["cause"]).value_counts().to_dict(),
        "refit_cells": len(cells),
        "leading_genes": job.dataset.genes[leading].tolist(),
    }
    return summary, concatenated([fits], job.dataset.genes[leading])


def _leading(genes: Columns, among: np.ndarray | bool = True) -> np.ndarray:
    """Flagged genes, then those nearest to it, then those with the largest D0."""
    keys = (genes["d0"], genes["lr"], genes["verdict"] == "excess")
    order = np.lexsort([-np.nan_to_num(key.astype(float), nan=-np.inf) for key in keys])
    return order[(among & (genes["total_counts"] > 0))[order]][:_LEADING_GENES]


def judge_within(
    checks: ZeroChecks, within: Grouping, annotations: list[Grouping]
) -> tuple[dict[str, Any], pd.DataFrame]:
    job, options = checks.job, checks.job.options
    first = sum(
        len(grouping.names) for grouping in checks.groupings[: checks.groupings.index(within)]
    )
    sizes = np.bincount(within.codes)
    zeros, expected, variance = checks.sums.gene_groups[first : first + len(sizes)].transpose(
        1, 0, 2
    )
    # A gene may be dense enough in a small group alone.
    candidate = sizes[:, None] - zeros >= np.maximum(
        options.min_nonzero, options.min_mean * sizes[:, None] / 10
    )
    parts = [
        sample(np.flatnonzero(within.codes == code), options.seed) for code in range(len(sizes))
    ]
    wanted = np.union1d(job.genes[candidate.any(axis=0)], choose_features(job)[0])
    usable, alpha = _usable_cells(job), _given_alpha(checks)
    others = [grouping for grouping in annotations if grouping.by != within.by]
    summaries, tables = {}, []
    with gather(job, wanted, parts, "decoder") as gathered:
        for part, name in enumerate(within.names):
            some = np.flatnonzero(candidate[part])
            tested, records = _refit_part(
                job, gathered, part, some, alpha, usable[parts[part]].sum()
            )
            surplus = (zeros - expected)[part, tested]
            d0 = surplus / np.sqrt(np.maximum(variance[part, tested], 1e-100))
            too_many = _too_many(np.full(len(d0), np.nan), d0, options.fdr)
            given = AsGiven(alpha[tested], surplus / sizes[part], too_many)
            assessment = Assessment(job, job.genes[tested], given, records, others, sizes[part])
            assessment.complete(gathered, part)
            columns = assessment.columns(job.genes)
            summaries[name] = {
                "cells": sizes[part],
                **whole_verdict(columns["verdict"], len(tested)),
            }
            labels = {"by": within.by, "group": name, "cells": len(parts[part])}
            tables.append(pd.DataFrame({"gene": job.dataset.genes[job.genes], **labels, **columns}))
    return {"by": within.by, "groups": summaries}, pd.concat(tables, ignore_index=True)


def _refit_part(
    job: Job, gathered: GeneMajor, part: int, candidates: np.ndarray, alpha: np.ndarray, usable: int
) -> tuple[np.ndarray, np.ndarray]:
    """The genes that can be tested in a group, and their fits on the offset alone."""
    cells, tested = len(gathered.parts[part]), [candidates[:0]]

    def items() -> Any:
        for some in batches(candidates, cells):
            counts = gathered.counts(job.genes[some], part)
            means, nonzeros = counts.sum(axis=1) / max(usable, 1), np.count_nonzero(counts, axis=1)
            if (dense := dense_enough(means, nonzeros, job.options)).any():
                tested.append(some[dense])
                yield (
                    counts[dense],
                    gathered.exposure(job.genes[tested[-1]], part),
                    alpha[tested[-1]],
                )

    outcomes = job.executor.map(
        *(_refit_gathered, None, items()),
        stage=f"Fitting group {part + 1} of {len(gathered.parts)}",
        work=len(candidates),
        task_bytes=batch_bytes(cells),
    )
    records = np.concatenate([np.empty(0, refits.REFIT), *outcomes])
    return np.concatenate(tested), records


def _refit_gathered(_: None, item: tuple[np.ndarray, np.ndarray, np.ndarray]) -> np.ndarray:
    counts, exposure, alpha = item
    advance(len(counts))
    if counts.shape[1] < _LEAST_BINNED_CELLS:
        return np.zeros(len(counts), refits.REFIT)
    grid = OffsetGrid(np.arange(len(counts)), counts.mean(axis=1), int(counts.max()))
    table = OffsetTable(grid, len(counts))
    table.add(csr_array(counts.T), exposure.T)
    return refits.refit_bins(table.binned(slice(None)), alpha)
