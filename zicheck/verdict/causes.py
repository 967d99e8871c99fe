"""What explains a surplus of zeros that a refitted NB accounts for."""

import numpy as np
from scipy.special import chdtrc

from zicheck.builtin.training import RIDGE
from zicheck.families.regression import Regression
from zicheck.verdict.decision import suspects
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.fits import expected_zeros, trimmed_cells
from zicheck.verdict.subject import Batch, Explanation, Subject
from zicheck.verdict.thresholds import Thresholds


def name_causes(evidence: Evidence, subject: Subject) -> Evidence:
    """The mean, if a scale explains the surplus; else a covariate that does; else theta."""
    thresholds, left = subject.thresholds, evidence.surplus - evidence.zeros_from_scale
    by_scale = left < thresholds.explained_d0 * np.sqrt(evidence.zero_variance / subject.size)
    remains = evidence.too_many & ~by_scale
    evidence = evidence.updated(evidence.too_many & by_scale, cause="mean")
    if subject.run.decoder.info.dispersion != "fitted":  # else there is no better one to name
        evidence = evidence.updated(remains, cause="dispersion")
    traced = remains & (left >= thresholds.least_traced_surplus) & ~suspects(evidence, subject)
    if not traced.any():
        return evidence
    return evidence.updated(traced, cause=subject.fit(_trace_surplus, evidence.take(traced)).cause)


def doubt_library_size(evidence: Evidence, subject: Subject) -> Evidence:
    """Where many genes shift together, library size shifts too and stands in for the cause."""
    if not (chosen := evidence.cause == "library_size").any():
        return evidence
    return evidence.updated(chosen, cause=subject.fit(_best_by_bic, evidence.take(chosen)).cause)


def _trace_surplus(
    batch: Batch, explanations: list[Explanation], thresholds: Thresholds
) -> Evidence:
    """The first covariate that improves the fit and, with theta as given, halves the surplus."""
    (regression, nb, _), _ = trimmed_cells(batch.counts, batch.means)
    evidence, rows, genes = batch.evidence, regression.rows, np.arange(len(batch.counts))
    alpha = evidence.given_alpha
    zeros = expected_zeros(regression, np.zeros((len(rows), 1)), alpha)[0] + evidence.surplus
    surplus = zeros - expected_zeros(regression, nb.coefficients, alpha)[0]
    for explanation in explanations:
        if not len(genes):
            break
        regression = Regression(rows.take(genes), explanation.design, RIDGE)
        before, nb = nb, regression.fit(nb)
        left = zeros[genes] - expected_zeros(regression, nb.coefficients, alpha[genes])[0]
        added = max(regression.size - before.coefficients.shape[1], 1)
        p = chdtrc(added, 2 * np.maximum(nb.loglik - before.loglik, 0))
        explains = (p < thresholds.improves_p) & (left < surplus[genes] / 2)
        evidence = evidence.updated(genes[explains], cause=explanation.cause)
        genes, nb = genes[~explains], nb.take(~explains)
    return evidence


def _best_by_bic(batch: Batch, explanations: list[Explanation], _: Thresholds) -> Evidence:
    (regression, nb, _outliers), _entries = trimmed_cells(batch.counts, batch.means)
    scores = [
        2 * Regression(regression.rows, each.alone, RIDGE, tolerance=0.2).fit(nb).loglik
        - each.alone.size * np.log(batch.counts.shape[1])
        for each in explanations
    ]
    causes = [explanations[best].cause for best in np.argmax(scores, axis=0)]
    return batch.evidence.updated(np.arange(len(causes)), cause=causes)
