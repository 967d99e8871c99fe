"""P-values of likelihood ratios, and their adjustment for many tests."""

import numpy as np
import scipy


def boundary_p(lr: np.ndarray) -> np.ndarray:
    """For a null hypothesis on a boundary: from the equal mixture of 0 and chi-square(1)."""
    return np.where(lr > 0, scipy.special.ndtr(-np.sqrt(lr)), 1.0)


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)[::-1]
    q = np.empty(len(p))
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q
