"""Each step and threshold against the verdict without it, and the whole against its twin."""

import numpy as np
import pytest

import zicheck
from tests import reference
from tests.reference import make_adata
from tests.verdict import twin
from verification import ablation
from zicheck.families import varying_theta
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows
from zicheck.passes import sampling
from zicheck.simulator import simulate, simulate_tissue
from zicheck.verdict import steps


@pytest.mark.parametrize("name", ablation.SWITCHES)
def test_the_verdict_is_worse_without_each_rule(name):
    with_rule, without = ablation.errors_with_and_without(name, np.random.default_rng(0))
    assert with_rule <= without // 3
    assert without > 0


def test_every_step_is_switched_off_or_indispensable():
    switched = {switch.step for switch in ablation.SWITCHES.values()}
    others = {step.__name__ for step in steps.STEPS} - switched
    assert others == {"choose_informative_genes", "compare_zinb_with_nb", "bootstrap"}


def test_the_whole_verdict_matches_its_twin():
    rng, cells = np.random.default_rng(0), 500
    batch = rng.integers(2, size=cells)
    levels = np.r_[6, 8, 6, 10, 4, 0.03, np.geomspace(1, 12, 16)]
    true = rng.lognormal(0, 0.3, (cells, 1)) * levels
    given, kept = true.copy(), rng.random(true.shape) > np.r_[0.3, 0.1, 0, 0.3, np.zeros(18)]
    true[batch == 0, 2] *= 0.01  # off in a batch
    given[~kept[:, 3], 3] *= 0.005  # zeros that the decoder has learnt
    counts = reference.draw_counts(rng, true, 6.0) * kept
    counts[:3, 4] = 300  # outliers
    adata = make_adata(counts, given, 6.0, batch=batch.astype(str))
    genes = zicheck.check(adata, by="batch").genes
    expected = twin.verdicts(counts, given, [batch], true)

    assert genes.dropna(subset="lr").index.tolist() == expected.index.tolist()
    assert genes.verdict[:6].tolist() == [
        *("excess", "excess", "no_excess", "cannot_tell", "no_excess", "cannot_tell")
    ]
    ours = genes.loc[expected.index]
    decided = abs(expected.pi_high - 0.1) > 0.01
    assert ours.verdict[decided].tolist() == expected.verdict[decided].tolist()
    np.testing.assert_allclose(ours.lr, expected.lr, rtol=0.03, atol=0.3)
    np.testing.assert_allclose(ours.pi_high, expected.pi_high, atol=0.012)


@pytest.mark.parametrize("pi", [0, 0.2])
def test_a_varying_theta_is_fitted_as_a_general_optimiser_would(pi):
    rng = np.random.default_rng(1)
    means = rng.lognormal(1, 1, 800)
    counts = reference.draw_counts(rng, means, 2 * np.sqrt(means), pi)
    regression = Regression(rows := Rows.of_cells(counts[None], means))
    family = varying_theta.VaryingTheta(inflated=bool(pi))
    fit = regression.fit(regression.start_with_zeros(regression.first_guess()), family)
    best, *_, best_pi = twin.fit(counts, means, None if pi else 0, power=0.5)
    assert fit.loglik[0] + rows.constant()[0] == pytest.approx(best, abs=0.01)
    assert fit.pi[0] == pytest.approx(best_pi, abs=0.002)


@pytest.mark.parametrize("model", [None, "builtin"])
def test_markers_of_a_rare_type_are_tested(model):
    adata = simulate_tissue(12_000, 120, seed=1, types=4, rare_markers=24)
    counts = adata.X.toarray()
    counts[:, :6] *= np.random.default_rng(0).random((12_000, 6)) > 0.35
    adata.X = counts
    genes = zicheck.check(adata, model=model).genes
    assert counts[:, :24].mean(axis=0).max() < 0.1
    assert (genes.verdict[:6] == "excess").sum() >= 5
    assert "excess" not in set(genes.verdict[6:])


def test_every_open_verdict_has_its_reason():
    rng = np.random.default_rng(2)
    mu = np.tile([0.01, 0.3, 30, 2, 10, 10], (4_000, 1)) * rng.lognormal(0, 0.2, (4_000, 1))
    noise = np.where(np.arange(6) == 3, rng.lognormal(-0.5, 1, mu.shape), 1)
    counts = reference.draw_counts(rng, mu * noise, 10.0, np.array([0, 0, 0.01, 0.15, 0.3, 0]))
    result = zicheck.check(make_adata(counts, mu, 10.0))
    assert result.genes[["verdict", "reason"]].fillna("").to_numpy().tolist() == [
        ["cannot_tell", "too_few_counts"],
        ["cannot_tell", "wide_interval"],
        ["no_excess", "small_excess"],
        ["cannot_tell", "heavy_tail"],
        ["excess", ""],
        ["no_excess", ""],
    ]
    assert sum(result.summary["assessment"]["reasons"].values()) == 4


def test_zeros_of_a_lone_gene_may_be_shallow_cells():
    rng = np.random.default_rng(0)
    depth = np.where(rng.random(1_000) < 0.2, 0.02, 1)
    counts = reference.draw_counts(rng, 8 * depth, 10.0)
    (alone,) = zicheck.check(make_adata(counts)).genes.itertuples()
    assert (alone.verdict, alone.reason) == ("cannot_tell", "unknown_depth")
    assert zicheck.check(make_adata(counts, library=5_000 * depth)).genes.verdict[0] == "no_excess"


def test_a_sample_gives_the_test_of_all_cells(monkeypatch):
    """Half of each gene's surplus is a batch, which only the sampled refits can take out."""
    adata = simulate(12_000, 25, seed=4, causes={"excess": 4}, pi=0.1)
    counts, planted = adata.X.toarray(), (adata.var.true_pi > 0).to_numpy()
    counts[np.ix_((adata.obs.batch == "second") & (adata.obs.cell_type == "B"), planted)] = 0
    adata.X, adata.obs["site"] = (
        counts,
        adata.obs.batch.astype(str) + adata.obs.cell_type.astype(str),
    )
    whole = zicheck.check(adata, by="site").genes[planted]
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 3_000)
    sampled = zicheck.check(adata, by="site").genes[planted]
    np.testing.assert_allclose(sampled.lr, whole.lr, rtol=0.2)
    np.testing.assert_allclose(sampled.pi, whole.pi, atol=0.012)


@pytest.mark.parametrize(("least", "cause"), [(0.005, "group:batch"), (1, "dispersion")])
def test_only_a_surplus_that_matters_is_traced(least, cause):
    rng = np.random.default_rng(0)
    batch, mu = rng.integers(2, size=3_000), np.full(3_000, 2.0)
    counts = reference.draw_counts(rng, mu * np.where(batch, 1.4, 0.6), 10.0)
    switch = ablation.Switch(int, "", thresholds={"least_traced_surplus": least})
    with ablation.switched_off(switch):
        genes = zicheck.check(make_adata(counts, mu, 10.0, batch=batch), by="batch").genes
    assert genes.cause[0] == cause


def test_a_tail_that_could_hide_extra_zeros_leaves_the_whole_open():
    adata = simulate(
        2_000,
        80,
        seed=3,
        means=(1, 5),
        noise=1.0,
        causes={"excess": 30},
        pi=0.15,
        planted_means=(1, 3),
    )
    result = zicheck.check(adata)
    assert result.summary["gene_verdicts"]["no_excess"] >= 20
    assert result.verdict == "cannot_tell"
    assert "explains the zeros" not in repr(result)
