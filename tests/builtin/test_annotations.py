import numpy as np
import pytest

import zicheck
from tests.builtin.fitted import parameters
from tests.reference import make_adata
from zicheck.passes.groups import common_groups
from zicheck.simulator import simulate, simulate_tissue


def with_donors(donors, cells=3_000):
    """Gene 0 is off in donor 1 alone, and gene 1 in every third donor."""
    rng = np.random.default_rng(0)
    donor = rng.integers(1, donors + 1, cells)
    mean = rng.lognormal(0, 0.3, (cells, 1)) * rng.uniform(1, 6, 40)
    mean[:, 0], mean[:, 1] = 6 * (donor != 1), 6 * (donor % 3 > 0)
    adata = make_adata(rng.poisson(mean * rng.gamma(5, 1 / 5, mean.shape)))
    adata.obs["donor"], adata.obs["age"] = donor, rng.random(cells)
    return adata


@pytest.mark.parametrize("donors", [24, 200])
def test_a_gene_that_is_off_in_a_numbered_donor_has_a_mean_near_0_there(donors):
    adata = with_donors(donors)
    mean, donor = parameters(adata, covariates="donor").mean, adata.obs.donor.to_numpy()
    for gene, off in enumerate([donor == 1, donor % 3 == 0]):
        assert mean[off, gene].mean() < 0.03
        assert mean[~off, gene].mean() == pytest.approx(6, rel=0.05)


def test_the_option_that_names_an_annotation_does_not_change_the_means():
    adata = with_donors(24, 600)
    expected = parameters(adata, covariates=["donor", "age"]).mean
    for settings in ({"by": ["age", "donor"]}, {"within": "donor", "by": "age"}):
        np.testing.assert_array_equal(parameters(adata, **settings).mean, expected)


def test_sparse_genes_get_each_label_once_though_two_annotations_repeat_it():
    adata, rng = simulate_tissue(3_000, 1_400, types=3, means=(0.03, 1)), np.random.default_rng(0)
    second, counts = rng.random(3_000) < 0.5, adata.X.toarray()
    sparse = np.argsort(counts.sum(axis=0))[:10]
    counts[:, sparse] = rng.poisson(np.where(second, 0.06, 0.02)[:, None], (3_000, 10))
    adata = make_adata(counts)
    adata.obs["batch"], adata.obs["site"] = second, ~second
    mean = parameters(adata, by=["batch", "site"]).mean[:, sparse]
    assert mean[second].mean() / mean[~second].mean() == pytest.approx(3, rel=0.25)


def test_a_number_gets_its_slope_and_may_be_missing():
    adata, rng = simulate(2_000, 30, means=(1, 5)), np.random.default_rng(0)
    dose, counts = rng.normal(size=2_000), adata.X.toarray()
    counts[:, 0] = rng.poisson(2 * np.exp(dose))
    adata = make_adata(counts)
    adata.obs["dose"] = np.r_[np.nan, dose[1:]]
    mean = parameters(adata, covariates="dose").mean[1:, 0]
    assert np.polyfit(dose[1:], np.log(mean), 1)[0] == pytest.approx(1, abs=0.1)


def test_the_summary_says_how_each_annotation_entered():
    adata = with_donors(150, 400)
    adata.obs["total"] = np.arange(400) % 201
    summary = zicheck.residuals(adata, by=["donor", "total"], covariates="age").summary
    assert summary["annotations"] == {"age": "number", "donor": "labels", "total": "number"}
    assert zicheck.compare(adata, covariates="donor").summary["annotations"] == {"donor": "number"}
    assert "annotations" not in zicheck.d0(adata).summary


def test_whole_numbers_that_hardly_repeat_are_no_labels():
    adata = with_donors(150, 60)
    assert zicheck.d0(adata, covariates="donor").summary["annotations"] == {"donor": "number"}


def test_tiny_groups_and_those_past_the_200_largest_are_pooled():
    np.testing.assert_array_equal(common_groups(np.array([4, 4, 4, 0, 2, 2])), [0, 0, 0, 1, 1, 1])
    codes = np.repeat(np.arange(250), 3 + np.arange(250))
    np.testing.assert_array_equal(common_groups(codes), np.where(codes < 50, 200, codes - 50))
