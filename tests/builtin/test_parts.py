"""The model's parts against slow, plain twins."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.spatial.distance import cdist

from tests.builtin.fitted import fitted_dataset
from zicheck.builtin.calibration import sparse_alpha
from zicheck.builtin.centres import k_means
from zicheck.builtin.gene_fit import builtin_means
from zicheck.builtin.smoother import Smoother
from zicheck.passes.groups import ModelCovariates
from zicheck.passes.sampling import sample_cells, sample_size
from zicheck.simulator import simulate_tissue


@pytest.fixture(scope="module")
def tissue():
    adata = simulate_tissue(2_000, 150, types=6, means=(0.5, 5))
    return adata, fitted_dataset(adata)


def test_k_means_finds_a_small_cluster_and_each_points_nearest_centres():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2_000, 4)).astype(np.float32)
    points[:10] += 30
    centres = k_means(points, 20)
    near = centres.memberships(points)
    np.testing.assert_array_equal(near.index[:, 0], cdist(points, centres.positions).argmin(axis=1))
    np.testing.assert_allclose(near.weight.sum(axis=1), 1, rtol=1e-5)
    assert not set(near.index[:10, 0]) & set(near.index[10:, 0])


def test_the_smoother_is_a_kernel_without_its_diagonal(tissue):
    adata, dataset = tissue
    centres = dataset.decoder.states.fitted.memberships[0]
    counts, means = adata.X.toarray()[:, :5], np.ones((2_000, 5), np.float32)
    weights = np.zeros((2_000, centres.groups))
    np.add.at(weights, (np.arange(2_000)[:, None], centres.index), centres.weight)
    smoother, sizes = Smoother.fit(centres, counts, means), weights.sum(axis=0)[:, None].clip(1)
    prior = weights @ (smoother.table[:, 1] - weights.T @ means / sizes)
    kernel = weights @ (weights.T / sizes)
    np.fill_diagonal(kernel, 0)
    expected = (kernel @ counts + prior) / (kernel @ means + prior)
    log_factors = smoother.smooth(centres, counts, means)
    np.testing.assert_allclose(means, expected, rtol=1e-3)
    np.testing.assert_allclose(log_factors, np.log(expected), atol=1e-3)


def test_nearby_cells_correct_means_that_miss_a_cell_type_and_leave_true_ones(tissue):
    adata, dataset = tissue
    model, first = dataset.decoder.states, (adata.obs.cell_type == "type1").to_numpy()
    genes = model.fold == 2
    counts, true = adata.X.toarray()[:, genes], adata.layers["mu"][:, genes]
    centres = model.fitted.memberships[2]

    def factor(means):
        return np.exp(Smoother.fit(centres, counts, means).smooth(centres, counts, means.copy()))

    assert factor(true).std() < 0.02
    too_high = true * np.where(first, 4, 1).astype(np.float32)[:, None]
    assert np.median(factor(too_high)[first]) == pytest.approx(0.25, rel=0.15)


def test_means_for_a_few_genes_are_the_decoders(tissue):
    adata, dataset = tissue
    model = dataset.decoder.states
    genes = np.flatnonzero(model.fold == 1)[:4]
    ours = builtin_means(model.fitted, 1, adata.X.toarray().T[genes], ModelCovariates())
    whole = dataset.decoder.parameters(0, 2_000, dataset.counts.read(0, 2_000)).mean
    ratio = ours / whole.T[genes]  # the decoder refits each gene's scale
    assert ratio.std(axis=1).max() < 1e-4
    np.testing.assert_allclose(ratio, 1, atol=0.1)


@pytest.mark.parametrize("alpha", [0.5, 3])
def test_a_sparse_genes_alpha_is_near_the_most_likely_one(alpha):
    rng = np.random.default_rng(0)
    mean = rng.lognormal(-3, 0.7, 100_000)
    counts = rng.negative_binomial(1 / alpha, 1 / (1 + alpha * mean))
    mean *= counts.sum() / mean.sum()
    best = optimize.minimize_scalar(
        lambda a: -stats.nbinom.logpmf(counts, 1 / a, 1 / (1 + a * mean)).sum(), bounds=(0.01, 20)
    ).x
    powers = np.array([[(mean**k).sum()] for k in range(1, 5)])
    surplus = np.array([counts.sum() - np.count_nonzero(counts)])
    assert sparse_alpha(surplus, powers)[0] == pytest.approx(best, rel=0.1)
    assert sparse_alpha(surplus // 10, powers)[0] == 0


def test_a_sample_is_bounded_by_entries_and_reaches_every_patch_of_a_tissue():
    assert [sample_size(genes) for genes in (250, 1_000, 30_000)] == [50_000, 40_000, 20_000]
    for seed in range(3):
        cells = sample_cells(np.arange(1_000_000), seed)
        assert len(cells) == 20_000
        assert len(np.unique(cells // 4_000)) == 250
