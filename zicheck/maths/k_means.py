"""Kernels of k-means: a start by repeated splitting, and each point's nearest centres."""

from typing import Any

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.lanes import LANES, convert, load, store, swap_bits, total, where
from zicheck.maths.simd import pointer, scratch

MOST_CENTRES = 512  # a power of two
NEAREST = 7  # centres that are found for each point: its neighbours, and the next one

_LAST_BITS = MOST_CENTRES - 1
_FAR = int(np.float32(1e30).view(np.int32)) & ~_LAST_BITS  # fills up a short list, as centre 0
_SPLIT_ITERATIONS = 3


@kernel(writes="index distance")
def nearest_centres(
    points: np.ndarray,  # [coordinates, points]
    centres: np.ndarray,  # [centres, coordinates]
    index: np.ndarray,  # [NEAREST, points]
    distance: np.ndarray,  # [NEAREST, points]: squared, ascending, to four digits
) -> None:
    """A centre's number replaces the last bits of its distance, so that they are sorted as one."""
    coordinates, cells = points.shape
    own, keys = scratch(4, np.float32), scratch(1, np.int32)
    for first in range(0, cells, LANES):
        for axis in range(coordinates):
            store(own, axis * LANES, LANES, load(points, axis * cells + first, cells - first))
        for rank in range(NEAREST):
            store(keys, rank * LANES, LANES, _FAR)
        for centre in range(len(centres)):
            position, square = pointer(centres, centre * coordinates), convert(0.0, np.float32)
            for axis in range(coordinates):
                gap = load(own, axis * LANES, LANES) - position[axis]
                square += gap * gap
            key = swap_bits(square) & ~_LAST_BITS | centre
            for rank in range(NEAREST):
                held = load(keys, rank * LANES, LANES)
                store(keys, rank * LANES, LANES, where(key < held, key, held))
                key = where(key < held, held, key)
        for rank in range(NEAREST):
            key = load(keys, rank * LANES, LANES)
            store(index, rank * cells + first, cells - first, key & _LAST_BITS)
            store(distance, rank * cells + first, cells - first, swap_bits(key & ~_LAST_BITS))


@kernel(writes="points sides spans centres squares")
def bisect(
    points: np.ndarray,  # [points, padded coordinates]: reordered, and moved to their centres
    sides: np.ndarray,  # [points], float32: work space
    spans: np.ndarray,  # [most centres, 2]: each cluster's range of points
    centres: np.ndarray,  # [most centres, padded coordinates], of zeros
    squares: np.ndarray,  # as `centres`: each cluster's sums of squares
) -> int:
    """Splits the cluster with the largest sum of squares in two, until there are enough.

    Returns their number, which is less where the points that are left are all alike.
    """
    width, side = points.shape[1], pointer(sides, 0)
    spans[0, 0], spans[0, 1] = 0, len(points)
    parent, clusters, spreads = 0, 1, scratch(2, np.float32)
    while True:
        for half in range(min(clusters, 2)):
            cluster = parent if half else clusters - 1
            spreads[cluster] = _centre(
                pointer(points, spans[cluster, 0] * width),
                spans[cluster, 1] - spans[cluster, 0],
                width,
                pointer(centres, cluster * width),
                pointer(squares, cluster * width),
            )
        if clusters == len(spans):
            return clusters
        widest = 0
        for cluster in range(clusters):
            parent = cluster if spreads[cluster] > spreads[parent] else parent
        for axis in range(width):
            widest = axis if squares[parent, axis] > squares[parent, widest] else widest
        start, size = spans[parent, 0], spans[parent, 1] - spans[parent, 0]
        members = pointer(points, start * width)
        if not 0 < _choose_sides(members, size, width, widest, side) < size:
            return clusters
        middle = start + _sort_by_side(members, size, width, side)
        spans[clusters, 0], spans[clusters, 1], spans[parent, 1] = middle, start + size, middle
        for first in range(0, width, LANES):
            held = load(centres, parent * width + first, LANES)
            store(centres, clusters * width + first, LANES, held)
        clusters += 1


@formula
def _centre(members: Any, size: int, width: int, centre: Any, squares: Any) -> np.float32:
    """Moves the members' mean from them to their centre. Returns their sum of squares."""
    spread = np.float32(0)
    for first in range(0, width, LANES):
        shift = square = convert(0.0, np.float32)
        for k in range(size):
            shift += load(members, k * width + first, LANES)
        shift /= size
        for k in range(size):
            deviation = load(members, k * width + first, LANES) - shift
            store(members, k * width + first, LANES, deviation)
            square += deviation * deviation
        store(centre, first, LANES, load(centre, first, LANES) + shift)
        store(squares, first, LANES, square)
        spread += total(square)
    return spread


@formula
def _choose_sides(members: Any, size: int, width: int, widest: int, side: Any) -> int:
    """By 2-means from a cut across the widest axis. Returns the number on side 1."""
    normal, level, ones = scratch(1, np.float32), np.float32(0), 0
    for first in range(0, width, LANES):
        store(normal, first, LANES, 0.0)
    normal[widest] = 1
    for _ in range(_SPLIT_ITERATIONS + 1):
        ones = 0
        for k in range(size):
            along = convert(0.0, np.float32)
            for first in range(0, width, LANES):
                along += load(members, k * width + first, LANES) * load(normal, first, LANES)
            beyond = total(along) > level
            side[k], ones = beyond, ones + beyond
        if not 0 < ones < size:
            break
        level = np.float32(0)
        for first in range(0, width, LANES):
            sums = convert(0.0, np.float32)
            for k in range(size):
                sums += load(members, k * width + first, LANES) * side[k]
            one, other = sums / ones, sums / (ones - size)  # all members add up to 0
            store(normal, first, LANES, one - other)
            level += total((one * one - other * other) * 0.5)
    return ones


@formula
def _sort_by_side(members: Any, size: int, width: int, side: Any) -> int:
    """Side 1 comes first. Returns its size."""
    done = 0
    for k in range(size):
        for first in range(0, width, LANES):
            earlier, own = done * width + first, k * width + first
            held, new = load(members, earlier, LANES), load(members, own, LANES)
            store(members, own, LANES, where(side[k] > 0, held, new))
            store(members, earlier, LANES, where(side[k] > 0, new, held))
        done += side[k] > 0
    return done
