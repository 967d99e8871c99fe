import numpy as np
import pytest
from scipy import sparse, stats

import zicheck
from tests import reference
from tests.reference import make_adata
from zicheck.checks import shape_sums
from zicheck.checks.droplets import empty_droplets
from zicheck.passes import scan, strips


def drawn(cells=1_500, genes=60, level=0.5, spread=1.0, theta=5.0, seed=0):
    rng = np.random.default_rng(seed)
    mu = np.exp(rng.normal(0, 0.3, (cells, 1)) + np.linspace(-2, 2, genes) * spread + level)
    return reference.draw_counts(rng, mu, theta), mu


def checked(counts, mu, theta=5.0, **options):
    return zicheck.check(
        make_adata(counts, mu, np.full(mu.shape[1], 1.0) * theta), **options
    ).summary


def messages(summary):
    return {finding["code"]: finding["message"] for finding in summary["findings"]}


def expected_rows(rows, mu, theta, pi):
    """By SciPy, for one gene."""
    edges = np.r_[rows["count"].to_numpy(float)[1:], np.inf]
    above = (1 - pi) * stats.nbinom.sf(edges[:, None] - 1, theta, theta / (theta + mu))
    return -np.diff(np.r_[len(mu), np.nan_to_num(above).sum(axis=1)])


@pytest.mark.parametrize("family", ["poisson", "nb", "zinb", "zinb per entry"])
@pytest.mark.parametrize("kind", ["small", "as if large", "reads"])
def test_the_whole_distribution_matches_scipy(family, kind, monkeypatch):
    if kind == "as if large":
        monkeypatch.setattr(scan, "_LEAST_FLOAT32_ENTRIES", 0)
        monkeypatch.setattr(strips, "_STRIP_ENTRIES", 1)
    rng, cells, genes = np.random.default_rng(1), 200, 135
    levels = np.geomspace(0.01, 2e6 if kind == "reads" else 20, genes)
    mu = (rng.lognormal(0, 0.3, (cells, 1)) * levels).astype(np.float32)
    shape = mu.shape if family == "zinb per entry" else genes
    theta = np.full(genes, np.inf) if family == "poisson" else rng.lognormal(1, 1, shape)
    pi = rng.random(shape) / 3 if "zinb" in family else None
    stored = mu, theta, pi
    mu, theta, pi = np.broadcast_arrays(
        mu.astype(float), theta.clip(max=1e12), 0 if pi is None else pi
    )
    counts = reference.draw_counts(rng, mu, theta, pi) * np.where(rng.random(mu.shape) < 0.01, 6, 1)
    held_out = rng.random(mu.shape) < 0.2
    result = zicheck.check(make_adata(counts, *stored), held_out=held_out)

    table = result.tables["decoder_frequencies"]
    assert table.gene.unique().tolist() == result.genes.gene.tolist()
    for gene, (_, rows) in enumerate(table.groupby("gene", sort=False)):
        assert rows["count"].tolist()[:5] == [0, 1, 2, 3, 4]
        assert rows.count_to.iloc[:-1].tolist() == (rows["count"].iloc[1:] - 1).tolist()
        assert rows.count_to.isna().iloc[-1]
        assert rows.observed.tolist() == [
            *np.histogram(counts[:, gene], [*rows["count"], 2**31])[0]
        ]
        twin = expected_rows(rows, mu[:, gene], theta[:, gene], pi[:, gene])
        np.testing.assert_allclose(rows.expected, twin, rtol=1e-3, atol=0.003)

    mean = (1 - pi) * mu
    variance = (1 - pi) * (mu + mu**2 / theta + mu**2) - mean**2
    ratios = ((counts - mean) ** 2).sum(axis=0) / variance.sum(axis=0)
    np.testing.assert_allclose(result.genes.variance_ratio, ratios, rtol=1e-3)
    dense, shape = counts.mean(axis=0) >= 0.1, result.summary["shape"]
    assert shape["median_variance_ratio"] == pytest.approx(np.median(ratios[dense]), rel=1e-3)
    tails = (1 - pi) * stats.nbinom.sf(counts - 1, theta, theta / (theta + mu))
    extreme = 1e6 * (tails < 1e-6)[:, dense].mean()
    assert shape["extreme_counts_per_million"] == pytest.approx(extreme) and extreme > 0
    ones = ((1 - pi) * stats.nbinom.pmf(1, theta, theta / (theta + mu)))[:, dense].sum()
    assert shape["frequency_ratios"][1] == pytest.approx((counts[:, dense] == 1).sum() / ones, 1e-3)
    if kind != "reads" and family != "poisson":
        loglik = reference.log_pmf(counts, mu, theta, pi)
        assert result.summary["loglik_per_cell"] == pytest.approx(loglik.sum() / cells)
        for part, mask in (("held_out", held_out), ("training", ~held_out)):
            found = result.summary["held_out"][part]["loglik_per_cell"]
            assert found == pytest.approx(loglik[mask].mean() * genes)


def test_with_many_cells_only_the_division_of_large_counts_rests_on_a_sample(monkeypatch):
    monkeypatch.setattr(shape_sums, "_TAIL_CELLS", 1_000)
    counts, mu = drawn(cells=4_000, genes=20, level=2)
    mu[::2] *= 2  # a sample of every fourth cell would see only these
    rows = zicheck.check(make_adata(counts, mu, np.full(20, 5.0))).tables["decoder_frequencies"]
    rows = rows[rows.gene == "g10"]
    twin = expected_rows(rows, mu[:, 10], 5.0, 0)
    np.testing.assert_allclose(rows.expected[:4], twin[:4], rtol=1e-6)
    assert rows.expected.sum() == pytest.approx(4_000)
    np.testing.assert_allclose(rows.expected, twin, rtol=0.1, atol=3)


def test_held_out_cells_have_their_own_loglik_and_theta_has_a_median():
    counts, mu = drawn(cells=200, genes=21, level=2)
    held_out, theta = np.arange(200) < 50, np.linspace(4, 6, 21)
    summary = checked(counts, mu, theta, held_out=held_out)
    loglik = reference.log_pmf(counts, mu, theta).sum(axis=1)
    assert summary["held_out"]["held_out"]["loglik_per_cell"] == pytest.approx(loglik[:50].mean())
    assert summary["held_out"]["training"]["loglik_per_cell"] == pytest.approx(loglik[50:].mean())
    assert summary["decoder"]["median_theta"] == pytest.approx(5)
    assert checked(counts, mu, np.inf)["decoder"]["median_theta"] is None


@pytest.mark.parametrize("model", [None, "builtin"])
@pytest.mark.parametrize(("cells", "level", "theta"), [(1_500, 0.5, 5), (40, 6, 0.15), (60, -2, 1)])
def test_true_nb_counts_fit_well(model, cells, level, theta):
    summary = checked(*drawn(cells, level=level, theta=theta), theta, model=model)
    assert (summary["decoder_fit"], summary["findings"]) == ("good", [])


@pytest.mark.parametrize("model", [None, "builtin"])
@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (lambda y, u: y * np.where(u < 0.005, 30, 1), "heavy_tail", "outlying counts aside"),
        (lambda y, u: np.where(y == 1, 2, y), "frequency_misfit", "There are 0 ones"),
        (lambda y, u: np.where(y == 1, 0, y), "frequency_misfit", "There are 0 ones"),
        (lambda y, u: np.where((y == 2) & (u < 0.6), 3, y), "frequency_misfit", " twos "),
        (lambda y, u: np.maximum(y, 1), "too_few_zeros", "fewer zeros"),
    ],
)
def test_a_fault_in_the_counts_is_the_first_reason_for_a_poor_fit(model, change, code, words):
    counts, mu = drawn(level=1, spread=0.8)
    summary = checked(change(counts, np.random.default_rng(1).random(mu.shape)), mu, model=model)
    assert (summary["decoder_fit"], summary["decoder_fit_reasons"][0]) == ("poor", code)
    assert words in messages(summary)[code]


def test_a_few_extreme_counts_are_reported_and_leave_the_fit_good():
    counts, mu = drawn()
    counts[:30, -1] *= 20
    summary = checked(counts, mu)
    assert "g59" in messages(summary)["heavy_tail"]
    assert summary["decoder_fit"] == "good"


@pytest.mark.parametrize(
    ("level", "genes", "mean_factor", "theta", "code"),
    [
        (6, slice(None), 1, 1.5, "dispersion_misfit"),  # reads, which have no zeros to show it
        (6, slice(None), 1, 20, "dispersion_misfit"),
        (4, slice(48, None), 1, 40, "dispersion_misfit"),  # only the abundant genes
        (0.5, slice(45, None), 1, 0.7, "range_misfit"),
        (3, slice(48, None), 0.6, 5, "means_misfit"),
        (-1, slice(14), 2.5, 5, "means_misfit"),  # only the sparse genes
        (0.5, slice(None), 1.6, 5, "means_misfit"),
        (0.5, slice(None), 0.6, 5, "means_misfit"),
    ],
)
def test_a_model_that_is_far_off_anywhere_is_poor(level, genes, mean_factor, theta, code):
    counts, mu = drawn(level=level)
    thetas = np.full(60, 5.0)
    thetas[genes], mu[:, genes] = theta, mu[:, genes] * mean_factor
    summary = checked(counts, mu, thetas)
    assert summary["decoder_fit"] == "poor"
    assert code in summary["decoder_fit_reasons"]


def test_means_that_are_too_low_only_where_they_are_low_are_poor():
    rng = np.random.default_rng(0)
    mu = rng.lognormal(-1, 1.5, (3_000, 40))
    summary = checked(reference.draw_counts(rng, mu, 5), np.where(mu < 0.06, mu / 3, mu))
    assert summary["decoder_fit_reasons"] == ["range_misfit"]
    assert "0.01 to 0.03" in messages(summary)["range_misfit"]


def test_a_poisson_decoder_of_nb_counts_is_told_to_use_the_nb():
    summary = checked(*drawn(level=2), np.inf)
    assert 'gene_likelihood="nb"' in messages(summary)["dispersion_misfit"]


def test_empty_droplets_are_named_with_a_threshold_that_removes_them():
    rng, (counts, _) = np.random.default_rng(0), drawn(cells=300, genes=100, level=1.5)
    ambient = rng.poisson(rng.lognormal(0.7, 1, (6_000, 1)) * counts.sum(axis=0) / counts.sum())
    adata = make_adata(np.vstack([counts, ambient]))
    adata.X = sparse.csr_matrix(adata.X)
    first = zicheck.check(adata).summary["findings"][0]
    assert first["code"] == "empty_droplets"
    least = int(first["message"].split("min_counts=")[1].split(")")[0])
    assert np.quantile(ambient.sum(axis=1), 0.99) < least < counts.sum(axis=1).min()


@pytest.mark.parametrize(("median", "spread"), [(3, 0.8), (10, 1), (2_000, 1.2), (1e6, 2)])
def test_shallow_or_uneven_cells_are_no_empty_droplets(median, spread):
    rng = np.random.default_rng(0)
    assert not [*empty_droplets(rng.poisson(median * rng.lognormal(0, spread, 50_000)))]


@pytest.mark.parametrize(
    ("name", "fit"), [("true_nb", "good"), ("pbmc", "good"), ("undertrained", "poor")]
)
def test_trained_models(shared, name, fit):
    summary = zicheck.check(shared / f"data/scvi/{name}.h5ad", held_out="held_out").summary
    assert summary["decoder_fit"] == fit


@pytest.mark.parametrize("model", [None, "builtin"])
def test_zeros_where_the_model_allows_almost_none_are_a_poor_fit(model):
    counts, mu = drawn(level=1.5, spread=1.5)
    counts[:, 45:] *= np.random.default_rng(1).random((len(mu), 15)) > 0.045
    assert "range_misfit" in checked(counts, mu, model=model)["decoder_fit_reasons"]
