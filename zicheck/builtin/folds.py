"""Which genes describe a cell's state, and the folds that keep each gene out of its own mean."""

import numpy as np

from zicheck.passes.margins import Margins

FOLDS = 4  # of the genes that get the full model
SPARSE_FOLD = FOLDS  # one more holds all other genes, if there are any
MOST_FEATURES = 1_000

_LEAST_POSITIVE_CELLS = 5
_LEAST_MEAN = 0.1
# A marker of a rare cell type has a low mean, but its positive counts are not all ones.
_LEAST_POSITIVE_MEAN = 1.5
_CLEAR_Z = 5.0  # of a correlation


def choose_features(margins: Margins) -> np.ndarray:
    """The genes that cell states are made from: the most variable ones, the sparsest first."""
    order = np.argsort(-margins.variability, stable=True)
    features = order[margins.nonzeros[order] >= _LEAST_POSITIVE_CELLS][:MOST_FEATURES]
    return features[np.argsort(margins.nonzeros[features], stable=True)]


def deal_other_genes(margins: Margins, features: np.ndarray) -> np.ndarray:
    """Folds for the genes that are not features: by rank, so that their order does not matter."""
    totals, nonzeros = margins.totals, margins.nonzeros
    full = (margins.means >= _LEAST_MEAN) | (totals >= _LEAST_POSITIVE_MEAN * nonzeros)
    full &= totals >= _LEAST_POSITIVE_CELLS
    full[features] = False
    order = np.lexsort((margins.variability, -totals))
    fold = np.full(len(totals), SPARSE_FOLD, np.int8)
    fold[order[full[order]]] = np.arange(full.sum()) % FOLDS
    return fold


def deal_features(correlation: np.ndarray, cells: int, variability: np.ndarray) -> np.ndarray:
    """Correlated features go to different folds, so that a type's markers predict each other."""
    features = len(correlation)
    closeness = np.square(correlation**2) * (correlation > _CLEAR_Z / np.sqrt(cells))
    fold, crowding = np.empty(features, np.int8), np.zeros((FOLDS, features))
    sizes, room, numbers = [0] * FOLDS, -(-features // FOLDS), range(FOLDS)
    for feature in np.argsort(-variability, stable=True).tolist():
        chosen = min(zip(crowding[:, feature].tolist(), sizes, numbers, strict=True))[2]
        fold[feature] = chosen
        sizes[chosen] += 1
        crowding[chosen] += closeness[feature] if sizes[chosen] < room else np.inf
    return fold
