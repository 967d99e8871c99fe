"""Principal components that a gene's own counts have no part in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

FOLDS = 4
MOST_FEATURES = 1_000
LEAST_GENES = 20  # with fewer, library size and components would be the gene itself

_MOST_COMPONENTS = 10
_CELLS_PER_COMPONENT = 25  # more components fit noise, and true NB genes are then rejected
_FEATURES_PER_COMPONENT = 2
_CELLS_AT_ONCE = 2_500
_SPARE_VECTORS = 10
_ITERATIONS = 6


@dataclass(frozen=True)
class Components:
    features: np.ndarray  # ascending genes
    fold: np.ndarray  # of every gene
    loadings: np.ndarray  # [features, FOLDS, components]; 0 for a fold's own genes
    depth: float  # the library size that counts are scaled to

    @property
    def number(self) -> int:
        return self.loadings.shape[2]

    def project(self, counts: csr_array, library: np.ndarray) -> np.ndarray:
        """Scores [cells, FOLDS, components] of a block over all genes."""
        values = counts[:, self.features]
        sizes = np.repeat(library, np.diff(values.indptr))
        values.data = _transform(values.data, sizes, self.depth)
        flat = self.loadings.reshape(len(self.features), FOLDS * self.number)
        return (values @ flat).reshape(len(library), FOLDS, self.number)


def _transform(counts: np.ndarray, library: np.ndarray, depth: float) -> np.ndarray:
    """Zeros stay zeros, so that projecting a sparse block costs little."""
    values = counts.astype(np.float32)
    values *= (depth / np.maximum(library, 1)).astype(np.float32)
    values += 1  # NumPy's log has SIMD lanes, and its log1p has not
    return np.log(values, out=values)


def rank_genes(variability: np.ndarray, eligible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features, and every gene's fold: dealt by rank, so that gene order does not matter."""
    order = np.lexsort((-variability, ~eligible))
    fold = np.empty(len(order), dtype=np.int8)
    fold[order] = np.arange(len(order)) % FOLDS
    return np.sort(order[: min(MOST_FEATURES, eligible.sum())]), fold


def fit_components(
    counts: np.ndarray,
    library: np.ndarray,
    features: np.ndarray,
    fold: np.ndarray,
    seed: int,
    each: Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]],
) -> tuple[Components, np.ndarray]:
    """From counts [features, cells], with `each` to map over threads. Also gives their scores."""
    cells, others = int((library > 0).sum()), len(features) * (FOLDS - 1) // FOLDS
    number = min(_MOST_COMPONENTS, cells // _CELLS_PER_COMPONENT, others // _FEATURES_PER_COMPONENT)
    depth = float(np.median(library[library > 0])) if cells else 1.0
    loadings = np.zeros((len(features), FOLDS, number), dtype=np.float32)
    if not number:
        return Components(features, fold, loadings, depth), np.zeros((len(library), FOLDS, 0))
    chunks = [slice(at, at + _CELLS_AT_ONCE) for at in range(0, len(library), _CELLS_AT_ONCE)]

    def values(chunk: slice) -> np.ndarray:
        return _transform(counts[:, chunk], library[chunk], depth)

    def moments(chunk: slice) -> tuple[np.ndarray, np.ndarray]:
        some = values(chunk)
        return some.sum(axis=1), some @ some.T

    sums, products = zip(*each(moments, chunks), strict=True)
    total = np.sum(sums, axis=0, dtype=float)
    covariance = sum(products) - np.outer(total, total / cells)
    spread = np.sqrt(np.maximum(covariance.diagonal(), 1e-2))
    correlation = (covariance / np.outer(spread, spread)).astype(np.float32)

    def leave_out(left_out: int) -> None:
        used = np.flatnonzero(fold[features] != left_out)
        rng = np.random.default_rng([seed, left_out])
        vectors = _leading_vectors(correlation[used][:, used], number, rng)
        loadings[used, left_out] = vectors / spread[used, None]

    each(leave_out, range(FOLDS))
    flat = loadings.reshape(len(features), FOLDS * number)
    scores = np.concatenate(each(lambda chunk: values(chunk).T @ flat, chunks))
    return Components(features, fold, loadings, depth), scores.reshape(-1, FOLDS, number)


def _leading_vectors(matrix: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
    """By subspace iteration, which is many times quicker here than a full decomposition."""
    width = min(number + _SPARE_VECTORS, len(matrix))
    basis = rng.standard_normal((len(matrix), width), dtype=np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(matrix @ (matrix @ basis))[0]
    return basis @ np.linalg.eigh(basis.T @ matrix @ basis)[1][:, : -number - 1 : -1]
