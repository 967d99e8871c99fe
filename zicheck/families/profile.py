"""The 95% profile-likelihood interval of pi."""

from dataclasses import replace

import numpy as np

from zicheck.families import ZINB
from zicheck.families.family import KAPPA, LARGEST_KAPPA, Fit
from zicheck.families.regression import Regression

_ROOT = 1.959964  # of the likelihood ratio at the interval's ends
_MAX_ROUNDS = 25


def pi_interval(regression: Regression, nb: Fit, zinb: Fit) -> tuple[np.ndarray, np.ndarray]:
    genes = np.arange(len(regression.rows))
    _, gradient, hessian = regression.objective(ZINB, genes, ZINB.point(regression, genes, zinb))
    # A quadratic in kappa gives the first guess, with the other parameters following it.
    ridge = 1e-9 * np.eye(hessian.shape[1] - 1)
    cross = hessian[:, :KAPPA, KAPPA]
    follow = np.linalg.solve(hessian[:, :KAPPA, :KAPPA] - ridge, cross[..., None])[..., 0]
    curvature = abs(np.vecdot(cross, follow) - hessian[:, KAPPA, KAPPA])
    slope = np.where(zinb.kappa > 0, 0, abs(gradient[:, KAPPA]))
    distance = _ROOT**2 / (slope + np.sqrt(slope**2 + curvature * _ROOT**2) + 1e-9)

    loose = replace(regression, tolerance=1e-3)
    low = np.zeros(len(genes))
    bounded = genes[2 * (zinb.loglik - nb.loglik) > _ROOT**2]
    low[bounded] = _end(loose, zinb.take(bounded), bounded, -distance[bounded], limit=0)
    high = _end(loose, zinb, genes, np.minimum(distance, 0.5), limit=LARGEST_KAPPA)
    return -np.expm1(-low), -np.expm1(-high)


def _end(
    regression: Regression, best: Fit, genes: np.ndarray, step: np.ndarray, limit: float
) -> np.ndarray:
    """Newton's method on the root of the likelihood ratio, which is nearly linear in kappa."""
    inside, outside = best.kappa.copy(), np.full(len(genes), float(limit))
    kappa, latest = best.kappa + step, best.take(np.arange(len(genes)))
    active = np.arange(len(genes))
    for _ in range(_MAX_ROUNDS):
        if not len(active):
            break
        astray = ~((kappa - inside) * (outside - kappa) > 0)
        kappa[active] = np.where(astray, (inside + outside) / 2, kappa)[active]
        start = latest.take(active).with_kappa(kappa[active])
        found = regression.maximum(start, ZINB, genes[active], hold=(KAPPA,))
        latest.put(active, ZINB.as_fit(regression, genes[active], found))
        root = np.sqrt(2 * np.maximum(best.loglik[active] - found.value, 1e-6))
        inside[active] = np.where(root < _ROOT, kappa[active], inside[active])
        outside[active] = np.where(root < _ROOT, outside[active], kappa[active])
        with np.errstate(divide="ignore", invalid="ignore"):
            move = (root - _ROOT) * root / found.gradient[:, KAPPA]
        kappa[active] += np.nan_to_num(move).clip(-1, 1)
        active = active[(abs(root - _ROOT) > 0.02) & (abs(outside - inside)[active] > 1e-7)]
    return kappa.clip(np.minimum(inside, outside), np.maximum(inside, outside))
