"""Centres of cell states by k-means, and each cell's weights on its nearest centres."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zicheck.maths.centres import add_to_centres, mix_centres
from zicheck.maths.k_means import NEAREST, bisect, nearest_centres
from zicheck.maths.lanes import padded

_ITERATIONS = 2
_SOFTNESS = 1.5  # the width of the weights, in standard deviations of a squared distance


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

    @cached_property
    def own_weight(self) -> np.ndarray:
        """The weight of each cell's own value in `mix(sums(values) / sizes)`."""
        return np.einsum("ck,ck->c", self.weight, self.weight / self.sizes[:, 0].take(self.index))


@dataclass(frozen=True)
class Centres:
    positions: np.ndarray  # [centres, coordinates]
    usual_distance: float  # squared, from a cell to its nearest centre

    def memberships(self, points: np.ndarray) -> Memberships:
        """Weights fall with distance, to 0 at the first centre that is left out.

        So they change smoothly from cell to cell. A cell far from all centres, whose state is
        noisy, has its weights spread more evenly.
        """
        index, distance = _nearest(points, self.positions)
        least = distance[0]
        width = (least + self.usual_distance) * (_SOFTNESS / points.shape[1] ** 0.5) + 1e-6
        weight = np.exp(np.maximum(least - distance, -60 * width) / width)
        weight = np.maximum(weight[:-1] - weight[-1], 0)
        weight[0] += 1e-6  # all of them may be equally far
        weight /= weight.sum(axis=0)
        return Memberships(index[:-1].T.copy(), weight.T.copy(), len(self.positions))


def _nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[NEAREST, points]: each point's nearest centres, and the squared distances to them."""
    shape = NEAREST, len(points)
    index, distance = np.empty(shape, np.int32), np.empty(shape, np.float32)
    nearest_centres(points.T, centres, index, distance)
    return index, distance


def k_means(points: np.ndarray, most: int) -> Centres:
    """With no random start, so that neither a seed nor the cells' order moves the centres."""
    positions = _bisect(points, most)
    with_ones = np.column_stack([points, np.ones(len(points), np.float32)])
    for _ in range(_ITERATIONS):
        index, distance = _nearest(points, positions)
        sums = Memberships.of_labels(index[0], len(positions)).sums(with_ones)
        sums = sums[sums[:, -1] > 0]
        positions = sums[:, :-1] / sums[:, -1:]
    return Centres(positions, float(np.median(distance[0])))


def _bisect(points: np.ndarray, most: int) -> np.ndarray:
    (cells, coordinates), most = points.shape, max(most, 1)
    members = np.zeros((cells, padded(coordinates)), np.float32)
    members[:, :coordinates] = points
    centres, squares = np.zeros((2, most, members.shape[1]), np.float32)
    sides, spans = np.empty(cells, np.float32), np.empty((most, 2), np.int64)
    return centres[: bisect(members, sides, spans, centres, squares), :coordinates]
