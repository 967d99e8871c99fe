"""Verdicts on some of the cells: on each group, or on those that are left after a filter."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from zicheck.checks.zeros import ZeroChecks
from zicheck.columns import TABLES
from zicheck.passes.groups import Grouping
from zicheck.passes.sampling import sample_cells
from zicheck.verdict.covariates import correct_the_means
from zicheck.verdict.decision import gene_verdicts
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.information import genes_with_enough_counts
from zicheck.verdict.offset_test import compare_zinb_with_nb
from zicheck.verdict.second_opinion import ask_the_builtin_model
from zicheck.verdict.steps import Judgement, run_steps
from zicheck.verdict.subject import Subject
from zicheck.verdict.varying_theta import let_theta_vary


def judge_within(
    checks: ZeroChecks, whole: Judgement, within: Grouping
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The summary's `within`, and the table of that name."""
    summaries, tables, genes = {}, [], checks.run.dataset.genes[checks.run.genes]
    for name, judged in zip(within.names, _judge_groups(checks, whole, within), strict=True):
        summaries[name] = {"cells": judged.subject.size, **judged.verdicts}
        labels = {"by": within.by, "group": name, "cells": len(judged.subject.sample)}
        columns = {key: each for key, each in judged.columns.items() if key in TABLES["within"]}
        tables.append(pd.DataFrame({"gene": genes, **labels, **columns}))
    return {"by": within.by, "groups": summaries}, pd.concat(tables, ignore_index=True)


def _judge_groups(checks: ZeroChecks, whole: Judgement, within: Grouping) -> Iterator[Judgement]:
    run, sizes = checks.run, np.bincount(within.codes)
    members = (np.flatnonzero(within.codes == code) for code in range(len(sizes)))
    samples = whole.subject.sampled.of_other_cells(
        [sample_cells(cells, run.options.seed) for cells in members]
    )
    others = [grouping for grouping in whole.subject.annotations if grouping is not within]
    of_groups = replace(whole.subject, annotations=others, sampled=samples, table=None)
    genes = genes_with_enough_counts(whole.subject)
    numbers = np.searchsorted(run.genes, genes)
    zeros, expected, variance = (sums[:, numbers] for sums in checks.gene_sums(within))
    for part, size in enumerate(sizes.tolist()):
        surplus = zeros[part] - expected[part]
        evidence = Evidence.blank(
            genes,
            given_alpha=checks.average.nb_alpha[numbers],
            surplus=surplus / size,
            surplus_p=ndtr(-surplus / np.sqrt(np.maximum(variance[part], 1e-100))),
        )
        yield run_steps(evidence, replace(of_groups, size=size, part=part))


def still_in_excess(
    judged: Judgement,
    genes: np.ndarray,
    cells: np.ndarray | None = None,
    annotation: Grouping | None = None,
) -> np.ndarray:
    """Those of `genes` that are in excess on these ascending cells, or given one more annotation.

    Genes are positions in the file. All others keep their p-values in the adjustment for q.
    """
    subject, evidence = judged.subject, judged.evidence
    if cells is not None:
        sample = sample_cells(cells, subject.run.options.seed, len(subject.sample))
        samples = subject.sampled.of_other_cells([sample])
        subject = replace(subject, size=len(sample), sampled=samples, table=None)
    if annotation is not None:
        subject = replace(subject, annotations=[*subject.annotations, annotation])
    chosen = np.isin(evidence.gene, genes)
    again = _tested_again(evidence.take(chosen), subject, judged.subject.size)
    evidence = evidence.updated(chosen, **vars(again))
    return evidence.gene[chosen & (gene_verdicts(evidence, subject) == "excess")]


def _tested_again(evidence: Evidence, subject: Subject, size_before: int) -> Evidence:
    evidence = replace(
        evidence, effective_cells=evidence.effective_cells * subject.size / size_before
    )
    for step in (compare_zinb_with_nb, correct_the_means, let_theta_vary, ask_the_builtin_model):
        evidence = step(evidence, subject)
    return evidence
