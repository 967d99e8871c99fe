"""Principal components of the features' log counts."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

_USUAL_COMPONENTS, _MOST_COMPONENTS = 10, 40
# With fewer cells, components fit noise, and true NB genes are then rejected.
_CELLS_PER_COMPONENT, _CELLS_PER_CLEAR_COMPONENT = 25, 10
_FEATURES_PER_COMPONENT = 2
_NOISE_MARGIN = 1.05
# Added to each variance before scaling, or a few chance counts would make a component.
_VARIANCE_FLOOR = 0.03
_LARGEST_SCALING = 10  # of a shallow cell's counts


def usual_depth(library: np.ndarray) -> float:
    """The median library size, weighted by itself: the plain median can be an empty droplet's."""
    weights = np.maximum(library, 1e-9)
    return max(float(np.quantile(library, 0.5, weights=weights, method="inverted_cdf")), 1.0)


def log_counts(counts: np.ndarray, library: np.ndarray, depth: float) -> np.ndarray:
    """log(1 + count) [cells, features], with each cell scaled to a library size of `depth`."""
    factor = depth / np.maximum(library, depth / _LARGEST_SCALING)
    values = np.multiply(counts, factor[:, None], dtype=np.float32)
    values += 1  # NumPy's log has SIMD lanes, and its log1p has not
    return np.log(values, out=values)


class Correlation(NamedTuple):
    matrix: np.ndarray  # [features, features]
    spread: np.ndarray  # what each feature was divided by
    cells: int

    @classmethod
    def from_sums(cls, sums: np.ndarray, products: np.ndarray, cells: int) -> "Correlation":
        covariance = (products - np.outer(sums, sums / cells)) / cells
        np.fill_diagonal(covariance, covariance.diagonal().clip(0))  # rounding can make it negative
        spread = np.sqrt(covariance.diagonal() + _VARIANCE_FLOOR)
        return cls((covariance / np.outer(spread, spread)).astype(np.float32), spread, cells)


class Axes(NamedTuple):
    loadings: np.ndarray  # [features, components], on log counts; 0 for features that are left out
    clear: int  # the leading components that tell cell states apart
    wanted: int  # those to regress on: the clear ones, and perhaps some more


def pca(correlation: Correlation, used: np.ndarray) -> Axes:
    """Of the features in `used`. The more cell types, the more components stand out of noise."""
    cells, features = correlation.cells, int(used.sum())
    # In a small panel one gene can be a cell type's only marker. Its component is no larger than
    # noise, so all components are kept.
    small_panel = features <= min(_MOST_COMPONENTS, cells // _CELLS_PER_COMPONENT)
    room = features if small_panel else features // _FEATURES_PER_COMPONENT
    most = min(_MOST_COMPONENTS, cells // _CELLS_PER_CLEAR_COMPONENT, room)
    loadings = np.zeros((len(used), _MOST_COMPONENTS), np.float32)
    if not most:
        return Axes(loadings, 0, 0)
    matrix = correlation.matrix[used][:, used]
    values, vectors = eigh(matrix, subset_by_index=(features - most, features - 1))
    loadings[used, :most] = vectors[:, ::-1] / correlation.spread[used, None]
    # The largest eigenvalue that noise alone gives (Marchenko and Pastur).
    variances = matrix.diagonal()  # under 1 for sparse genes, because of the floor
    edge = np.sqrt(np.quantile(variances, 0.75)) + np.sqrt(variances.sum() / cells)
    noise = _NOISE_MARGIN * edge**2
    clear = most if small_panel else int((values > noise).sum())
    usual = min(_USUAL_COMPONENTS, cells // _CELLS_PER_COMPONENT, most)
    return Axes(loadings, clear, max(clear, usual))
