"""The Poisson-binomial distribution of a number of zeros: its exact tails, and draws from it.

A "unit" is whatever the zeros are counted over: a gene, a group or the whole matrix.
"""

import math
from collections.abc import Iterator

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.zero_tables import FIRST, NUMBER, SECOND, SIDE, zero_moments

# From this variance on, asymptotic forms are within 0.1% of a convolution.
_SMOOTH_VARIANCE = 30.0
_NEGLIGIBLE = 1e-10  # a probability, relative to that of the mode
_WIDTH = 256  # values: enough for any distribution with a smaller variance
_DRAWS_AT_ONCE = 2**20


class ZeroLaw:
    """For tables [units, BINS, 3]. A bin becomes two binomials with its mean and variance."""

    def __init__(self, tables: np.ndarray) -> None:
        self.mean, self.variance = zero_moments(tables)
        uncertain = tables[..., FIRST] > 0
        self._certain = (tables[:, SIDE:, NUMBER] * ~uncertain[:, SIDE:]).sum(axis=1)
        unit, slot = np.nonzero(uncertain)
        number, first, second = tables[unit, slot][:, [NUMBER, FIRST, SECOND]].T
        centre = first / number
        spread = np.maximum(second / number - centre**2, 0)
        # `up` entries lie above the centre and `down` below it. So few go up that the lower
        # probability stays positive.
        up = np.floor(np.minimum(number / 2, number / (1 + spread / centre / centre) + 1e-6))
        down = number - up
        s = np.column_stack(
            [
                centre + np.sqrt(spread * down / np.maximum(up, 1)),
                centre - np.sqrt(spread * up / down),
            ]
        ).clip(1e-300, 0.9)
        number, high = np.column_stack([up, down]), np.repeat(slot[:, None] >= SIDE, 2, axis=1)
        used = number > 0
        self._unit = np.broadcast_to(unit[:, None], used.shape)[used]
        self._number, s, high = number[used], s[used], high[used]
        self._odds = np.where(high, (1 - s) / s, s / (1 - s))
        self._starts = np.searchsorted(self._unit, np.arange(len(tables) + 1))
        variance = s * (1 - s)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            third = self._sum(variance * np.where(high, 2 * s - 1, 1 - 2 * s))
            self._skewness = third / self.variance**1.5
            self._kurtosis = self._sum(variance * (1 - 6 * variance)) / self.variance**2

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._unit, self._number * values, minlength=len(self.mean))

    def tails(self, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P(at least `observed`) and P(at most `observed`); NaN where there is no variance."""
        tails = np.full((len(observed), 2), np.nan)
        zeros = observed - self._certain
        _tails(self._starts, self._number, self._odds, zeros, np.empty((3, 2 * _WIDTH)), tails)
        # The saddlepoint formula is 0 / 0 at the mean, so a Cornish-Fisher series is used near it.
        spread = np.sqrt(self.variance)
        central = (self.variance >= _SMOOTH_VARIANCE) & (abs(observed - self.mean) < spread)
        skewness, kurtosis = self._skewness[central], self._kurtosis[central]
        for column, sign in enumerate((-1, 1)):
            z = (observed + sign / 2 - self.mean)[central] / spread[central]
            normal = sign * (z - _skew_shift(z, skewness, kurtosis))
            tails[central, column] = [math.erfc(x) / 2 for x in (-normal / math.sqrt(2)).tolist()]
        return tails[:, 0].clip(0, 1), tails[:, 1].clip(0, 1)

    def replicates(self, number: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Draws [some units, number], for the units in order."""
        step = max(1, _DRAWS_AT_ONCE // number)
        for start in range(0, len(self.mean), step):
            units = np.arange(start, min(start + step, len(self.mean)))
            draws = np.repeat(self._certain[units, None], number, axis=1)
            smooth = self.variance[units] >= _SMOOTH_VARIANCE
            draws[smooth] = self._draw_smooth(units[smooth, None], number, rng)
            rough = ~smooth & (self.variance[units] > 0)
            values = rng.random((rough.sum(), number))
            work = np.empty((3, 2 * _WIDTH))
            _invert(self._starts, self._number, self._odds, units[rough], work, values)
            draws[rough] += values
            yield draws

    def _draw_smooth(self, units: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((len(units), number))
        z += _skew_shift(z, self._skewness[units], self._kurtosis[units])
        # Rounding adds a variance of 1/12.
        return np.rint(self.mean[units] + np.sqrt(self.variance[units] - 1 / 12) * z)


def _skew_shift(z: np.ndarray, skewness: np.ndarray, kurtosis: np.ndarray) -> np.ndarray:
    """The Cornish-Fisher distance from a normal quantile to the skewed one."""
    square = z * z
    return skewness / 6 * (square - 1) + kurtosis / 24 * z * (square - 3)


@formula
def _convolve(
    number: np.ndarray, odds: np.ndarray, factor: float, work: np.ndarray
) -> tuple[float, int]:
    """Puts the distribution with all odds times `factor` in work[0]; returns its start and size."""
    first, size = 0.0, 1
    work[0, 0] = 1.0
    for part in range(len(number)):
        n, ratio = number[part], min(odds[part] * factor, 1e300)
        mode = min(np.floor((n + 1.0) * (ratio / (1.0 + ratio))), n)
        low = high = _WIDTH
        work[1, low] = total = 1.0
        while work[1, low] > _NEGLIGIBLE and mode + low - _WIDTH > 0 and low > _WIDTH // 2:
            k = mode + low - _WIDTH
            work[1, low - 1] = work[1, low] * k / ((n - k + 1.0) * ratio)
            low -= 1
            total += work[1, low]
        while work[1, high] > _NEGLIGIBLE and mode + high - _WIDTH < n and high - low < _WIDTH:
            k = mode + high - _WIDTH
            work[1, high + 1] = work[1, high] * (n - k) * ratio / (k + 1.0)
            high += 1
            total += work[1, high]
        end = size + high - low
        for k in range(end):
            work[2, k] = 0.0
        for step in range(high - low + 1):
            weight, target = work[1, low + step] / total, work[2, step:]
            for k in range(size):
                target[k] += weight * work[0, k]
        start = 0
        while work[2, start] < _NEGLIGIBLE / 100:
            start += 1
        while work[2, end - 1] < _NEGLIGIBLE / 100:
            end -= 1
        first, size = first + mode + low - _WIDTH + start, min(end - start, _WIDTH)
        for k in range(size):
            work[0, k] = work[2, start + k]
    return first, size


@formula
def _saddlepoint(
    number: np.ndarray, odds: np.ndarray, target: float, tilt: float
) -> tuple[float, float, float]:
    """The tilt of the log odds that moves the mean to `target`, the variance and log E exp(tZ)."""
    below, above, variance = -700.0, 700.0, 0.0
    for _ in range(100):
        factor = math.exp(tilt)
        mean = variance = 0.0
        for part in range(len(number)):
            ratio = min(odds[part] * factor, 1e300)
            rest = 1.0 / (1.0 + ratio)
            mean += number[part] * ratio * rest
            variance += number[part] * ratio * rest * rest
        if abs(mean - target) < 1e-4 * math.sqrt(variance) or above - below < 1e-12:
            break
        below, above = (tilt, above) if mean < target else (below, tilt)
        step = (target - mean) / variance
        tilt += math.copysign(math.log1p(abs(step)), step)
        if not below < tilt < above:
            tilt = (below + above) / 2
    growth, generating = math.exp(tilt) - 1.0, 0.0
    for part in range(len(number)):
        change = growth * (odds[part] / (1.0 + odds[part]))
        tilted = 1.0 / (1.0 + odds[part]) + math.exp(tilt) * (odds[part] / (1.0 + odds[part]))
        generating += number[part] * (math.log1p(change) if change > -0.5 else math.log(tilted))
    return tilt, variance, generating


@kernel(writes="work tails")
def _tails(
    starts: np.ndarray,
    numbers: np.ndarray,
    all_odds: np.ndarray,
    observed: np.ndarray,
    work: np.ndarray,
    tails: np.ndarray,
) -> None:
    for unit in range(len(observed)):
        number = numbers[starts[unit] : starts[unit + 1]]
        odds = all_odds[starts[unit] : starts[unit + 1]]
        most = tilt = 0.0
        for part in range(len(number)):
            most += number[part]
        for side in range(2 if most else 0):
            # The upper tail lies above the cut, the lower tail below it.
            cut = observed[unit] - 0.5 + side
            if not 0 < cut < most:
                tails[unit, side] = 1.0 if (cut < 0) == (side == 0) else 0.0
                continue
            tilt, variance, generating = _saddlepoint(number, odds, cut, tilt)
            if variance >= _SMOOTH_VARIANCE:  # Lugannani and Rice, for a lattice
                root = math.sqrt(2.0 * abs(tilt * cut - generating))
                scaled = (math.exp(abs(tilt) / 2) - math.exp(-abs(tilt) / 2)) * math.sqrt(variance)
                density = math.exp(-root * root / 2) / math.sqrt(2 * math.pi)
                far = math.erfc(root / math.sqrt(2.0)) / 2 + density * (1 / scaled - 1 / root)
            else:  # after tilting, the observed value lies in the middle of a narrow distribution
                first, size = _convolve(number, odds, math.exp(tilt), work)
                far = 0.0
                for k in range(size):
                    if (first + k > cut) == (tilt > 0):
                        far += work[0, k] * math.exp(generating - tilt * (first + k))
            tails[unit, side] = far if (tilt > 0) == (side == 0) else 1.0 - far


@kernel(writes="work values")
def _invert(
    starts: np.ndarray,
    numbers: np.ndarray,
    odds: np.ndarray,
    units: np.ndarray,
    work: np.ndarray,
    values: np.ndarray,
) -> None:
    """Replaces uniform values [units, replicates] by the quantiles of each unit's zeros."""
    for row in range(len(units)):
        start, stop = starts[units[row]], starts[units[row] + 1]
        first, size = _convolve(numbers[start:stop], odds[start:stop], 1.0, work)
        for k in range(1, size):
            work[0, k] += work[0, k - 1]
        for replicate in range(values.shape[1]):
            below = 0
            for k in range(size - 1):
                below += work[0, k] < values[row, replicate]
            values[row, replicate] = first + below
