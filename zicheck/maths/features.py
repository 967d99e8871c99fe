"""Kernels for principal components of sparse log counts. Their cost follows the positive counts."""

import numpy as np

from zicheck.maths.compiler import kernel
from zicheck.maths.elementary import log
from zicheck.maths.lanes import LANES, add_to, convert, load, store
from zicheck.maths.simd import pointer

STRIP = 4 * LANES  # columns whose sums stay in registers


@kernel(writes="starts columns values totals")
def pick_features(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    column: np.ndarray,  # [genes]: a feature's number, or else -1 - the gene's fold
    starts: np.ndarray,  # these three: the features' sparse block, with room for one more entry
    columns: np.ndarray,
    values: np.ndarray,
    totals: np.ndarray,  # [cells, 1 + folds], of zeros: of all features, then of other genes
) -> None:
    feature_of, done = pointer(column, 0), 0
    out_columns, out_values = pointer(columns, 0), pointer(values, 0)
    starts[0] = 0
    for cell in range(len(totals)):
        genes, counts = pointer(indices, indptr[cell]), pointer(data, indptr[cell])
        total = pointer(totals, cell * totals.shape[1])
        for k in range(indptr[cell + 1] - indptr[cell]):
            feature, count = feature_of[genes[k]], counts[k]
            out_columns[done], out_values[done] = feature, count
            total[max(-feature, 0)] += count
            done += feature >= 0
        starts[cell + 1] = done


@kernel(writes="values")
def scaled_logs(indptr: np.ndarray, factors: np.ndarray, values: np.ndarray) -> None:
    """Replaces each value of a sparse block by log(1 + its cell's factor × it)."""
    for cell in range(len(factors)):
        end, factor = indptr[cell + 1], factors[cell]
        for at in range(indptr[cell], end, LANES):
            store(values, at, end - at, log(load(values, at, end - at) * factor + 1.0))


@kernel(writes="out")
def project(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    loadings: np.ndarray,  # [features, padded components]
    out: np.ndarray,  # [cells, components]
) -> None:
    """The product of a sparse block and the loadings."""
    (cells, width), stride = out.shape, loadings.shape[1]
    for cell in range(cells):
        features, x = pointer(indices, indptr[cell]), pointer(values, indptr[cell])
        size = indptr[cell + 1] - indptr[cell]
        for first in range(0, width, LANES):
            table = pointer(loadings, first)
            even = odd = convert(0.0, np.float32)  # two sums do not wait for each other
            for k in range(0, size - 1, 2):
                even += load(table, features[k] * stride, LANES) * x[k]
                odd += load(table, features[k + 1] * stride, LANES) * x[k + 1]
            if size % 2:
                even += load(table, features[size - 1] * stride, LANES) * x[size - 1]
            store(out, cell * width + first, width - first, even + odd)


@kernel(writes="strip products")
def add_products(
    indptr: np.ndarray,  # these three: a sparse block, column by column
    indices: np.ndarray,
    values: np.ndarray,
    strip: np.ndarray,  # [cells, STRIP]: work space
    products: np.ndarray,  # [features, features padded to strips]
) -> None:
    """Adds X'X on and above the diagonal. It is quickest with the sparsest columns first."""
    features, stride = products.shape
    cells, x, dense = pointer(indices, 0), pointer(values, 0), pointer(strip, 0)
    for first in range(0, features, STRIP):
        last = min(first + STRIP, features)
        for at in range(0, strip.size, LANES):
            store(dense, at, LANES, 0.0)
        for feature in range(first, last):
            for k in range(indptr[feature], indptr[feature + 1]):
                dense[cells[k] * STRIP + feature - first] = x[k]
        for feature in range(last):
            a = b = c = d = convert(0.0, np.float32)
            for k in range(indptr[feature], indptr[feature + 1]):
                at = cells[k] * STRIP
                a += load(dense, at, LANES) * x[k]
                b += load(dense, at + LANES, LANES) * x[k]
                c += load(dense, at + 2 * LANES, LANES) * x[k]
                d += load(dense, at + 3 * LANES, LANES) * x[k]
            for place, sums in enumerate((a, b, c, d)):
                add_to(products, feature * stride + first + place * LANES, sums)
