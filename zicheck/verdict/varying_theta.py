"""Step 4: an excess must survive a theta that grows with the mean.

In tissue, the cells with the highest means vary least. One theta for all cells follows them, and
then leaves too many of the other cells' zeros to pi.
"""

from dataclasses import replace

import numpy as np

from zicheck.families.profile import pi_interval
from zicheck.families.rows import Rows
from zicheck.families.varying_theta import VARYING_THETA, ZERO_INFLATED_VARYING_THETA
from zicheck.maths.significance import boundary_p
from zicheck.verdict.decision import is_excess
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.subject import Subject
from zicheck.verdict.thresholds import Thresholds
from zicheck.verdict.zero_test import Refit


def let_theta_vary(evidence: Evidence, subject: Subject) -> Evidence:
    called = is_excess(evidence, subject.thresholds)
    return evidence.updated(called, **vars(subject.on_rows(_refit, evidence.take(called))))


def _refit(rows: Rows, evidence: Evidence, thresholds: Thresholds) -> Evidence:
    """Replaces the test where this family fits clearly better and has a smaller LR."""
    constant = Refit.of_rows(rows, thresholds)
    regression = constant.regression
    inflated = regression.fit(constant.zinb, ZERO_INFLATED_VARYING_THETA)
    gain = 2 * (inflated.loglik - constant.zinb.loglik)
    genes = np.flatnonzero(boundary_p(np.maximum(gain, 0)) <= thresholds.explained_p)
    plain = regression.fit(constant.nb.take(genes), VARYING_THETA, genes=genes)
    lr = 2 * np.maximum(inflated.loglik[genes] - plain.loglik, 0)
    if not (smaller := lr < evidence.lr[genes]).any():
        return evidence
    genes, plain = genes[smaller], plain.take(smaller)
    inflated = inflated.take(genes)
    regression = replace(regression, rows=regression.rows.take(genes))
    low, high = pi_interval(regression, plain, inflated, ZERO_INFLATED_VARYING_THETA)
    return evidence.updated(
        genes,
        lr=lr[smaller],
        pi=inflated.pi,
        pi_low=np.minimum(low, evidence.pi_low[genes]),
        pi_high_nb=np.maximum(high, evidence.pi_high_nb[genes]),
    )
