import anndata
import numpy as np
import pytest

import zicheck
from tests import reference
from tests.builtin.fitted import parameters
from tests.reference import make_adata
from zicheck.errors import InputError
from zicheck.passes import sampling
from zicheck.simulator import simulate


@pytest.mark.parametrize("sample_cells", [20_000, 1_280])
def test_recovers_means_and_dispersions(sample_cells, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", sample_cells)
    adata = simulate(3_000, 300, seed=1, means=(0.02, 10))
    fitted, dense = parameters(adata), adata.var.true_level.to_numpy() > 2
    np.testing.assert_allclose(fitted.mean.sum(axis=0), adata.X.sum(axis=0).A1, rtol=0.005)
    by_library = np.outer(adata.X.sum(axis=1), adata.X.sum(axis=0)) / adata.X.sum()
    ours, plain = (
        np.log(mean / adata.layers["mu"])[:, dense] for mean in (fitted.mean, by_library)
    )
    assert ours.var() < plain.var() / 3
    # What the means miss is dispersion too.
    alpha = (1 + 1 / adata.var.theta[dense]) * np.exp(ours.var(axis=0)) - 1
    assert np.median(abs(np.log(fitted.alpha[0, dense] / alpha))) < 0.15


def test_means_without_a_dispersion_get_the_most_likely_one():
    adata = simulate(2_000, 25, seed=2, means=(0.02, 10), thetas=(0.3, 3))
    counts, mu = adata.X.toarray(), adata.layers["mu"].astype(float)
    alpha = parameters(make_adata(counts, mu), model=None).alpha[0]
    grid = [reference.log_pmf(counts, mu, 1 / a).sum(axis=0) for a in np.logspace(-3, 1.5, 90)]
    found = reference.log_pmf(counts, mu, 1 / alpha.clip(1e-6)).sum(axis=0)
    assert (found > np.max(grid, axis=0) - 0.02).all()


def test_extra_zeros_of_a_zinb_do_not_lower_its_fitted_theta():
    rng = np.random.default_rng(0)
    mu = rng.lognormal(0, 0.3, (3_000, 1)) * np.geomspace(0.05, 20, 25)
    counts = rng.poisson(mu * rng.gamma(2, 1 / 2, mu.shape)) * (rng.random(mu.shape) > 0.3)
    adata = make_adata(counts, mu)
    assert np.median(parameters(adata, model=None, pi=0.3).alpha) == pytest.approx(0.5, rel=0.1)
    assert abs(zicheck.d0(adata, pi=0.3).summary["zeros"]["d0"]) < 3


def test_held_out_cells_do_not_move_the_fit():
    adata = simulate(600, 60, seed=3, means=(0.5, 10))
    held_out, changed = adata.obs.held_out.to_numpy(), adata.copy()
    counts = adata.X.toarray()
    counts[held_out] = counts[held_out][:, ::-1]
    changed.X = counts
    before, after = (parameters(data, held_out="held_out") for data in (adata, changed))
    np.testing.assert_allclose(before.mean[~held_out], after.mean[~held_out], rtol=1e-5)


@pytest.mark.parametrize("with_means", [False, True])
@pytest.mark.parametrize("shape", [(60,), (60, 25)])
def test_nothing_is_fitted_where_all_is_held_out(with_means, shape):
    adata = simulate(60, 25, seed=3, means=(0.5, 10))
    adata = make_adata(adata.X.toarray(), adata.layers["mu"] if with_means else None)
    with pytest.raises(InputError, match="is held out"):
        zicheck.d0(adata, held_out=np.ones(shape, bool))


@pytest.mark.parametrize("with_means", [False, True])
def test_a_gene_whose_entries_are_all_held_out_is_not_fitted(with_means):
    adata = simulate(300, 25, seed=3, means=(2, 10))
    adata = make_adata(adata.X.toarray(), adata.layers["mu"] if with_means else None)
    held_out, names = np.tile(np.arange(25) == 0, (300, 1)), list(adata.var_names)
    with pytest.raises(InputError, match=f"every entry of {names[0]} is held out"):
        zicheck.check(adata, held_out=held_out)
    assert len(zicheck.check(adata, held_out=held_out, genes=names[1:]).genes) == 24


def test_a_huge_covariate_gives_the_fit_of_a_small_one():
    adata = simulate(200, 25, seed=3, means=(0.5, 10))
    adata.obs["small"] = np.random.default_rng(0).normal(size=200)
    adata.obs["huge"] = 1e200 * adata.obs.small
    small, huge = (parameters(adata, covariates=by) for by in ("small", "huge"))
    np.testing.assert_allclose(huge.mean, small.mean, rtol=1e-4)


def test_slopes_are_not_extrapolated_to_held_out_cells():
    adata = simulate(300, 25, seed=3, means=(0.5, 10))
    adata.obs["x"] = np.r_[1e4, np.random.default_rng(0).normal(size=299)]
    mean = parameters(adata, covariates="x", held_out=np.arange(300) < 30).mean
    assert mean[0].sum() < 3 * adata.X[0].sum()


def test_covariates_are_used():
    adata = simulate(800, 10, seed=4, causes={"group:batch": 1})
    gene, second = (
        np.argmax(adata.var.true_cause != "none"),
        (adata.obs.batch == "second").to_numpy(),
    )
    mean = parameters(adata, covariates=["batch"]).mean[:, gene]
    assert mean[second].mean() / mean[~second].mean() == pytest.approx(0.02, rel=0.4)


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 50), (3, 40), (19, 500), (20, 2_000), (500, 1), (500, 3)]
)
def test_any_size_with_empty_cells_and_genes(shape):
    counts = simulate(*shape, seed=5, means=(0.001, 10) if shape[1] > 3 else (2, 5)).X.toarray()
    result = zicheck.check(make_adata(np.pad(counts, ((0, 2), (0, 2)))))
    assert result.summary["decoder"]["source"] == "builtin"
    assert result.summary["verdict"] in ("no_excess", "cannot_tell")
    assert result.summary["zeros"]["expected"] == pytest.approx(
        result.summary["zeros"]["observed"], rel=0.1, abs=2
    )


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("scvi/true_nb", "no_excess"),
        ("real/control_zheng_ercc", "no_excess"),
        ("real/scrbseq_ziegenhain_umis", "no_excess"),
        ("real/pbmc3k", "no_excess"),
        ("real/smartseq2_ziegenhain", "widespread_excess"),
    ],
)
def test_verdicts_on_counts_alone(shared, name, verdict):
    assert (
        zicheck.check(shared / f"data/{name}.h5ad", model="builtin").summary["verdict"] == verdict
    )


def test_extra_zeros_planted_in_real_counts_are_not_cleared(shared):
    adata, rng = anndata.read_h5ad(shared / "data/real/pbmc3k.h5ad"), np.random.default_rng(0)
    means = adata.X.mean(axis=0).A1
    planted = rng.choice(np.flatnonzero((means > 0.3) & (means < 2)), 200, replace=False)
    adata.X.data[np.isin(adata.X.indices, planted) & (rng.random(adata.X.nnz) < 0.2)] = 0
    assert (zicheck.check(adata).tables["genes"].verdict[planted] == "no_excess").sum() <= 5
