"""Library sizes and principal components that a gene's own counts have no part in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

FOLDS = 4
MOST_FEATURES = 1_000
LEAST_GENES = 20  # with fewer, library size and components would be the gene itself

_USUAL_COMPONENTS, _MOST_COMPONENTS = 10, 50
# With fewer cells, components fit noise, and true NB genes are then rejected.
_CELLS_PER_COMPONENT, _CELLS_PER_CLEAR_COMPONENT = 25, 10
_FEATURES_PER_COMPONENT = 2
_CELLS_AT_ONCE = 2_500
_SPARE_VECTORS = 10
_ITERATIONS = 6
_NOISE_MARGIN = 1.05

_Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]


class Scores(NamedTuple):
    """What the genes outside each fold say of the cells."""

    library: np.ndarray  # [FOLDS, cells]
    components: np.ndarray  # [FOLDS, cells, components]


@dataclass(frozen=True)
class Components:
    features: np.ndarray  # ascending genes
    fold: np.ndarray  # of every gene
    loadings: np.ndarray  # [FOLDS, features, components]; 0 for a fold's own genes
    depth: np.ndarray  # [FOLDS]: the library size that counts are scaled to

    @property
    def number(self) -> int:
        return self.loadings.shape[2]

    def project(self, counts: csr_array, library: np.ndarray) -> Scores:
        """Of a block over all genes."""
        values = counts[:, self.features]
        rest = _library_of_others(library, (values @ _members(self.fold[self.features]).T).T)
        data, lengths, scores = values.data, np.diff(values.indptr), []
        for size, depth, loadings in zip(rest, self.depth, self.loadings, strict=True):
            values.data = _transform(data, np.repeat(_factors(size, depth), lengths))
            scores.append(values @ loadings)
        return Scores(rest, np.array(scores))


def _members(fold: np.ndarray) -> np.ndarray:
    return (fold == np.arange(FOLDS)[:, None]).astype(np.int64)


def _library_of_others(library: np.ndarray, fold_totals: np.ndarray) -> np.ndarray:
    """Only an empty cell gets 0.

    Regressed on a total that it is part of, an abundant gene's lowest counts are too low for the
    fit, and plain NB zeros pass for extra ones.
    """
    return np.maximum(library - fold_totals, library > 0)


def _factors(library: np.ndarray, depth: float) -> np.ndarray:
    return (depth / np.maximum(library, 1)).astype(np.float32)


def _transform(counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Zeros stay zeros, so that projecting a sparse block costs little."""
    values = counts.astype(np.float32)
    values *= factors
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
    all_clear: bool,
    seed: int,
    each: _Map,
) -> tuple[Components, Scores]:
    """From counts [features, cells], with `each` to map over threads.

    `all_clear` adds to the usual number those that stand out of the noise, as cell types do.
    """
    own, filled = fold[features], library > 0
    cells, room = filled.sum(), len(features) * (FOLDS - 1) // FOLDS // _FEATURES_PER_COMPONENT
    usual = min(_USUAL_COMPONENTS, cells // _CELLS_PER_COMPONENT, room)
    most = min(_MOST_COMPONENTS, cells // _CELLS_PER_CLEAR_COMPONENT, room) if all_clear else usual
    totals = each(lambda number: counts[own == number].sum(axis=0), range(FOLDS))
    rest = _library_of_others(library, np.array(totals))
    depth = np.median(rest[:, filled], axis=1) if filled.any() else np.ones(FOLDS)
    loadings = np.zeros((FOLDS, len(features), 0), np.float32)
    if usual:
        loadings = _loadings(_correlations(counts, library, each), own, usual, most, seed, each)

    def score(number: int) -> np.ndarray:
        used, factors = own != number, _factors(rest[number], depth[number])
        chunks = (_transform(counts[used, cells], factors[cells]) for cells in _chunks(library))
        return np.concatenate([values.T @ loadings[number, used] for values in chunks])

    scores = Scores(rest, np.array(each(score, range(FOLDS))))
    return Components(features, fold, loadings, depth), scores


def _chunks(library: np.ndarray) -> list[slice]:
    return [slice(at, at + _CELLS_AT_ONCE) for at in range(0, len(library), _CELLS_AT_ONCE)]


class _Correlations(NamedTuple):
    matrix: np.ndarray
    spread: np.ndarray
    cells: int


def _correlations(counts: np.ndarray, library: np.ndarray, each: _Map) -> _Correlations:
    """At the whole library size, for all folds: directions carry no single cell's count."""
    cells, factors = (library > 0).sum(), _factors(library, np.median(library[library > 0]))

    def moments(chunk: slice) -> tuple[np.ndarray, np.ndarray]:
        some = _transform(counts[:, chunk], factors[chunk])
        return some.sum(axis=1), some @ some.T

    sums, products = zip(*each(moments, _chunks(library)), strict=True)
    total = np.sum(sums, axis=0, dtype=float)
    covariance = sum(products) - np.outer(total, total / cells)
    spread = np.sqrt(np.maximum(covariance.diagonal(), 1e-2))
    return _Correlations((covariance / np.outer(spread, spread)).astype(np.float32), spread, cells)


def _loadings(
    correlations: _Correlations, fold: np.ndarray, usual: int, most: int, seed: int, each: _Map
) -> np.ndarray:
    correlation, spread, cells = correlations
    loadings = np.zeros((FOLDS, len(fold), most), dtype=np.float32)

    def leave_out(left_out: int) -> int:
        used = np.flatnonzero(fold != left_out)
        rng, matrix = np.random.default_rng([seed, left_out]), correlation[used][:, used]
        # The largest eigenvalue that noise alone gives (Marchenko and Pastur).
        noise = _NOISE_MARGIN * (1 + np.sqrt(len(used) / cells)) ** 2
        values, vectors = _leading_vectors(matrix, usual, rng)
        if most > usual and values[usual] > noise:
            values, vectors = _leading_vectors(matrix, most, rng)
        loadings[left_out, used, : len(values)] = vectors[:, :most] / spread[used, None]
        return int((values[:most] > noise).sum())

    return loadings[..., : max(usual, *each(leave_out, range(FOLDS)))].copy()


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
