import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats
from statsmodels.discrete import count_model, discrete_model, truncated_model

import zicheck
from tests import reference
from tests.reference import make_adata
from zicheck.columns import FAMILIES
from zicheck.comparison import per_gene
from zicheck.errors import InputError, UsageError
from zicheck.families import ZINB
from zicheck.families.family import FamilyFit
from zicheck.families.predictions import Prediction
from zicheck.families.regression import Fit, Regression
from zicheck.families.rows import Rows
from zicheck.passes import gather
from zicheck.simulator import simulate

TEXTBOOK = np.repeat([0, 1, 2, 3, 4, 6], [8, 4, 4, 2, 1, 1])


def families(adata, **options):
    return zicheck.compare(adata, **options).tables["families"].set_index("family")


def test_worked_moment_table():
    fits = families(make_adata(TEXTBOOK), method="moments")
    assert fits.index.tolist() == ["poisson", "nb", "zip"]
    assert fits.expected_zeros.round(3).tolist() == [4.932, 7.182, 8.736]
    assert fits.zero_fraction.round(4).tolist() == [0.2466, 0.3591, 0.4368]
    assert fits.variance.round(3).tolist() == [1.4, 2.54, 2.54]
    assert fits["mean"].tolist() == pytest.approx([1.4] * 3)
    assert fits.observed_variance.tolist() == pytest.approx([2.54] * 3)
    assert (round(fits.alpha["nb"], 4), round(fits.pi["zip"], 4)) == (0.5816, 0.3677)
    assert round(fits.component_mean["zip"], 3) == 2.214
    assert fits.loglik["poisson"] == pytest.approx(stats.poisson.logpmf(TEXTBOOK, 1.4).sum())


@pytest.mark.parametrize(
    ("rate", "alpha", "pi", "expected"),
    [(2, 0, 0, (2, 2, 0.1353)), (2, 0.5, 0, (2, 4, 0.25)), (4, 0, 0.25, (3, 6, 0.2637))],
)
def test_worked_exercises(rate, alpha, pi, expected):
    fit = Fit(np.log([[rate]]), np.array([alpha]), -np.log1p([-pi]), np.zeros(1), np.ones(1, bool))
    rows = Rows.of_cells(np.ones((1, 1), int), np.ones(1))
    found = Prediction(Regression(rows), FamilyFit(ZINB, fit))
    assert np.r_[found.mean, found.variance, found.zeros] == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_statsmodels(seed):
    rng = np.random.default_rng(seed)
    depth, dose, kind = (
        rng.lognormal(0, 0.4, 1_000),
        rng.normal(size=1_000),
        rng.random(1_000) < 0.4,
    )
    counts = reference.draw_counts(
        rng, depth * np.exp(0.5 + seed + 0.3 * dose - 0.5 * kind), 2.5, 0.25
    )
    ours = families(
        make_adata(counts, dose=dose, kind=kind), covariates=["dose", "kind"], offset=depth
    )
    columns, offset = np.column_stack([np.ones(1_000), dose, kind]), np.log(depth)
    positive = counts > 0
    with warnings.catch_warnings(action="ignore"):
        gate = discrete_model.Logit(positive, np.column_stack([columns, offset])).fit(disp=0).llf
        truncated = counts[positive], columns[positive]
        models = {
            "poisson": discrete_model.Poisson(counts, columns, offset=offset),
            "nb": discrete_model.NegativeBinomialP(counts, columns, offset=offset),
            "zip": count_model.ZeroInflatedPoisson(counts, columns, offset=offset),
            "zinb": count_model.ZeroInflatedNegativeBinomialP(counts, columns, offset=offset),
            "hurdle_poisson": truncated_model.TruncatedLFPoisson(
                *truncated, offset=offset[positive]
            ),
            "hurdle_nb": truncated_model.TruncatedLFNegativeBinomialP(
                *truncated, offset=offset[positive]
            ),
        }
        theirs = {name: model.fit(disp=0, maxiter=500) for name, model in models.items()}
    for name, fit in theirs.items():
        assert ours.loglik[name] == pytest.approx(fit.llf + gate * ("hurdle" in name), abs=1e-3), (
            name
        )
        if name.endswith("nb"):
            assert ours.alpha[name] == pytest.approx(fit.params[-1], rel=2e-3)
    assert ours.aic["nb"] == pytest.approx(theirs["nb"].aic)
    assert ours.bic["nb"] == pytest.approx(theirs["nb"].bic)
    assert ours["mean"]["zinb"] == pytest.approx(theirs["zinb"].predict().mean(), rel=1e-3)


@pytest.mark.parametrize("level", [3, 400])
def test_frequencies_match_scipy(level):
    rng = np.random.default_rng(level)
    depth = rng.lognormal(0, 0.5, 900)
    counts = reference.draw_counts(rng, level * depth, 2.0, 0.2)
    result = zicheck.compare(make_adata(counts), offset=depth)
    fit, table = (
        result.tables["families"].set_index("family").loc["zinb"],
        result.tables["frequencies"],
    )
    edges = np.append(table["count"].to_numpy(float), np.inf) - 0.5
    assert table.observed.tolist() == np.histogram(counts, edges)[0].tolist()
    mu = fit.component_mean * depth / depth.mean()
    below = stats.nbinom.cdf(edges[:, None], fit.theta, fit.theta / (fit.theta + mu)).sum(axis=1)
    expected = (1 - fit.pi) * np.diff(below) + 900 * fit.pi * (table["count"] == 0).to_numpy(bool)
    np.testing.assert_allclose(table.zinb, expected, rtol=1e-6 if level == 3 else 0.01, atol=1e-4)
    np.testing.assert_allclose(table[list(FAMILIES)].sum(), 900)


@pytest.mark.parametrize(
    ("counts", "method", "family", "status"),
    [
        ([1, 2, 1, 2, 0, 1], "moments", "nb", "variance_below_mean"),
        ([1, 2, 1, 2, 0, 1], "ml", "nb", "boundary_theta_infinite"),
        ([1, 2, 1, 2, 0, 1], "ml", "zip", "boundary_pi_zero"),
        ([0, 0, 0], "ml", "zinb", "all_zero"),
        ([0, 0, 0], "moments", "zip", "all_zero"),
        ([4, 9, 1], "ml", "hurdle_nb", "no_zeros"),
        ([0, 1, 1, 0], "ml", "hurdle_poisson", "only_ones"),
        ([7], "ml", "poisson", "ok"),
    ],
)
def test_awkward_genes_get_a_status(counts, method, family, status):
    adata = make_adata(np.column_stack([counts, np.ones_like(counts)]))  # a file needs some count
    fits = families(adata, method=method, genes=adata.var_names[0])
    assert fits.status[family] == status
    assert not (fits[["alpha", "theta", "pi"]] < 0).any(axis=None)


@pytest.mark.parametrize("seed", range(8))
def test_nested_families_never_fit_worse(seed):
    rng = np.random.default_rng(seed)
    cells = int(rng.choice([5, 30, 200]))
    depth = rng.lognormal(0, 1, cells)
    mu = depth[:, None] * rng.lognormal(0, 4, 150)
    counts = reference.draw_counts(
        rng, mu.clip(max=1e6), rng.lognormal(0, 2, 150), rng.random(150) ** 3
    )
    adata = make_adata(counts, kind=rng.random(cells) < 0.5)
    options = {"offset": depth} if seed % 4 < 2 else {"mean": mu.clip(max=1e6)}
    table = zicheck.compare(adata, covariates=["kind"][: seed % 2], **options).tables["families"]
    loglik = table.pivot(index="gene", columns="family", values="loglik")
    assert np.isfinite(loglik).all(axis=None)
    assert (loglik < 1e-6).all(axis=None)
    assert (table.status == "not_converged").mean() < 0.01
    pairs = (
        ("poisson", "nb"),
        ("poisson", "zip"),
        ("nb", "zinb"),
        ("zip", "zinb"),
        ("hurdle_poisson", "hurdle_nb"),
    )
    for smaller, larger in pairs:
        assert (loglik[larger] >= loglik[smaller] - 1e-4).all()


def test_empty_cells_are_certain_zeros():
    depth = np.random.default_rng(0).lognormal(0, 0.3, 20)
    plain = families(make_adata(TEXTBOOK), offset=depth)
    padded = families(make_adata(np.pad(TEXTBOOK, (0, 5))), offset=np.pad(depth, (0, 5)))
    zeros, fitted = ["observed_zeros", "expected_zeros"], ["loglik", "bic", "alpha", "pi"]
    np.testing.assert_allclose(padded[zeros].astype(float), plain[zeros].astype(float) + 5)
    np.testing.assert_allclose(padded[fitted], plain[fitted], rtol=1e-6)
    assert padded.observed_variance["nb"] == pytest.approx(np.pad(TEXTBOOK, (0, 5)).var())


def test_default_offsets():
    adata = simulate(200, 30)
    counts = make_adata(adata.X.toarray())

    def offset(data, **options):
        return zicheck.compare(data, **options).summary["compare"]["offset"]

    assert (offset(adata), offset(counts), offset(counts[:, :5])) == ("decoder", "decoder", "none")
    assert (offset(adata, method="moments"), offset(counts, model="builtin")) == ("none", "decoder")
    assert offset(counts, offset="library") == "library"
    with pytest.raises(UsageError, match="no offset"):
        offset(counts, offset="library", method="moments")


def test_the_default_means_are_those_of_check():
    counts = make_adata(simulate(600, 40, causes={"excess": 3}).X.toarray())
    checked = zicheck.check(counts).families
    compared = zicheck.compare(counts).families.merge(checked, on=["gene", "family"])
    assert len(compared) == len(checked) > 0
    np.testing.assert_allclose(compared.loglik_x, compared.loglik_y, atol=0.02)


def test_a_gene_that_fills_the_library_makes_no_hurdle_of_the_others():
    rng = np.random.default_rng(0)
    mean = rng.lognormal(0, 0.35, (3_000, 1)) * rng.lognormal(0, 1, 100)
    mean[:, 0] = 0.4 * mean.sum(axis=1)
    adata = make_adata(reference.draw_counts(rng, mean, 1.0, 0))
    default, library = (
        zicheck.compare(adata, offset=offset).summary["compare"]["best_by_bic"]
        for offset in (None, "library")
    )
    assert default["nb"] + default["poisson"] >= 90
    assert library["hurdle_nb"] >= 30


def on_means(counts, mean, **obs):
    adata = make_adata(counts, **obs)
    adata.layers["mu"], adata.var["theta"] = mean.reshape(adata.shape), 2.0
    return adata


def test_no_hurdle_wins_for_a_slope_that_the_means_miss():
    rng = np.random.default_rng(0)
    given = rng.lognormal(0, 0.8, (10_000, 1)) * rng.uniform(0.05, 0.3, 40)
    counts = reference.draw_counts(rng, 0.5 * given**0.8, 2.0, 0)

    def hurdles(**options):
        best = zicheck.compare(on_means(counts, given), **options).summary["compare"]["best_by_bic"]
        return best["hurdle_poisson"] + best["hurdle_nb"]

    assert hurdles() <= 2
    assert hurdles(offset="layers/mu") >= 20  # the textbook hurdle, with its free slope


def test_a_true_hurdle_still_wins():
    rng = np.random.default_rng(0)
    mean = rng.lognormal(0.5, 0.5, 3_000)
    counts = reference.draw_counts(rng, mean, 2.0, 0)
    is_filled = (counts == 0) & (rng.random(3_000) < 0.6)  # too few zeros, which no ZINB can give
    while (waiting := is_filled & (counts == 0)).any():
        counts[waiting] = reference.draw_counts(rng, mean[waiting], 2.0, 0)
    assert families(on_means(counts, mean)).bic.idxmin() == "hurdle_nb"


@pytest.mark.parametrize("covariates", [[], ["dose"]])
def test_the_zero_altered_hurdle_agrees_with_statsmodels(covariates):
    import statsmodels.api as sm

    rng = np.random.default_rng(1)
    mean, dose = rng.lognormal(0.5, 0.5, 500), rng.normal(size=500)
    counts = reference.draw_counts(rng, mean * np.exp(0.3 * dose), 2.5, 0.2)
    ours = families(on_means(counts, mean, dose=dose), covariates=covariates)
    columns, positive = np.column_stack([np.ones(500), dose])[:, : 1 + len(covariates)], counts > 0
    with warnings.catch_warnings(action="ignore"):
        nb = discrete_model.NegativeBinomialP(counts, columns, offset=np.log(mean)).fit(disp=0)
        rate = np.log1p(nb.params[-1] * nb.predict()) / nb.params[-1]
        link = sm.families.Binomial(sm.families.links.CLogLog())
        zero_part = sm.GLM(positive, columns, link, offset=np.log(rate)).fit()
        count_part = truncated_model.TruncatedLFNegativeBinomialP(
            counts[positive], columns[positive], offset=np.log(mean[positive])
        ).fit(disp=0, maxiter=500)
    assert ours.loglik["hurdle_nb"] == pytest.approx(zero_part.llf + count_part.llf, abs=5e-3)
    assert ours.expected_zeros["hurdle_nb"] == pytest.approx((1 - zero_part.mu).sum(), rel=1e-4)
    assert ours.n_params["hurdle_nb"] == 2 * columns.shape[1] + 2


def test_bone_marrow_needs_no_hurdle(shared):
    result = zicheck.compare(shared / "data/real/xenium_bone_marrow.h5")
    best = result.summary["compare"]["best_by_bic"]
    assert best["hurdle_poisson"] + best["hurdle_nb"] <= 30


def test_moments_say_when_exposures_are_unequal():
    def codes(counts):
        findings = zicheck.compare(make_adata(counts), method="moments").summary["findings"]
        return [finding["code"] for finding in findings]

    assert codes(simulate(200, 30).X.toarray()) == ["unequal_exposure"]
    assert codes(np.random.default_rng(0).poisson(3, (200, 30))) == []


def test_scratch_on_disk_gives_the_same_fits_or_says_that_the_disk_is_full(monkeypatch):
    adata = simulate(600, 40)
    expected = families(adata)
    monkeypatch.setattr(gather, "_HELD_IN_MEMORY", 0)
    assert families(adata).equals(expected)
    if Path("/dev/full").exists():
        monkeypatch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "w+b"))
        with pytest.raises(InputError, match="TMPDIR"):
            families(adata)


@pytest.mark.parametrize("offset", ["decoder", "library", "none"])
def test_pooled_cells_give_the_fits_on_every_cell(offset, monkeypatch):
    adata = simulate(3_000, 40, seed=5, means=(1e-4, 300), causes={"excess": 5}, outliers=1e-3)
    adata.layers["mu"][:20, :3] = 0
    pooled = zicheck.compare(adata, offset=offset)
    monkeypatch.setattr(per_gene, "LEAST_POOLED_CELLS", np.inf)
    plain = zicheck.compare(adata, offset=offset)
    assert_frame_equal(pooled.families, plain.families, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(pooled.families.loglik, plain.families.loglik, rtol=0, atol=0.01)
    assert_frame_equal(pooled.frequencies, plain.frequencies, rtol=1e-3, atol=1e-3)


def test_fits_of_counts_in_the_millions_converge():
    adata = simulate(2_000, 40, means=(5e5, 3e6), thetas=(0.3, 10.0))
    assert "not_converged" not in set(families(adata).status)


def test_genes_without_counts_share_one_fit_and_keep_their_places():
    counts = np.column_stack([TEXTBOOK * factor for factor in (1, 0, 2, 0, 0, 3)])
    adata = make_adata(counts)
    together = zicheck.compare(adata, offset="none").tables
    alone = [zicheck.compare(adata, offset="none", genes=[gene]).tables for gene in adata.var_names]
    for name in ("families", "frequencies"):
        expected = pd.concat([tables[name] for tables in alone], ignore_index=True)
        assert_frame_equal(together[name], expected, check_dtype=False, check_categorical=False)
