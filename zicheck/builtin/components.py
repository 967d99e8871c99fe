"""Library sizes and principal components that a gene's own counts have no part in."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from zicheck.builtin.directions import FOLDS, Correlations, Map, deal_folds, loadings

MOST_FEATURES = 1_000

_CELLS_AT_ONCE = 2_500


class Scores(NamedTuple):
    """What the genes outside each fold say of the cells."""

    library: np.ndarray  # [FOLDS, cells]
    components: np.ndarray  # [FOLDS, cells, components]


@dataclass(frozen=True)
class Components:
    features: np.ndarray  # ascending genes
    fold: np.ndarray  # of every gene; 0 for those that are no features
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
        for size, depth, weights in zip(rest, self.depth, self.loadings, strict=True):
            values.data = _transform(data, np.repeat(_factors(size, depth), lengths))
            scores.append(values @ weights)
        return Scores(rest, np.array(scores))


def _members(fold: np.ndarray) -> np.ndarray:
    return (fold == np.arange(FOLDS)[:, None]).astype(np.int64)


def _library_of_others(library: np.ndarray, fold_totals: np.ndarray) -> np.ndarray:
    """Only an empty cell gets 0.

    Regressed on a total that it is part of, an abundant gene's lowest counts are too low for the
    fit, and plain NB zeros pass for extra ones.
    """
    return np.maximum(library - fold_totals, library > 0)


def _usual_depth(library: np.ndarray) -> float:
    """The library size of the median count. The median cell can be an empty droplet."""
    return float(np.quantile(library, 0.5, weights=library, method="inverted_cdf"))


def _factors(library: np.ndarray, depth: float) -> np.ndarray:
    return (depth / np.maximum(library, 1)).astype(np.float32)


def _transform(counts: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Zeros stay zeros, so that projecting a sparse block costs little."""
    values = counts.astype(np.float32)
    values *= factors
    values += 1  # NumPy's log has SIMD lanes, and its log1p has not
    return np.log(values, out=values)


def most_variable(variability: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """The features, ascending."""
    order = np.lexsort((-variability, ~eligible))
    return np.sort(order[: min(MOST_FEATURES, eligible.sum())])


def fit_components(
    counts: np.ndarray,
    library: np.ndarray,
    features: np.ndarray,
    variability: np.ndarray,
    thorough: bool,
    seed: int,
    each: Map,
) -> tuple[Components, Scores]:
    """From counts [features, cells], with `each` to map over threads."""
    fold = np.zeros(len(variability), np.int8)
    if not counts.any():
        none = Scores(np.tile(library, (FOLDS, 1)), np.zeros((FOLDS, len(library), 0)))
        return Components(features, fold, np.zeros((FOLDS, len(features), 0)), np.ones(FOLDS)), none
    correlations = _correlations(counts, library, each)
    # By rank, so that the genes' order does not matter.
    own = deal_folds(correlations, np.argsort(-variability[features], stable=True))
    fold[features] = own
    weights = loadings(correlations, own, thorough, seed, each)

    def score(number: int) -> tuple[float, np.ndarray, np.ndarray]:
        totals = [counts[own == number, cells].sum(axis=0) for cells in _chunks(library)]
        rest = _library_of_others(library, np.concatenate(totals))
        depth = _usual_depth(rest)
        used, factors = own != number, _factors(rest, depth)
        chunks = (_transform(counts[used, cells], factors[cells]) for cells in _chunks(library))
        return depth, rest, np.concatenate([values.T @ weights[number, used] for values in chunks])

    depths, libraries, scores = map(np.array, zip(*each(score, range(FOLDS)), strict=True))
    return Components(features, fold, weights, depths), Scores(libraries, scores)


def _chunks(library: np.ndarray) -> list[slice]:
    return [slice(at, at + _CELLS_AT_ONCE) for at in range(0, len(library), _CELLS_AT_ONCE)]


def _correlations(counts: np.ndarray, library: np.ndarray, each: Map) -> Correlations:
    """At the whole library size, for all folds: directions carry no single cell's count."""
    cells, factors = int((library > 0).sum()), _factors(library, _usual_depth(library))

    def moments(chunk: slice) -> tuple[np.ndarray, np.ndarray]:
        some = _transform(counts[:, chunk], factors[chunk])
        return some.sum(axis=1), some @ some.T

    sums, products = zip(*each(moments, _chunks(library)), strict=True)
    total = np.sum(sums, axis=0, dtype=float)
    covariance = sum(products) - np.outer(total, total / cells)
    spread = np.sqrt(np.maximum(covariance.diagonal(), 1e-2))
    return Correlations((covariance / np.outer(spread, spread)).astype(np.float32), spread, cells)
