"""Newton's method within bounds, for many small problems side by side."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.simd import pointer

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


def empty_derivatives(problems: int, size: int) -> Derivatives:
    return np.empty(problems), np.empty((problems, size)), np.empty((problems, size, size))


def maximise(
    objective: Objective, start: np.ndarray, lower: np.ndarray, upper: np.ndarray, tolerance: float
) -> Maximum:
    """Stops where a step would gain less than `tolerance`. Equal bounds fix a parameter."""
    trial = np.clip(start, lower, upper, order="C")
    problems, size = trial.shape
    best = Maximum(
        np.empty_like(trial), *empty_derivatives(problems, size), np.zeros(problems, bool)
    )
    active, radius = np.arange(problems), np.full(problems, _LONGEST_STEP)
    work = np.empty((size + 2, size))
    for evaluation in range(_MAX_EVALUATIONS + 1):
        found = objective(active, trial)
        going = _advance(
            evaluation == 0, *found, lower, upper, tolerance, active, trial, radius, work, *best
        )
        if not going:
            break
        active, trial = active[:going], trial[:going]
    return best


@kernel(writes="active trials radius work points values gradients hessians converged")
def _advance(
    is_first: bool,
    value: np.ndarray,  # these three: at the active problems' trials
    gradient: np.ndarray,
    hessian: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    tolerance: float,
    active: np.ndarray,
    trials: np.ndarray,
    radius: np.ndarray,  # of each problem's next step
    work: np.ndarray,  # [parameters + 2, parameters]
    points: np.ndarray,  # these five: the `Maximum` so far
    values: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    converged: np.ndarray,
) -> int:
    """Keeps the trials that are better, and makes the next ones.

    The problems that go on move to the front of `active` and `trials`. Returns their number.
    """
    size, going = trials.shape[1], 0
    factor, free, step = (
        pointer(work, 0),
        pointer(work, size * size),
        pointer(work, size * (size + 1)),
    )
    for row in range(len(active)):
        p = active[row]
        trial, new = pointer(trials, row * size), pointer(hessian, row * size * size)
        point, slopes = pointer(points, p * size), pointer(gradients, p * size)
        low, high = pointer(lower, p * size), pointer(upper, p * size)
        curvature = pointer(hessians, p * size * size)
        better = is_first
        if not is_first:
            # Rounding in a sum of large terms must not be mistaken for a step downhill.
            better, reach = value[row] >= values[p] - _ROUNDING * abs(value[row]), 0.0
            for k in range(size * size):
                better &= math.isfinite(new[k])
            for i in range(size):
                reach = max(reach, abs(trial[i] - point[i]))
            radius[p] = min(2 * radius[p], _LONGEST_STEP) if better else reach / 4
        if better:
            values[p] = value[row]
            for i in range(size):
                point[i], slopes[i] = trial[i], pointer(gradient, row * size)[i]
                for j in range(size):
                    curvature[i * size + j] = new[i * size + j]
        gain = _step(size, point, slopes, curvature, low, high, factor, free, step)
        least = tolerance + min(_ROUNDING * abs(values[p]), _MOST_ROUNDING)
        converged[p] = gain < least + _NEGLIGIBLE_GAIN
        if gain >= least and radius[p] > 1e-10:
            share = 1.0
            for i in range(size):
                room = (high[i] if step[i] > 0 else low[i]) - point[i]
                if step[i] != 0:  # a little past a bound, so that clipping lands on it
                    share = min(
                        share, min(radius[p], abs(room) * (1 + 1e-9) + 1e-14) / abs(step[i])
                    )
            for i in range(size):
                trials[going, i] = min(max(point[i] + step[i] * share, low[i]), high[i])
            active[going] = p
            going += 1
    return going


@formula
def _step(
    size: int,
    point: Any,
    gradient: Any,
    hessian: Any,
    lower: Any,
    upper: Any,
    factor: Any,
    free: Any,
    step: Any,
) -> float:
    """A full Newton step of the parameters that bounds do not block. Returns its predicted gain.

    `factor` and `free` are work space: for a Cholesky factor, and for flags.
    """
    for i in range(size):
        free[i] = 1.0 if (upper[i] if gradient[i] > 0 else lower[i]) != point[i] else 0.0
    blocked = True  # a step would leave the bounds: that parameter is fixed, and all redone
    gain = 0.0
    while blocked:
        gain = 0.0
        for i in range(size):
            step[i] = gradient[i]
            for j in range(i + 1):
                entry = -hessian[i * size + j]
                for k in range(j):
                    entry -= factor[i * size + k] * factor[j * size + k]
                if j < i:
                    factor[i * size + j] = entry * factor[j * size + j]
                    step[i] -= factor[i * size + j] * step[j]
                else:  # the absolute value turns a step towards a saddle or minimum uphill
                    pivot = abs(entry) + 1e-10 * abs(hessian[i * size + i]) + 1e-9
                    factor[i * size + i] = free[i] / math.sqrt(pivot)
            step[i] *= factor[i * size + i]
            gain += step[i] * step[i] / 2
        blocked = False
        for i in range(size - 1, -1, -1):
            for j in range(i + 1, size):
                step[i] -= factor[j * size + i] * step[j]
            step[i] *= factor[i * size + i]
            if (
                free[i] != 0
                and step[i] != 0
                and point[i] == (upper[i] if step[i] > 0 else lower[i])
            ):
                free[i], blocked = 0.0, True
    return gain
