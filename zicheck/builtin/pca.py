"""Principal components of the features' log counts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from zicheck.builtin.features import FeatureCounts
from zicheck.maths.features import STRIP, add_products
from zicheck.maths.lanczos import leading_eigenvectors
from zicheck.maths.simd import aligned_zeros

_USUAL_COMPONENTS, _MOST_COMPONENTS = 10, 40
# With fewer cells, components fit noise, and true NB genes are then rejected.
_CELLS_PER_COMPONENT, _CELLS_PER_CLEAR_COMPONENT = 25, 10
_FEATURES_PER_COMPONENT = 2
_NOISE_MARGIN = 1.05
# Added to each variance before scaling, or a few chance counts would make a component.
_VARIANCE_FLOOR = 0.03
_TILE_COUNTS, _MOST_TILE_CELLS = 2**16, 1_024  # so that a strip of cells stays in the cache


def usual_depth(library: np.ndarray) -> float:
    """The median library size, weighted by itself: the plain median can be an empty droplet's."""
    weights = np.maximum(library, 1e-9)
    return max(float(np.quantile(library, 0.5, weights=weights, method="inverted_cdf")), 1.0)


def log_moments(
    blocks: Iterable[tuple[FeatureCounts, np.ndarray]], depth: float, features: int
) -> tuple[np.ndarray, np.ndarray]:
    """From blocks with their library sizes: the log counts' sums, and their sums of products.

    The products are left out below the diagonal.
    """
    sums = np.zeros(features)
    products = aligned_zeros(features, -(-features // STRIP) * STRIP, dtype=np.float32)
    for block, library in blocks:
        parts = block.logs(library, depth), block.indices, block.indptr
        logs = csr_array(parts, (len(library), features))
        sums += logs.sum(axis=0)
        step = min(_TILE_COUNTS * len(library) // max(logs.nnz, 1), _MOST_TILE_CELLS)
        for start in range(0, len(library), step):
            tile = logs[start : start + step].tocsc()
            strip = aligned_zeros(tile.shape[0], STRIP, dtype=np.float32)
            add_products(tile.indptr, tile.indices, tile.data, strip, products)
    return sums, products[:, :features]


class Correlation(NamedTuple):
    matrix: np.ndarray  # [features, features]
    spread: np.ndarray  # what each feature was divided by
    cells: int

    @classmethod
    def from_sums(cls, sums: np.ndarray, products: np.ndarray, cells: int) -> "Correlation":
        """From the sums of `log_moments`."""
        matrix = np.where(np.tri(len(sums), dtype=bool), products.T, products)
        means = (sums / cells).astype(np.float32)
        matrix /= cells
        matrix -= np.outer(means, means)
        np.fill_diagonal(matrix, matrix.diagonal().clip(0))  # rounding can make it negative
        spread = np.sqrt(matrix.diagonal() + _VARIANCE_FLOOR)
        matrix /= np.outer(spread, spread)
        return cls(matrix, spread, cells)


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
    matrix = correlation.matrix.compress(used, axis=0).compress(used, axis=1)
    # The largest eigenvalue that noise alone gives (Marchenko and Pastur).
    variances = matrix.diagonal()  # under 1 for sparse genes, because of the floor
    edge = np.sqrt(np.quantile(variances, 0.75)) + np.sqrt(variances.sum() / cells)
    noise = _NOISE_MARGIN * edge**2
    usual = min(_USUAL_COMPONENTS, cells // _CELLS_PER_COMPONENT, most)
    values, vectors = leading_eigenvectors(matrix, most if small_panel else usual, noise, most)
    loadings[used, :most] = vectors / correlation.spread[used, None]
    clear = most if small_panel else int((values > noise).sum())
    return Axes(loadings, clear, max(clear, usual))
