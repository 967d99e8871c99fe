"""A gene's cells as fewer weighted rows, for fits without covariates.

Cells with the same small count and a near log offset become two rows that keep their number and
the first three moments of that offset. This is Gauss's quadrature, so a sum over the cells of any
smooth function of the offset stays nearly exact.
"""

import math
from typing import Any

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.elementary import log
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES, ZEROS
from zicheck.maths.simd import pointer

POOLED = 8  # counts from here on keep a row each
MOST_BINS = 2_048

_LEAST_BINS, _WIDEST_BIN = 64, 1 / 24  # over a gene's log offsets
_NO_VARIANCE = 1e-8  # with a bin's width as the unit
_GRAIN = 2.0**20  # weights are multiples of its reciprocal, so that their sums are exact


@kernel(writes="logs moments rows lengths")
def pool_cells(
    counts: np.ndarray,  # [genes, cells]
    exposure: np.ndarray,  # [genes or 1, cells]; entries with 0 are left out
    logs: np.ndarray,  # [cells]: work space
    moments: np.ndarray,  # [MOST_BINS + 1, POOLED, 4]: work space of zeros
    rows: np.ndarray,  # [genes × cells, 3]: count, weight, log offset; gene after gene
    lengths: np.ndarray,  # [genes]
) -> None:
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
            if given[k] > 0 and y[k] >= POOLED:
                out[3 * done], out[3 * done + 1], out[3 * done + 2] = y[k], 1.0, offsets[k]
                done += 1
            elif given[k] > 0:
                place = (offsets[k] - low) * (1 / width)
                sums, x = pointer(moments, (int(place) * POOLED + y[k]) * 4), place - int(place)
                sums[0] += 1.0
                sums[1] += x
                sums[2] += x * x
                sums[3] += x * x * x
        for slot in range(min(int(span / width) + 2, len(moments)) * POOLED):
            sums = pointer(moments, slot * 4)
            if sums[0] == 0:
                continue
            number, mean, square = sums[0], sums[1] / sums[0], sums[2] / sums[0]
            variance, centre = square - mean * mean, low + (slot // POOLED + mean) * width
            if variance > _NO_VARIANCE:
                lean = (sums[3] / number - mean * (3 * square - 2 * mean * mean)) / variance / 2
                reach = math.sqrt(variance + lean * lean)
                upper = np.rint(number * (reach - lean) / (2 * reach) * _GRAIN) / _GRAIN
                out[3 * done], out[3 * done + 1] = slot % POOLED, upper
                out[3 * done + 2] = centre + (lean + reach) * width
                number, centre, done = number - upper, centre + (lean - reach) * width, done + 1
            out[3 * done], out[3 * done + 1], out[3 * done + 2] = slot % POOLED, number, centre
            done += 1
            sums[0] = sums[1] = sums[2] = sums[3] = 0.0
        lengths[gene] = done - first


@formula
def put_row(data: Any, stride: int, row: int, count: float, weight: float, offset: float) -> None:
    """Into one gene's rows, laid out as in `maths.likelihood`."""
    data[COUNTS * stride + row], data[OFFSET * stride + row] = count * weight, offset
    data[ZEROS * stride + row] = weight if count == 0 else 0.0
    data[POSITIVES * stride + row] = 0.0 if count == 0 else weight


CLASSES, OFFSET_BINS = 96, 256
_ROWS, _FIRST, _WEIGHT, _X, _XX, _XXX, _Y, _XY, _YY = range(9)
SUMS = 9


@kernel(writes="sums slots pooled pooled_lengths histogram")
def pool_rows(
    rows: np.ndarray,  # [genes, 4, rows], each of equal counts
    lengths: np.ndarray,  # [genes]
    widths: np.ndarray,  # [genes]: of a pool, in log offset and from POOLED on in log count
    sums: np.ndarray,  # [CLASSES × OFFSET_BINS, SUMS]: work space of zeros
    slots: np.ndarray,  # [rows]: work space
    pooled: np.ndarray,  # as `rows`
    pooled_lengths: np.ndarray,
    histogram: np.ndarray,  # [genes, 2, POOLED + rows], of zeros: as in `maths.likelihood`
) -> None:
    stride, columns = rows.shape[2], histogram.shape[2]
    for gene in range(len(rows)):
        totals, out = pointer(rows, gene * 4 * stride), pointer(pooled, gene * 4 * stride)
        zeros = pointer(rows, (gene * 4 + ZEROS) * stride)
        positives = pointer(rows, (gene * 4 + POSITIVES) * stride)
        offsets = pointer(rows, (gene * 4 + OFFSET) * stride)
        size, width, slot_of = lengths[gene], widths[gene], pointer(slots, 0)
        highest = -math.inf
        for k in range(size):
            highest = max(highest, offsets[k])
        origin = (np.floor(highest / width) + 1 - OFFSET_BINS) * width
        for k in range(size):
            count = _count(totals[k], max(positives[k], 1e-300))
            large = POOLED + log(max(count / POOLED, 1.0)) / width
            kind = int(count if _is_small(count) else min(large, CLASSES - 1))
            place = int(min(max((offsets[k] - origin) / width, 0.0), OFFSET_BINS - 1))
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
            if own[_ROWS] <= (2 if own[_YY] == 0 else 4):  # pooling would save no row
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

        values, used = pointer(histogram, gene * 2 * columns), POOLED - 1
        for k in range(used):
            values[k] = k + 1
        for k in range(done):
            weight = out[POSITIVES * stride + k]
            count = _count(out[k], max(weight, 1e-300))
            if not _is_small(count):
                values[used], values[columns + used] = count, weight
                used += 1
            elif count > 0:
                values[columns + int(count) - 1] += weight


@formula
def _is_small(count: float) -> bool:
    """Such a count is only pooled with its equals."""
    return (count < POOLED) & (count == np.rint(count))


@formula
def _count(total: float, weight: float) -> float:
    """A row's count. A whole number stays one, despite the rounding of count × weight."""
    count = total / weight
    return np.rint(count) if abs(count - np.rint(count)) < 1e-9 else count


@formula
def _put_pool(data: Any, stride: int, row: int, sums: Any, origin: float) -> int:
    """Writes a pool's rows from `row` on, and returns the next free one.

    Two offsets keep the first three moments of the pool's. At each, the count is its regression
    on the offset, plus and minus the residual standard deviation.
    """
    number = sums[_WEIGHT]
    x, square, y = sums[_X] / number, sums[_XX] / number, sums[_Y] / number
    variance, covariance = square - x * x, sums[_XY] / number - x * y
    slope = skew = reach = upper = 0.0
    if variance > _NO_VARIANCE:
        slope = covariance / variance
        skew = (sums[_XXX] / number - x * (3 * square - 2 * x * x)) / variance / 2
        reach = math.sqrt(variance + skew * skew)
        upper = np.rint(number * (reach - skew) / (2 * reach) * _GRAIN) / _GRAIN
    residual = math.sqrt(max(sums[_YY] / number - y * y - slope * covariance, 0.0))
    for node in range(2):
        weight, away = (upper, skew + reach) if node else (number - upper, skew - reach)
        count, offset = sums[_FIRST] + y + slope * away, origin + x + away
        if weight > 0 and sums[_YY] > 0:
            put_row(data, stride, row, max(count - residual, 1.0), weight / 2, offset)
            put_row(data, stride, row + 1, max(count + residual, 1.0), weight / 2, offset)
            row += 2
        elif weight > 0:
            put_row(data, stride, row, count, weight, offset)
            row += 1
    return row
