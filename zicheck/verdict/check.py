"""What `check` adds to the zero checks: the verdict, and one for each group of --within."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from zicheck.builtin.training import choose_features
from zicheck.checks.decoder_sums import AverageParameters
from zicheck.checks.zeros import Columns, ZeroChecks
from zicheck.comparison.family_tables import Genes, concatenated, fit_cells
from zicheck.execution import advance
from zicheck.families.offset_table import OffsetGrid, OffsetTable
from zicheck.passes.gather import GeneMajor, batches, gather
from zicheck.passes.groups import Grouping
from zicheck.passes.margins import Margins, dense_enough
from zicheck.passes.offset_bins import OffsetBins
from zicheck.passes.run import Run
from zicheck.passes.sampling import sample_cells
from zicheck.passes.scan import Scanned
from zicheck.verdict.cell_fits import CellFits, Tested
from zicheck.verdict.refits import REFIT, refit_bins
from zicheck.verdict.verdict import Assessment, adjusted, whole_verdict

_LEAST_BINNED_CELLS = 256  # with fewer, bins would outnumber the cells
_LEADING_GENES = 6
_BINNING_BYTES = 2**26  # of a batch of genes in a group, at most
_BYTES_PER_BINNED_GENE, _BYTES_PER_BINNED_ENTRY = 2**17, 20


def offset_grid(run: Run, preview: Margins) -> OffsetGrid | None:
    """For the scan: all genes that may prove testable, numbered among the chosen ones."""
    complete = preview.cells == run.cells
    means = preview.means[run.genes]
    likely = (
        preview.testable(run.options)[run.genes] if complete else means > 0.7 * run.options.min_mean
    )
    if run.cells < _LEAST_BINNED_CELLS or not likely.any():
        return None
    largest = preview.largest if complete else 256 * preview.largest
    grid = OffsetGrid(np.flatnonzero(likely), means[likely], largest)
    # Where the sample is all the cells, fits on it give the same answer, in less memory.
    spared = len(run.sample) == run.cells and 4 * grid.nbytes > run.options.memory
    return None if spared else grid


def _too_many(d0: np.ndarray, tail: np.ndarray | float, fdr: float) -> np.ndarray:
    """Where there is no exact tail, D0's normal tail stands in."""
    return adjusted(np.nan_to_num(np.where(np.isnan(tail), ndtr(-d0), tail), nan=1)) < fdr


def judge(
    checks: ZeroChecks, refits: np.ndarray, genes: Columns, annotations: list[Grouping]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Adds the verdict's columns to `genes`. Returns its part of the summary, and its tables."""
    run, options = checks.run, checks.run.options
    margins = checks.margins
    dense = margins.testable(options)[run.genes]
    tested = Tested(
        run.genes[dense],
        checks.average.nb_alpha[dense],
        (genes["observed_zeros"] - genes["expected_zeros"])[dense] / run.cells,
        _too_many(genes["d0"][dense], genes["exact_upper_tail"][dense], options.fdr),
    )
    assessment = Assessment(tested, refits[dense], run.cells, run)
    wanted = assessment.needs_cells()
    features = choose_features(run, checks.margins) if len(wanted) else None
    wanted = np.union1d(wanted, run.genes[_leading(genes | assessment.columns(run.genes))])
    gathered = gather(run, wanted, [run.sample], "decoder", features)
    assessment.complete(CellFits(run, checks.margins, tested, annotations, gathered))
    genes |= assessment.columns(run.genes)
    leading = run.genes[_leading(genes, np.isin(run.genes, wanted))]
    shown = Genes(np.arange(len(leading)), gathered.counts(leading), gathered.exposure(leading))

    summary = whole_verdict(genes, len(tested.genes))
    summary["assessment"] = {
        "tested": len(tested.genes),
        "assessed": int((genes["verdict"] != "cannot_tell").sum()),
        "set_aside": int(np.nansum(genes["set_aside"])),
        "causes": pd.Series(genes["cause"]).value_counts().to_dict(),
        "refit_cells": len(run.sample),
        "leading_genes": run.dataset.genes[leading].tolist(),
    }
    return summary, concatenated(fit_cells(None, shown), run.dataset.genes[leading])


def refit_scanned(run: Run, scanned: Scanned) -> np.ndarray:
    """For all chosen genes. One without a table is not `usable`, and is fitted on cells."""
    records = np.zeros(len(run.genes), REFIT)
    if bins := scanned.get(OffsetBins):
        table = bins.table
        alpha = scanned[AverageParameters].nb_alpha[table.grid.genes]
        fits = run.local(lambda some: refit_bins(table.binned(some), alpha[some]), table.batches())
        records[table.grid.genes] = np.concatenate(fits)
    return records


def _leading(genes: Columns, among: np.ndarray | bool = True) -> np.ndarray:
    """Flagged genes, then those nearest to it, then those with the largest D0."""
    keys = (genes["d0"], genes["lr"], genes["verdict"] == "excess")
    order = np.lexsort([-np.nan_to_num(key.astype(float), nan=-np.inf) for key in keys])
    return order[(among & (genes["total_counts"] > 0))[order]][:_LEADING_GENES]


def judge_within(
    checks: ZeroChecks, within: Grouping, annotations: list[Grouping]
) -> tuple[dict[str, Any], pd.DataFrame]:
    run, options, sizes = checks.run, checks.run.options, np.bincount(within.codes)
    zeros, expected, variance = checks.gene_sums(within)
    candidate = sizes[:, None] - zeros >= options.min_nonzero
    parts = [
        sample_cells(np.flatnonzero(within.codes == code), options.seed)
        for code in range(len(sizes))
    ]
    wanted = run.genes[candidate.any(axis=0)]
    alpha, others = checks.average.nb_alpha, [group for group in annotations if group is not within]
    summaries, tables = {}, []
    gathered = gather(run, wanted, parts, "decoder", choose_features(run, checks.margins))
    for part, name in enumerate(within.names):
        some, records = _refit_part(
            run, checks.margins, gathered, part, np.flatnonzero(candidate[part]), alpha
        )
        surplus = zeros[part, some] - expected[part, some]
        d0 = surplus / np.sqrt(np.maximum(variance[part, some], 1e-100))
        too_many = _too_many(d0, np.nan, options.fdr)
        tested = Tested(run.genes[some], alpha[some], surplus / sizes[part], too_many)
        assessment = Assessment(tested, records, sizes[part], run)
        assessment.complete(CellFits(run, checks.margins, tested, others, gathered, part))
        columns = assessment.columns(run.genes)
        summaries[name] = {"cells": sizes[part], **whole_verdict(columns, len(some))}
        labels = {"by": within.by, "group": name, "cells": len(parts[part])}
        tables.append(pd.DataFrame({"gene": run.dataset.genes[run.genes], **labels, **columns}))
    return {"by": within.by, "groups": summaries}, pd.concat(tables, ignore_index=True)


def _refit_part(
    run: Run,
    margins: Margins,
    gathered: GeneMajor,
    part: int,
    candidates: np.ndarray,
    alpha: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The genes that can be tested in a group, and their fits on the offset alone."""
    cells, tested = gathered.parts[part], [candidates[:0]]
    informative = max(margins.informative[cells].sum(), 1)
    gene_bytes = _BYTES_PER_BINNED_GENE + _BYTES_PER_BINNED_ENTRY * len(cells)
    size = max(min(_BINNING_BYTES, run.options.memory // 8) // gene_bytes, 1)

    def items() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for some in batches(candidates, len(cells), size * len(cells)):
            counts = gathered.counts(run.genes[some], part)
            means, nonzeros = counts.sum(axis=1) / informative, np.count_nonzero(counts, axis=1)
            if (dense := dense_enough(means, nonzeros, run.options)).any():
                tested.append(some[dense])
                exposure = gathered.exposure(run.genes[some], part)
                yield counts[dense], exposure[dense], alpha[some[dense]]

    outcomes = run.executor.map(
        *(_refit_gathered, None, items()),
        stage=f"Fitting group {part + 1} of {len(gathered.parts)}",
        work=len(candidates),
        task_bytes=size * gene_bytes,
    )
    records = np.concatenate([np.empty(0, REFIT), *outcomes])
    return np.concatenate(tested), records


def _refit_gathered(_: None, item: tuple[np.ndarray, np.ndarray, np.ndarray]) -> np.ndarray:
    counts, exposure, alpha = item
    advance(len(counts))
    if counts.shape[1] < _LEAST_BINNED_CELLS:
        return np.zeros(len(counts), REFIT)
    grid = OffsetGrid(np.arange(len(counts)), counts.mean(axis=1), int(counts.max()))
    table = OffsetTable(grid, len(counts))
    table.add(counts.T, exposure.T)
    return refit_bins(table.binned(slice(None)), alpha)
