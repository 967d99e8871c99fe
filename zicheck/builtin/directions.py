"""From the features' correlations: their folds, and the principal directions outside each."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

FOLDS = 4

Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]

_USUAL_COMPONENTS, _MOST_COMPONENTS = 10, 50
# With fewer cells, components fit noise, and true NB genes are then rejected.
_CELLS_PER_COMPONENT, _CELLS_PER_CLEAR_COMPONENT = 25, 10
_FEATURES_PER_COMPONENT = 2
_SPARE_VECTORS = 10
_ITERATIONS = 6
_NOISE_MARGIN = 1.05
_CLEAR_Z = 5.0


class Correlations(NamedTuple):
    matrix: np.ndarray  # [features, features]
    spread: np.ndarray
    cells: int


def deal_folds(correlations: Correlations, order: np.ndarray) -> np.ndarray:
    """In turn, but apart from close partners: a cell type's few markers must explain each other."""
    matrix, _, cells = correlations
    closeness = np.square(matrix * matrix) * (matrix > _CLEAR_Z / np.sqrt(cells))
    fold, crowding = np.empty(len(order), np.int8), np.zeros((FOLDS, len(order)))
    sizes, room = [0] * FOLDS, -(-len(order) // FOLDS)
    for feature in order.tolist():
        choices = zip(crowding[:, feature].tolist(), sizes, range(FOLDS), strict=True)
        chosen = fold[feature] = min(choice for choice in choices if choice[1] < room)[2]
        crowding[chosen] += closeness[feature]
        sizes[chosen] += 1
    return fold


def loadings(
    correlations: Correlations, fold: np.ndarray, thorough: bool, seed: int, each: Map
) -> np.ndarray:
    """[FOLDS, features, components]; 0 for a fold's own features.

    `thorough` adds to the usual components all that stand out of the noise, as cell types do. Of
    a small panel it takes every one, since a lone marker does not stand out.
    """
    correlation, spread, cells = correlations
    others = len(fold) - np.bincount(fold, minlength=FOLDS).min()
    room = others // _FEATURES_PER_COMPONENT
    usual = most = min(_USUAL_COMPONENTS, cells // _CELLS_PER_COMPONENT, room)
    if thorough:
        most = min(_MOST_COMPONENTS, cells // _CELLS_PER_CLEAR_COMPONENT, room)
        if others <= min(_MOST_COMPONENTS, cells // _CELLS_PER_COMPONENT):
            usual = most = others
    found = np.zeros((FOLDS, len(fold), most), dtype=np.float32)

    def leave_out(left_out: int) -> int:
        used = np.flatnonzero(fold != left_out)
        rng, matrix = np.random.default_rng([seed, left_out]), correlation[used][:, used]
        # The largest eigenvalue that noise alone gives (Marchenko and Pastur).
        noise = _NOISE_MARGIN * (1 + np.sqrt(len(used) / cells)) ** 2
        values, vectors = _leading_vectors(matrix, usual, rng)
        if most > usual and values[usual] > noise:
            values, vectors = _leading_vectors(matrix, most, rng)
        found[left_out, used, : len(values)] = vectors[:, :most] / spread[used, None]
        return int((values[:most] > noise).sum())

    return found[..., : max(usual, *each(leave_out, range(FOLDS)))].copy() if most else found


def _leading_vectors(
    matrix: np.ndarray, number: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Descending eigenvalues and their vectors: `number` of them, and some rougher ones.

    By subspace iteration, which is many times quicker here than a full decomposition.
    """
    width = min(number + _SPARE_VECTORS, len(matrix))
    basis = rng.standard_normal((len(matrix), width), dtype=np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(matrix @ (matrix @ basis))[0]
    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    return values[::-1], basis @ vectors[:, ::-1]
