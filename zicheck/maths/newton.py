"""Newton's method within bounds, for many small problems side by side."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from zicheck.maths.compiler import kernel

Derivatives = tuple[np.ndarray, np.ndarray, np.ndarray]  # the value, gradient and Hessian
Objective = Callable[[np.ndarray, np.ndarray], Derivatives]  # of some problems, at a point each

_LONGEST_STEP = 2.0
_MAX_EVALUATIONS = 150
_ROUNDING, _MOST_ROUNDING = 1e-14, 1e-3  # error allowed in a value: relative, and absolute
_NEGLIGIBLE_GAIN = 1e-4  # a search that stalls this close to the maximum has converged


class Maximum(NamedTuple):
    point: np.ndarray  # [problems, parameters]
    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    converged: np.ndarray


def maximise(
    objective: Objective, start: np.ndarray, lower: np.ndarray, upper: np.ndarray, tolerance: float
) -> Maximum:
    """Stops where a step would gain less than `tolerance`. Equal bounds fix a parameter."""
    point = np.clip(start, lower, upper)
    active = np.arange(len(point))
    best = Maximum(point, *objective(active, point), np.zeros(len(point), dtype=bool))
    radius = np.full(len(point), _LONGEST_STEP)
    for _ in range(_MAX_EVALUATIONS):
        step, gain = newton_steps(best, active, lower, upper, radius)
        least = tolerance + np.minimum(_ROUNDING * abs(best.value[active]), _MOST_ROUNDING)
        best.converged[active] = gain < least + _NEGLIGIBLE_GAIN
        going = (gain >= least) & (radius[active] > 1e-10)
        active, step = active[going], step[going]
        if not len(active):
            break
        trial = np.clip(point[active] + step, lower[active], upper[active])
        value, gradient, hessian = objective(active, trial)
        # Rounding in a sum of large terms must not be mistaken for a step downhill.
        better = value >= best.value[active] - _ROUNDING * abs(value)
        better &= np.isfinite(hessian).all(axis=(1, 2))
        longer = np.minimum(2 * radius[active], _LONGEST_STEP)
        radius[active] = np.where(better, longer, abs(step).max(axis=1) / 4)
        for kept, new in zip(best, (trial, value, gradient, hessian), strict=False):
            kept[active[better]] = new[better]
    return best


def newton_steps(
    at: Maximum, problems: np.ndarray, lower: np.ndarray, upper: np.ndarray, radius: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Steps of at most `radius` that stay in bounds, and the gains that full steps predict."""
    size = at.point.shape[1]
    steps, gains = np.empty((len(problems), size)), np.empty(len(problems))
    work = np.empty((size + 1, size))
    _steps(problems, at.point, at.gradient, at.hessian, lower, upper, radius, work, steps, gains)
    return steps, gains


@kernel(writes="factor steps gains")
def _steps(
    problems: np.ndarray,
    points: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    radius: np.ndarray,
    factor: np.ndarray,  # [parameters + 1, parameters]: a Cholesky factor, then flags of free ones
    steps: np.ndarray,
    gains: np.ndarray,
) -> None:
    size = points.shape[1]
    for row in range(len(problems)):
        p, step, free = problems[row], steps[row], factor[size]
        for i in range(size):
            room = (upper[p, i] if gradients[p, i] > 0 else lower[p, i]) - points[p, i]
            free[i] = 1.0 if room != 0 else 0.0
        blocked = True  # a step would leave the bounds: that parameter is fixed, and all redone
        gain = 0.0
        while blocked:
            gain = 0.0
            for i in range(size):
                step[i] = gradients[p, i]
                for j in range(i + 1):
                    entry = -hessians[p, i, j]
                    for k in range(j):
                        entry -= factor[i, k] * factor[j, k]
                    if j < i:
                        factor[i, j] = entry * factor[j, j]
                        step[i] -= factor[i, j] * step[j]
                    else:  # the absolute value turns a step towards a saddle or minimum uphill
                        pivot = abs(entry) + 1e-10 * abs(hessians[p, i, i]) + 1e-9
                        factor[i, i] = free[i] / math.sqrt(pivot)
                step[i] *= factor[i, i]
                gain += step[i] * step[i] / 2
            blocked = False
            for i in range(size - 1, -1, -1):
                for j in range(i + 1, size):
                    step[i] -= factor[j, i] * step[j]
                step[i] *= factor[i, i]
                bound = upper[p, i] if step[i] > 0 else lower[p, i]
                if free[i] != 0 and step[i] != 0 and points[p, i] == bound:
                    free[i], blocked = 0.0, True
        share = 1.0
        for i in range(size):
            room = (upper[p, i] if step[i] > 0 else lower[p, i]) - points[p, i]
            if step[i] != 0:  # a little past a bound, so that clipping lands on it
                share = min(share, min(radius[p], abs(room) * (1 + 1e-9) + 1e-14) / abs(step[i]))
        for i in range(size):
            step[i] *= share
        gains[row] = gain
