"""The built-in model's kernels against NumPy, at widths that do not fill the vector lanes."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from zicheck.builtin.centres import Memberships, _bisect, _nearest
from zicheck.builtin.features import FeatureCounts
from zicheck.builtin.gene_fit import Predictors
from zicheck.builtin.pca import Correlation, log_moments
from zicheck.builtin.sparse_fit import SparseFit
from zicheck.maths.dense import DenseColumns
from zicheck.maths.lanczos import leading_eigenvectors
from zicheck.maths.scoring import apply_effect, scoring_sums


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def _counts(rng, cells, genes):
    return rng.poisson(rng.lognormal(-1, 1.5, genes), (cells, genes)).astype(np.int32)


def test_scoring_sums_and_steps(rng):
    means = rng.lognormal(size=(101, 19)).astype(np.float32)
    counts, x = np.float32(rng.poisson(means)), rng.standard_normal(means.shape, np.float32)
    alpha, terms = rng.random(19, np.float32), np.empty((2, 101, 19), np.float32)
    sums, variance_ratio = scoring_sums(counts, means, alpha, x, terms), 1 + alpha * means
    w, r = means / variance_ratio, (counts - means) / variance_ratio
    np.testing.assert_allclose(terms, [w, r], rtol=1e-5)
    products = [w, w * x, w * x * x, w * w, r, r * x, r * r, means / variance_ratio**2]
    np.testing.assert_allclose(sums[:-1], np.sum(products, axis=1), rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(sums.largest_x, abs(x).max(axis=0))
    for shift in (30 * x[::-1], x[:1]):
        expected = means * np.exp((alpha * x + shift).clip(-20, 20))
        apply_effect(x, alpha, shift, means)
        np.testing.assert_allclose(means, expected, rtol=1e-5)


def test_groups_of_genes_become_dense(rng):
    counts, groups = _counts(rng, 30, 50), [np.array([7, 3, 49]), np.arange(0), np.arange(10, 40)]
    counts[0, 0] = 2**30  # of no group, and too large for the type
    found = DenseColumns(groups, 50).of(csr_array(counts), np.int16)
    for group, dense in zip(groups, found, strict=True):
        np.testing.assert_array_equal(dense, counts[:, group])


def test_sparse_features_give_the_dense_totals_components_and_correlation(rng):
    counts, features = _counts(rng, 300, 200), rng.permutation(200)[:150]
    fold, library = rng.integers(5, size=200, dtype=np.int8), counts.sum(axis=1)
    block = FeatureCounts.of(csr_array(counts), features, fold)
    totals = [counts[:, fold == number].sum(axis=1) for number in range(5)]
    np.testing.assert_array_equal(block.fold_totals(fold[features]), totals)
    logs, loadings = np.log1p(counts[:, features] * 250 / library[:, None]), rng.random((150, 21))
    np.testing.assert_allclose(block.components(library, 250, loadings), logs @ loadings, rtol=1e-5)
    found = Correlation.from_sums(*log_moments([(block, library)] * 2, 250, 150), 600)
    covariance = found.matrix * np.outer(found.spread, found.spread)
    np.testing.assert_allclose(covariance, np.cov(logs.T, ddof=0), atol=1e-4)


@pytest.mark.parametrize(("cells", "size"), [(2_000, 400), (30, 400), (500, 12)])
def test_leading_eigenvectors_are_numpys_also_within_noise(rng, cells, size):
    values = rng.normal(size=(cells, size)) + rng.normal(size=(cells, 3)) @ rng.random((3, size))
    matrix = np.corrcoef(values.T).astype(np.float32)
    exact, axes = np.linalg.eigh(matrix)
    found, vectors = leading_eigenvectors(matrix, 5, exact[-10], 12)
    np.testing.assert_allclose(found[:10], exact[::-1][:10], rtol=1e-4)
    assert abs(np.vecdot(vectors.T[:10], axes.T[::-1][:10])).min() > 0.99


def test_a_matrix_of_zeros_has_orthogonal_eigenvectors():
    values, vectors = leading_eigenvectors(np.zeros((100, 100), np.float32), 5, 0, 10)
    assert not values.any()
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(10), atol=1e-5)


def _split_slowly(points, most):
    clusters = [points.astype(float)]
    while len(clusters) < most:
        members = clusters.pop(np.argmax([len(each) * each.var(axis=0).sum() for each in clusters]))
        widest = members[:, members.var(axis=0).argmax()]
        side = widest > widest.mean()
        for _ in range(3):
            centres = [members[~side].mean(axis=0), members[side].mean(axis=0)]
            side = cdist(members, centres).argmin(axis=1) == 1
        clusters += [members[side], members[~side]]
    return np.array([each.mean(axis=0) for each in clusters])


def test_splitting_and_nearest_centres(rng):
    points = rng.standard_normal((501, 18), np.float32)
    centres = _bisect(points, 20)
    assert cdist(_split_slowly(points, 20), centres).min(axis=1).max() < 1e-4
    assert len(_bisect(points[[0, 1, 2] * 9], 20)) == 3
    index, distance = _nearest(points, centres)
    squares = cdist(points, centres, "sqeuclidean").T
    np.testing.assert_allclose(distance, np.sort(squares, axis=0)[:7], rtol=1e-4)
    np.testing.assert_allclose(distance, np.take_along_axis(squares, index, 0), rtol=1e-4)


@pytest.mark.parametrize("columns", [1, 2_500])
def test_sparse_genes_means_leave_out_their_own_counts(rng, columns):
    counts, sparse = _counts(rng, 20, 2_500).clip(max=2), rng.random(2_500) < 0.7
    index, weight = rng.integers(9, size=(20, 6), dtype=np.int32), rng.random((20, 6), np.float32)
    rates, per_count = rng.random((2, 9, 2_500), np.float32)
    fit = SparseFit(
        np.where(sparse, np.arange(2_500), -1).astype(np.int32), rates + 2, per_count.T, []
    )
    cells = Predictors(np.full(20, 3, np.float32), Memberships(index, weight, 9), [], weight, 0)
    fitted = rng.random((20, columns)) < 0.6
    own = np.einsum("ck,ckg->cg", weight**2, per_count[index]) * counts * sparse * fitted
    expected = 3 * (np.einsum("ck,ckg->cg", weight, fit.rates[index]) - own)
    np.testing.assert_allclose(fit.means(cells, csr_array(counts), fitted), expected, rtol=1e-4)
