"""Step 2: the ZINB against the NB, with the decoder's means as offset and outliers set aside."""

from dataclasses import replace

import numpy as np

from zicheck.families.rows import Rows
from zicheck.maths.likelihood import ZEROS
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.subject import Subject
from zicheck.verdict.thresholds import Thresholds
from zicheck.verdict.zero_test import Refit


def compare_zinb_with_nb(evidence: Evidence, subject: Subject) -> Evidence:
    return subject.on_rows(_compare, evidence)


def _compare(rows: Rows, evidence: Evidence, thresholds: Thresholds) -> Evidence:
    refit, genes = Refit.of_rows(rows, thresholds), np.arange(len(rows))
    as_given = refit.expected_zeros(np.ones(len(rows)), evidence.given_alpha)[0]
    rescaled, rescaled_variance = refit.expected_zeros(refit.nb_scale, evidence.given_alpha)
    zeros, variance = refit.expected_zeros(refit.nb_scale, refit.nb.alpha)
    return replace(
        evidence,
        **vars(refit.test(genes)),
        surplus_after_scale=evidence.surplus + as_given - rescaled,
        zero_variance=rescaled_variance,
        zero_share=rows.total(ZEROS) / np.maximum(rows.weights.sum(axis=1), 1),
        zero_variance_explained=1 - variance / (zeros * (1 - zeros) + 1e-100),
        zinb_scale=np.exp(refit.zinb.coefficients[:, 0]),
        zinb_alpha=refit.zinb.alpha,
    )
