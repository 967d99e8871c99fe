"""Step 7: for genes that are not in excess, what explains their surplus of zeros."""

import numpy as np
from scipy.special import ndtr

from zicheck.maths.significance import benjamini_hochberg
from zicheck.verdict.corrections import Corrections
from zicheck.verdict.covariates import main_cause, refit_in_turn
from zicheck.verdict.decision import is_excess
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.subject import GeneBatch, Subject
from zicheck.verdict.thresholds import Thresholds


def name_causes(evidence: Evidence, subject: Subject) -> Evidence:
    """`mean` if rescaling removes the surplus; else a covariate that does; else `dispersion`."""
    thresholds, left = subject.thresholds, evidence.surplus_after_scale
    evidence = evidence.updated(is_excess(evidence, thresholds), cause=None)
    to_name = benjamini_hochberg(evidence.surplus_p) < thresholds.fdr
    to_name &= ~evidence.cause.astype(bool) & ~is_excess(evidence, thresholds)
    d0 = left / np.sqrt(evidence.zero_variance / subject.size + 1e-100)
    by_scale = ndtr(-d0) > thresholds.explained_p
    evidence = evidence.updated(to_name & by_scale, cause="mean")
    info = subject.run.decoder.info
    if info.dispersion != "fitted":  # a theta that zicheck fitted is the best one already
        evidence = evidence.updated(to_name & ~by_scale, cause="dispersion")
    if info.source == "builtin":  # its means include every covariate that could be named
        return evidence
    traced = to_name & ~by_scale & (left >= thresholds.least_traced_surplus)
    return subject.on_cells(_trace_surplus, evidence, traced)


def _trace_surplus(batch: GeneBatch, corrections: Corrections, thresholds: Thresholds) -> Evidence:
    """A covariate is the cause if, with theta as given, the corrected means halve the surplus.

    A larger dispersion would absorb it too, but `dispersion` would then be the wrong advice.
    """
    evidence, refits = batch.evidence, refit_in_turn(batch, corrections, thresholds)
    before, after = (
        refit.expected_zeros(refit.nb_scale, evidence.given_alpha)[0]
        for refit in (refits[0], refits[-1])
    )
    halved = after - before > evidence.surplus_after_scale / 2
    return evidence.updated(halved, cause=main_cause(refits, corrections)[halved])
