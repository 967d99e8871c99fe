"""Step 7: for genes that are not in excess, what explains their surplus of zeros."""

from functools import partial

import numpy as np
from scipy.special import ndtr

from zicheck.maths.significance import benjamini_hochberg
from zicheck.verdict.covariates import refit_in_turn
from zicheck.verdict.decision import is_excess
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.subject import Subject
from zicheck.verdict.thresholds import Thresholds
from zicheck.verdict.zero_test import Refit


def name_causes(evidence: Evidence, subject: Subject) -> Evidence:
    """`mean` if rescaling removes the surplus; else a covariate that does; else `dispersion`."""
    evidence = evidence.updated(is_excess(evidence, subject.thresholds), cause=None)
    traced, (by_scale, left) = needs_tracing(evidence, subject), _unnamed(evidence, subject)
    evidence = evidence.updated(by_scale, cause="mean")
    # A theta that zicheck fitted is the best one already.
    if subject.run.decoder.info.dispersion != "fitted":
        evidence = evidence.updated(left, cause="dispersion")
    return subject.on_cells(partial(refit_in_turn, _trace_surplus), evidence, traced)


def needs_tracing(evidence: Evidence, subject: Subject) -> np.ndarray:
    """The built-in model's means include every covariate that could be named."""
    large = evidence.surplus_after_scale >= subject.thresholds.least_traced_surplus
    return _unnamed(evidence, subject)[1] & large & (subject.run.decoder.info.source != "builtin")


def _unnamed(evidence: Evidence, subject: Subject) -> tuple[np.ndarray, np.ndarray]:
    """The genes with a surplus and no cause yet: those that a scale explains, and the others."""
    thresholds = subject.thresholds
    unnamed = benjamini_hochberg(evidence.surplus_p) < thresholds.fdr
    unnamed &= ~evidence.cause.astype(bool) & ~is_excess(evidence, thresholds)
    d0 = evidence.surplus_after_scale / np.sqrt(evidence.zero_variance / subject.size + 1e-100)
    by_scale = ndtr(-d0) > thresholds.explained_p
    return unnamed & by_scale, unnamed & ~by_scale


def _trace_surplus(evidence: Evidence, refit: Refit, cause: np.ndarray, _: Thresholds) -> Evidence:
    """A covariate is the cause if, with theta as given, the corrected means halve the surplus.

    A larger dispersion would absorb it too, but `dispersion` would then be the wrong advice.
    """
    alpha = np.resize(evidence.given_alpha, len(refit.lr))
    zeros = refit.expected_zeros(refit.nb_scale, alpha)[0].reshape(-1, len(cause))
    halved = zeros[-1] - zeros[0] > evidence.surplus_after_scale / 2
    return evidence.updated(halved, cause=cause[halved])
