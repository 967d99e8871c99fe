"""The 95% profile-likelihood interval of pi."""

from dataclasses import replace

import numpy as np

from zicheck.families import ZINB
from zicheck.families.family import KAPPA, LARGEST_KAPPA, Fit, Likelihood
from zicheck.families.regression import Regression

_ROOT = 1.959964  # the square root of the likelihood ratio at the interval's ends
_ONE_SIDED_ROOT = 1.644854
_MAX_ROUNDS = 25
_TOLERANCE = 1e-3  # in log-likelihood


def pi_interval(
    regression: Regression, nb: Fit, zinb: Fit, family: Likelihood = ZINB
) -> tuple[np.ndarray, np.ndarray]:
    """`zinb` is the fit of this zero-inflated family, and `nb` its fit without a pi."""
    genes, distance = np.arange(len(regression.rows)), _distance_to_ends(regression, zinb, family)
    low = np.zeros(len(genes))
    above_0 = genes[2 * (zinb.loglik - nb.loglik) > _ROOT**2]
    low[above_0] = _end(
        regression, zinb.take(above_0), family, above_0, -distance[above_0], limit=0
    )
    return low, _end(regression, zinb, family, genes, distance, limit=LARGEST_KAPPA)


def pi_upper_end(regression: Regression, best: Fit, family: Likelihood) -> np.ndarray:
    """The one-sided 95% bound. `best` is the fit of this zero-inflated family."""
    genes, distance = np.arange(len(regression.rows)), _distance_to_ends(regression, best, family)
    distance *= _ONE_SIDED_ROOT / _ROOT
    return _end(regression, best, family, genes, distance, LARGEST_KAPPA, _ONE_SIDED_ROOT)


def _distance_to_ends(regression: Regression, best: Fit, family: Likelihood) -> np.ndarray:
    """A first guess in kappa, from the quadratic approximation of the profile likelihood."""
    genes = np.arange(len(regression.rows))
    point = family.point(regression, genes, best)
    _, gradient, hessian = family.loglik(regression, genes, point)
    ridge, cross = 1e-9 * np.eye(hessian.shape[1] - 1), hessian[:, :KAPPA, KAPPA]
    others = np.linalg.solve(hessian[:, :KAPPA, :KAPPA] - ridge, cross[..., None])[..., 0]
    curvature = abs(np.vecdot(cross, others) - hessian[:, KAPPA, KAPPA])
    slope = np.where(best.kappa > 0, 0, abs(gradient[:, KAPPA]))
    return _ROOT**2 / (slope + np.sqrt(slope**2 + curvature * _ROOT**2) + 1e-9)


def _end(
    regression: Regression,
    best: Fit,
    family: Likelihood,
    genes: np.ndarray,
    step: np.ndarray,
    limit: float,
    target: float = _ROOT,
) -> np.ndarray:
    """The pi between the best fit and `limit` at which the likelihood ratio's root is `target`.

    That root is nearly linear in kappa, so Newton's method finds it; bisection is the safeguard.
    """
    regression = replace(regression, tolerance=max(regression.tolerance, _TOLERANCE))
    inside, outside = best.kappa.copy(), np.full(len(genes), float(limit))
    kappa, latest = best.kappa + np.minimum(step, 0.5), best.take(np.arange(len(genes)))
    active = np.arange(len(genes))
    for _ in range(_MAX_ROUNDS):
        if not len(active):
            break
        beyond = ~((kappa - inside) * (outside - kappa) > 0)
        kappa[active] = np.where(beyond, (inside + outside) / 2, kappa)[active]
        start = latest.take(active).with_kappa(kappa[active])
        found = regression.maximum(start, family, genes[active], hold=(KAPPA,))
        latest.put(active, family.as_fit(regression, genes[active], found))
        root = np.sqrt(2 * np.maximum(best.loglik[active] - found.value, 1e-6))
        inside[active] = np.where(root < target, kappa[active], inside[active])
        outside[active] = np.where(root < target, outside[active], kappa[active])
        with np.errstate(divide="ignore", invalid="ignore"):
            move = (root - target) * root / found.gradient[:, KAPPA]
        kappa[active] += np.nan_to_num(move).clip(-1, 1)
        active = active[(abs(root - target) > 0.02) & (abs(outside - inside)[active] > 1e-7)]
    return -np.expm1(-kappa.clip(np.minimum(inside, outside), np.maximum(inside, outside)))
