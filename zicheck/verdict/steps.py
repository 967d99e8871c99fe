"""The verdict's steps, in the order of docs/method.md."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zicheck.verdict.bootstrap import bootstrap
from zicheck.verdict.causes import doubt_library_size, name_causes
from zicheck.verdict.covariates import try_covariates
from zicheck.verdict.decision import gene_columns, whole_verdict
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.learnt_zeros import doubt_learnt_zeros
from zicheck.verdict.offset_test import compare_on_offset
from zicheck.verdict.subject import Subject
from zicheck.verdict.weak_calls import confirm_weak_calls

Step = Callable[[Evidence, Subject], Evidence]

STEPS: tuple[Step, ...] = (
    compare_on_offset,
    name_causes,
    try_covariates,
    doubt_library_size,
    confirm_weak_calls,
    doubt_learnt_zeros,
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
            "refit_cells": len(self.subject.sample),
        }


def weigh(evidence: Evidence, subject: Subject) -> Judgement:
    for step in STEPS:
        evidence = step(evidence, subject)
    return Judgement(evidence, subject, gene_columns(evidence, subject))
