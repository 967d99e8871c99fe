"""Centres of cell states by k-means, and each cell's weights on its nearest centres."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zicheck.maths.centres import NEIGHBOURS, add_to_centres, mix_centres, nearest_centres

_SPLIT_ITERATIONS, _ITERATIONS = 3, 2
_SOFTNESS = 1.5  # the width of the weights, in standard deviations of a squared distance
_CELLS_AT_ONCE = 512  # their distances stay in the cache
_FAR = 1e30  # the distance to a centre that only fills up a short list


@dataclass(frozen=True)
class Memberships:
    """Each cell's weights, which add up to 1, on a few groups: centres, or labels."""

    index: np.ndarray  # [cells, k], int32; the largest weight first
    weight: np.ndarray  # [cells, k], float32
    groups: int

    @classmethod
    def of_labels(cls, codes: np.ndarray, groups: int) -> "Memberships":
        return cls(codes.astype(np.int32)[:, None], np.ones((len(codes), 1), np.float32), groups)

    def take(self, rows: np.ndarray | slice) -> "Memberships":
        return Memberships(self.index[rows], self.weight[rows], self.groups)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Of values [cells, columns] in each group."""
        sums = np.zeros((self.groups, values.shape[1]), np.float32)
        add_to_centres(self.index, self.weight, values.astype(np.float32, copy=False), sums)
        return sums

    def mix(self, table: np.ndarray) -> np.ndarray:
        """Each cell's weighted average of a table [centres, columns]."""
        table = table.astype(np.float32, copy=False)
        out = np.empty((len(self.index), table.shape[1]), np.float32)
        mix_centres(self.index, self.weight, table, out)
        return out

    @cached_property
    def sizes(self) -> np.ndarray:
        """[groups, 1]: the cells in each, and at least one."""
        sizes = np.bincount(self.index.ravel(), self.weight.ravel(), self.groups)
        return np.maximum(sizes, 1).astype(np.float32)[:, None]

    def own_weight(self, sizes: np.ndarray) -> np.ndarray:
        """The weight of each cell's own value in `mix(sums(values) / sizes)`."""
        return np.vecdot(self.weight, self.weight / sizes[self.index, 0])


@dataclass(frozen=True)
class Centres:
    positions: np.ndarray  # [centres, coordinates]
    usual_distance: float  # squared, from a cell to its nearest centre

    def memberships(self, points: np.ndarray) -> Memberships:
        """Weights fall with distance, to 0 at the first centre that is left out.

        So they change smoothly from cell to cell. A cell far from all centres, whose state is
        noisy, has its weights spread more evenly.
        """
        index, distance = _nearest(points, self.positions, NEIGHBOURS + 1)
        least = distance[:, :1]
        width = (least + self.usual_distance) * (_SOFTNESS / points.shape[1] ** 0.5) + 1e-6
        weight = np.exp(np.maximum(least - distance, -60 * width) / width)
        weight = np.maximum(weight[:, :-1] - weight[:, -1:], 0)
        weight[:, 0] += 1e-6  # all of them may be equally far
        weight /= weight.sum(axis=1, keepdims=True)
        centres = len(self.positions)
        return Memberships(np.minimum(index[:, :-1], centres - 1), weight, centres)


def _nearest(points: np.ndarray, centres: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's k nearest centres, and the squared distances to them."""
    # With two more columns, one matrix product gives |point|² - 2 point·centre + |centre|².
    left = np.column_stack([points, np.vecdot(points, points), np.ones(len(points), np.float32)])
    right = np.zeros((left.shape[1], max(len(centres), k)), np.float32)
    right[-2], right[-1] = 1, _FAR
    right[:-2, : len(centres)] = -2 * centres.T
    right[-1, : len(centres)] = np.vecdot(centres, centres)
    index, distance = np.empty((len(points), k), np.int32), np.empty((len(points), k), np.float32)
    keys = np.empty(right.shape[1], np.uint32)
    for start in range(0, len(points), _CELLS_AT_ONCE):
        some = slice(start, start + _CELLS_AT_ONCE)
        products = left[some] @ right
        nearest_centres(np.abs(products, out=products), keys, index[some], distance[some])
    return index, distance


def k_means(points: np.ndarray, most: int) -> Centres:
    """With no random start, so that neither a seed nor the cells' order moves the centres."""
    positions = _bisect(points, most)
    with_ones = np.column_stack([points, np.ones(len(points), np.float32)])
    for _ in range(_ITERATIONS):
        index, distance = _nearest(points, positions, 1)
        sums = Memberships.of_labels(index[:, 0], len(positions)).sums(with_ones)
        sums = sums[sums[:, -1] > 0]
        positions = sums[:, :-1] / sums[:, -1:]
    return Centres(positions, float(np.median(distance)))


def _bisect(points: np.ndarray, most: int) -> np.ndarray:
    """Splits the cluster with the largest sum of squares in two, until there are `most`."""
    clusters: list[tuple[float, int, np.ndarray, np.ndarray, int]] = []

    def add(members: np.ndarray, origin: np.ndarray, number: int) -> None:
        shift = np.ones(len(members), np.float32) @ members / len(members)
        centre, deviations = origin + shift, np.subtract(members, shift, out=members)
        squares = np.einsum("ij,ij->j", deviations, deviations)
        heapq.heappush(
            clusters, (-squares.sum(), number, centre, deviations, int(squares.argmax()))
        )

    add(points.copy(), np.zeros(points.shape[1], np.float32), 0)
    for split in range(1, most):
        _, _, centre, deviations, widest = clusters[0]
        side = deviations[:, widest] > 0
        for _ in range(_SPLIT_ITERATIONS):
            if not 0 < (size := np.count_nonzero(side)) < len(side):
                break
            total = side.astype(np.float32) @ deviations
            first, second = total / size, -total / (len(side) - size)
            side = deviations @ (first - second) > (first @ first - second @ second) / 2
        if side.all() or not side.any():  # the cells that are left are all alike
            break
        heapq.heappop(clusters)
        add(deviations.compress(side, axis=0), centre, 2 * split - 1)
        add(deviations.compress(~side, axis=0), centre, 2 * split)
    return np.array([centre for _, _, centre, _, _ in clusters])
