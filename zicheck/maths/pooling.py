"""A gene's cells as fewer weighted rows, for fits without covariates.

A pool of cells with near log offsets becomes two offsets that keep the pool's number of cells
and its first three moments. This is Gaussian quadrature, so a sum over the cells of any smooth
function of the offset stays nearly exact.
"""

import math
from typing import Any

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import log
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES, ZEROS
from zicheck.maths.simd import pointer

SMALL = 8  # a count below it is only pooled with its equals
MOST_BINS = 2_048  # of a gene's log offsets, in `pool_cells`
CLASSES, OFFSET_BINS, SUMS = 96, 256, 9  # the work space of `pool_rows`

_LEAST_BINS, _WIDEST_BIN = 64, 1 / 24
_NO_VARIANCE = 1e-8
_GRAIN = 2.0**20  # weights are multiples of its reciprocal, so that their sums are exact
# A pool's sums. x is the log offset from its bin's edge, and y the count less the pool's first.
_ROWS, _FIRST, _WEIGHT, _X, _XX, _XXX, _Y, _XY, _YY = range(SUMS)


@formula
def _two_points(number: float, x: float, xx: float, xxx: float) -> tuple[float, float, float]:
    """From the number and the sums of the powers: the two points, and the upper one's weight."""
    mean, square = x / number, xx / number
    variance = square - mean * mean
    if variance <= _NO_VARIANCE:
        return mean, mean, 0.0
    skew = (xxx / number - mean * (3 * square - 2 * mean * mean)) / variance / 2
    half_gap = math.sqrt(variance + skew * skew)
    weight = np.rint(number * (half_gap - skew) / (2 * half_gap) * _GRAIN) / _GRAIN
    return mean + skew - half_gap, mean + skew + half_gap, weight


@kernel(writes="logs moments rows lengths")
def pool_cells(
    counts: np.ndarray,  # [genes, cells]
    exposure: np.ndarray,  # [genes or 1, cells]; entries with 0 are left out
    logs: np.ndarray,  # [cells]: work space
    moments: np.ndarray,  # [MOST_BINS + 1, SMALL, 4]: work space of zeros
    rows: np.ndarray,  # [genes × cells, 3]: count, weight, log offset; gene after gene
    lengths: np.ndarray,  # [genes]
) -> None:
    """Keeps every count as it is, for `compare`'s frequencies: each large one has its own row."""
    genes, cells = counts.shape
    offsets, out, done = pointer(logs, 0), pointer(rows, 0), 0
    low = high = 0.0
    for gene in range(genes):
        y, given = pointer(counts, gene * cells), pointer(exposure, gene % len(exposure) * cells)
        if gene < len(exposure):
            low, high = math.inf, -math.inf
            for k in range(cells):
                offsets[k] = log(np.float64(given[k]))
            for k in range(cells):
                if given[k] > 0:
                    low, high = min(low, offsets[k]), max(high, offsets[k])
        span = max(high - low, 1e-12)
        width = max(min(span / _LEAST_BINS, _WIDEST_BIN), span / MOST_BINS)
        first = done
        for k in range(cells):
            if given[k] > 0 and y[k] >= SMALL:
                out[3 * done], out[3 * done + 1], out[3 * done + 2] = y[k], 1.0, offsets[k]
                done += 1
            elif given[k] > 0:
                place = (offsets[k] - low) * (1 / width)
                sums, x = pointer(moments, (int(place) * SMALL + y[k]) * 4), place - int(place)
                sums[0] += 1.0
                sums[1] += x
                sums[2] += x * x
                sums[3] += x * x * x
        for slot in range(min(int(span / width) + 2, len(moments)) * SMALL):
            sums = pointer(moments, slot * 4)
            if sums[0] == 0:
                continue
            lower, upper, upper_weight = _two_points(sums[0], sums[1], sums[2], sums[3])
            for x, weight in ((upper, upper_weight), (lower, sums[0] - upper_weight)):
                if weight > 0:
                    out[3 * done], out[3 * done + 1] = slot % SMALL, weight
                    out[3 * done + 2] = low + (slot // SMALL + x) * width
                    done += 1
            sums[0] = sums[1] = sums[2] = sums[3] = 0.0
        lengths[gene] = done - first


@kernel(writes="sums slots pooled pooled_lengths histogram")
def pool_rows(
    rows: np.ndarray,  # [genes, 4, rows], as in `maths.likelihood`
    lengths: np.ndarray,  # [genes]
    width: float,  # of a pool, in log offset and in log count
    sums: np.ndarray,  # [CLASSES × OFFSET_BINS, SUMS]: work space of zeros
    slots: np.ndarray,  # [rows]: work space
    pooled: np.ndarray,  # as `rows`
    pooled_lengths: np.ndarray,
    histogram: np.ndarray,  # [genes, 2, SMALL + rows], of zeros: as in `maths.likelihood`
) -> None:
    """Pools near large counts too, so the number of rows stays small however large they are.

    A pool of so few rows that pooling would save none is left as it is. That keeps outliers exact.
    """
    stride, columns = rows.shape[2], histogram.shape[2]
    for gene in range(len(rows)):
        totals, out = pointer(rows, gene * 4 * stride), pointer(pooled, gene * 4 * stride)
        zeros = pointer(rows, (gene * 4 + ZEROS) * stride)
        positives = pointer(rows, (gene * 4 + POSITIVES) * stride)
        offsets = pointer(rows, (gene * 4 + OFFSET) * stride)
        size, slot_of = lengths[gene], pointer(slots, 0)
        highest, per_width = -math.inf, 1 / width
        for k in range(size):
            highest = max(highest, offsets[k])
        origin = (np.floor(highest * per_width) + 1 - OFFSET_BINS) * width
        for k in range(size):
            count = _count(totals[k], positives[k])
            large = SMALL + log(max(count / SMALL, 1.0)) * per_width
            kind = int(count if _is_small(count) else min(large, CLASSES - 1))
            place = int(min(max((offsets[k] - origin) * per_width, 0.0), OFFSET_BINS - 1))
            slot_of[k] = kind * OFFSET_BINS + place if zeros[k] + positives[k] > 0 else -1
        for k in range(size):
            if slot_of[k] < 0:
                continue
            own, weight = pointer(sums, slot_of[k] * SUMS), zeros[k] + positives[k]
            count = _count(totals[k], weight)
            own[_FIRST] = count if own[_ROWS] == 0 else own[_FIRST]
            x, y = offsets[k] - origin - slot_of[k] % OFFSET_BINS * width, count - own[_FIRST]
            own[_ROWS] += 1.0
            own[_WEIGHT] += weight
            own[_X] += weight * x
            own[_XX] += weight * x * x
            own[_XXX] += weight * x * x * x
            own[_Y] += weight * y
            own[_XY] += weight * x * y
            own[_YY] += weight * y * y
        done = 0
        for k in range(size):
            own = pointer(sums, max(slot_of[k], 0) * SUMS)
            if slot_of[k] < 0 or own[_ROWS] == 0:
                continue
            if own[_ROWS] <= (2 if own[_YY] == 0 else 4):
                weight = zeros[k] + positives[k]
                put_row(out, stride, done, _count(totals[k], weight), weight, offsets[k])
                done += 1
            else:
                done = _put_pool(out, stride, done, own, origin + slot_of[k] % OFFSET_BINS * width)
                own[_ROWS] = 0.0
        for k in range(size):
            own = pointer(sums, max(slot_of[k], 0) * SUMS)
            for term in range(SUMS):
                own[term] = 0.0
        pooled_lengths[gene] = done

        values, used = pointer(histogram, gene * 2 * columns), SMALL - 1
        for k in range(used):
            values[k] = k + 1
        for k in range(done):
            weight = out[POSITIVES * stride + k]
            count = _count(out[k], weight)
            if not _is_small(count):
                values[used], values[columns + used] = count, weight
                used += 1
            elif count > 0:
                values[columns + int(count) - 1] += weight


@formula
def put_row(data: Any, stride: int, row: int, count: float, weight: float, offset: float) -> None:
    """Into one gene's rows."""
    data[COUNTS * stride + row], data[OFFSET * stride + row] = count * weight, offset
    data[ZEROS * stride + row] = weight if count == 0 else 0.0
    data[POSITIVES * stride + row] = 0.0 if count == 0 else weight


@formula
def _is_small(count: float) -> bool:
    return (count < SMALL) & (count == np.rint(count))


@formula
def _count(total: float, weight: float) -> float:
    """A row's count. A whole number stays one, despite the rounding of count × weight."""
    count = total / max(weight, 1e-300)
    return np.rint(count) if abs(count - np.rint(count)) < 1e-9 else count


@formula
def _put_pool(data: Any, stride: int, row: int, sums: Any, edge: float) -> int:
    """Writes a pool's rows from `row` on, and returns the next free one.

    At each of the two offsets, the counts are their regression on the offset, plus and minus the
    residual standard deviation. That keeps their mean, variance and covariance with the offset.
    """
    number = sums[_WEIGHT]
    lower, upper, upper_weight = _two_points(number, sums[_X], sums[_XX], sums[_XXX])
    x, y = sums[_X] / number, sums[_Y] / number
    covariance = sums[_XY] / number - x * y
    slope = covariance / (sums[_XX] / number - x * x) if upper > lower else 0.0
    residual = math.sqrt(max(sums[_YY] / number - y * y - slope * covariance, 0.0))
    for at, weight in ((lower, number - upper_weight), (upper, upper_weight)):
        count = sums[_FIRST] + y + slope * (at - x)
        if weight > 0 and sums[_YY] > 0:
            put_row(data, stride, row, max(count - residual, 1.0), weight / 2, edge + at)
            put_row(data, stride, row + 1, max(count + residual, 1.0), weight / 2, edge + at)
            row += 2
        elif weight > 0:
            put_row(data, stride, row, count, weight, edge + at)
            row += 1
    return row
