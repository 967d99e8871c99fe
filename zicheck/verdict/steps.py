"""The verdict's steps, in the order of docs/method.md."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zicheck.verdict.bootstrap import bootstrap
from zicheck.verdict.causes import name_causes, needs_tracing
from zicheck.verdict.covariates import correct_the_means, needs_corrections
from zicheck.verdict.decision import gene_columns, whole_verdict
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.heavy_tail import allow_a_heavier_tail
from zicheck.verdict.information import choose_informative_genes
from zicheck.verdict.offset_test import compare_zinb_with_nb
from zicheck.verdict.second_opinion import ask_the_builtin_model, needs_second_opinion
from zicheck.verdict.subject import Subject
from zicheck.verdict.varying_theta import let_theta_vary

_RUNNERS_UP = 8  # by likelihood ratio: the report shows the first few genes in detail

Step = Callable[[Evidence, Subject], Evidence]

STEPS: tuple[Step, ...] = (
    choose_informative_genes,
    compare_zinb_with_nb,
    correct_the_means,
    let_theta_vary,
    ask_the_builtin_model,
    allow_a_heavier_tail,
    name_causes,
    bootstrap,
)


@dataclass(frozen=True)
class Judgement:
    evidence: Evidence
    subject: Subject
    columns: dict[str, np.ndarray]  # of genes.tsv, for all of the run's genes

    @property
    def verdicts(self) -> dict[str, Any]:
        """The summary's `verdict` and `gene_verdicts`."""
        return whole_verdict(self.columns, len(self.evidence.gene), self.subject.thresholds)

    @property
    def assessment(self) -> dict[str, Any]:
        return {
            "tested": len(self.evidence.gene),
            "assessed": int((self.columns["verdict"] != "cannot_tell").sum()),
            "set_aside": int(self.evidence.set_aside.sum()),
            "causes": pd.Series(self.columns["cause"]).value_counts().to_dict(),
            "reasons": pd.Series(self.columns["reason"]).value_counts().to_dict(),
            "refit_cells": len(self.subject.sample),
        }


def run_steps(evidence: Evidence, subject: Subject) -> Judgement:
    for step in STEPS:
        if step is correct_the_means:
            subject.sampled.expect(_likely_refits(evidence, subject))
        evidence = step(evidence, subject)
    return Judgement(evidence, subject, gene_columns(evidence, subject))


def _likely_refits(evidence: Evidence, subject: Subject) -> np.ndarray:
    """The genes that later steps will probably want on the sampled cells."""
    needs = needs_corrections, needs_second_opinion, needs_tracing
    likely = np.any([need(evidence, subject) for need in needs], axis=0)
    order = np.argsort(-evidence.lr, stable=True)
    likely[order[~likely[order]][:_RUNNERS_UP]] = True
    return evidence.gene[likely]
