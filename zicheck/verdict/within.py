"""A verdict for each group of cells."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from zicheck.checks.zeros import ZeroChecks
from zicheck.execution import advance
from zicheck.families.offset_table import OffsetGrid, OffsetTable
from zicheck.passes.gather import batches
from zicheck.passes.groups import Grouping
from zicheck.passes.margins import dense_enough
from zicheck.passes.sampling import sample_cells
from zicheck.verdict.decision import gene_verdicts
from zicheck.verdict.evidence import Evidence, ZeroTest, has_too_many
from zicheck.verdict.offset_test import LEAST_BINNED_CELLS, fit_bins
from zicheck.verdict.steps import STEPS, Judgement, weigh
from zicheck.verdict.subject import SampledGenes, Subject
from zicheck.verdict.thresholds import Thresholds

_BINNING_BYTES = 2**26  # of a batch of genes in a group, at most
_BYTES_PER_BINNED_GENE, _BYTES_PER_BINNED_ENTRY = 2**17, 20


def judge_within(
    checks: ZeroChecks, within: Grouping, annotations: list[Grouping]
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The summary's `within`, and the table of that name."""
    others = [grouping for grouping in annotations if grouping is not within]
    summaries, tables = {}, []
    for name, judged in zip(within.names, _judge_groups(checks, within, others), strict=True):
        summaries[name] = {"cells": judged.subject.size, **judged.verdicts}
        genes = checks.run.dataset.genes[checks.run.genes]
        labels = {
            "gene": genes,
            "by": within.by,
            "group": name,
            "cells": len(judged.subject.sample),
        }
        tables.append(pd.DataFrame(labels | judged.columns))
    return {"by": within.by, "groups": summaries}, pd.concat(tables, ignore_index=True)


def _judge_groups(
    checks: ZeroChecks, within: Grouping, annotations: list[Grouping]
) -> Iterator[Judgement]:
    run, margins, sizes = checks.run, checks.margins, np.bincount(within.codes)
    zeros, expected, variance = checks.gene_sums(within)
    candidate, alpha = sizes[:, None] - zeros >= run.options.min_nonzero, checks.average.nb_alpha
    members = (np.flatnonzero(within.codes == code) for code in range(len(sizes)))
    sampled = SampledGenes(
        run, margins, [sample_cells(cells, run.options.seed) for cells in members]
    )
    sampled.holding(run.genes[candidate.any(axis=0)])
    for part, size in enumerate(sizes):
        subject = Subject(
            run, margins, Thresholds.of(run.options), annotations, size, sampled, part
        )
        tested, on_bins = _fit_group(subject, np.flatnonzero(candidate[part]), alpha)
        surplus = zeros[part, tested] - expected[part, tested]
        d0 = surplus / np.sqrt(np.maximum(variance[part, tested], 1e-100))
        evidence = Evidence.first(
            on_bins,
            gene=run.genes[tested],
            given_alpha=alpha[tested],
            surplus=surplus / size,
            too_many=has_too_many(d0, np.nan, run.options.fdr),
        )
        yield weigh(evidence, subject)


def _fit_group(
    subject: Subject, candidates: np.ndarray, alpha: np.ndarray
) -> tuple[np.ndarray, ZeroTest]:
    """The genes that can be tested in a group, and their fits on bins."""
    run, cells, tested = subject.run, subject.sample, [candidates[:0]]
    gathered = subject.sampled.holding(run.genes[candidates])
    informative = max(subject.margins.informative[cells].sum(), 1)
    gene_bytes = _BYTES_PER_BINNED_GENE + _BYTES_PER_BINNED_ENTRY * len(cells)
    size = max(min(_BINNING_BYTES, run.options.memory // 8) // gene_bytes, 1)

    def items() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for some in batches(candidates, len(cells), size * len(cells)):
            counts = gathered.counts(run.genes[some], subject.part)
            means, nonzeros = counts.sum(axis=1) / informative, np.count_nonzero(counts, axis=1)
            if (dense := dense_enough(means, nonzeros, run.options)).any():
                tested.append(some[dense])
                exposure = gathered.exposure(run.genes[some], subject.part)
                yield counts[dense], exposure[dense], alpha[some[dense]]

    outcomes = run.executor.map(
        _bin_and_fit,
        None,
        items(),
        stage=f"Fitting group {subject.part + 1} of {len(gathered.parts)}",
        work=len(candidates),
        task_bytes=size * gene_bytes,
    )
    tests = ZeroTest.joined([ZeroTest.unknown(0), *outcomes])
    return np.concatenate(tested), tests


def _bin_and_fit(_: None, item: tuple[np.ndarray, np.ndarray, np.ndarray]) -> ZeroTest:
    counts, exposure, alpha = item
    advance(len(counts))
    if counts.shape[1] < LEAST_BINNED_CELLS:
        return ZeroTest.unknown(len(counts))
    grid = OffsetGrid(np.arange(len(counts)), counts.mean(axis=1), int(counts.max()))
    table = OffsetTable(grid, len(counts))
    table.add(counts.T, exposure.T)
    return fit_bins(table.binned(slice(None)), alpha)


def still_in_excess(
    judged: Judgement,
    genes: np.ndarray,
    cells: np.ndarray | None = None,
    annotation: Grouping | None = None,
) -> np.ndarray:
    """Those of `genes` that are in excess on these ascending cells, or given one more annotation.

    Genes are positions in the file.
    """
    subject, evidence = judged.subject, judged.evidence
    if cells is not None:
        sample = sample_cells(cells, subject.run.options.seed)
        sampled = SampledGenes(subject.run, subject.margins, [sample])
        subject = replace(subject, size=len(cells), sampled=sampled)
    if annotation is not None:
        subject = replace(subject, annotations=[*subject.annotations, annotation])
    # The other genes count towards the false discovery rate, but are not fitted again.
    chosen = np.isin(evidence.gene, genes)
    evidence = evidence.updated(~chosen, lr=0, pi_high=1).updated(chosen, lr=np.nan)
    evidence = replace(evidence, too_many=np.zeros_like(chosen), cause=np.full(len(chosen), None))
    for step in STEPS[:-1]:
        evidence = step(evidence, subject)
    return evidence.gene[gene_verdicts(evidence, subject) == "excess"]
