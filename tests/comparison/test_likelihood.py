import numpy as np
import pytest
from scipy import stats

import zicheck
from tests import reference
from zicheck.comparison.likelihood import Gain, choose, summarise
from zicheck.comparison.likelihood_gains import gene_gains
from zicheck.families.count_table import CountTable


def means(rng, cells=1_000, genes=100, level=0.0):
    return np.exp(rng.normal(0, 0.4, (cells, 1)) + rng.normal(level, 1, genes))


def likelihood_of(counts, mean):
    genes = np.flatnonzero(counts.any(axis=0))
    records = gene_gains(CountTable.of_cells(counts.T, mean.T).rows(genes))
    return summarise(records, genes.astype(str), len(counts))


def test_logliks_and_gains_match_a_general_optimiser():
    rng = np.random.default_rng(0)
    mean = np.array([0.5, 4, 300]) * rng.lognormal(0, 0.5, (800, 1))
    counts = reference.draw_counts(rng, 1.3 * mean, 3.0, 0.3)
    result = zicheck.check(reference.make_adata(counts, mean, np.full(3, 3.0)))
    scaled = mean * counts.sum(axis=0) / mean.sum(axis=0)
    expected = {
        "poisson": stats.poisson.logpmf(counts, scaled).sum(axis=0),
        "nb": [reference.fit_offset(counts[:, k], mean[:, k], 0.0)[0] for k in range(3)],
        "zinb": [reference.fit_offset(counts[:, k], mean[:, k])[0] for k in range(3)],
    }
    found = result.summary["likelihood"]
    for name, logliks in expected.items():
        assert found["refit_loglik_per_cell"][name] * 800 == pytest.approx(sum(logliks), rel=3e-4)
    gains = np.subtract(expected["zinb"], expected["nb"]) - 0.5
    np.testing.assert_allclose(result.genes.zinb_gain * 800, gains, rtol=2e-3, atol=0.05)
    gain = found["gains"]["zinb_over_nb"]
    assert gain["per_cell"] == pytest.approx(result.genes.zinb_gain.sum())
    assert gain["share"] == pytest.approx(gains.sum() / -sum(expected["nb"]), rel=3e-3)


@pytest.mark.parametrize("model", [None, "builtin"])
@pytest.mark.parametrize(
    ("theta", "pi", "right"), [(1e9, 0, "poisson"), (3, 0, "nb"), (3, 0.1, "zinb")]
)
def test_the_true_family_is_recommended(theta, pi, right, model):
    rng = np.random.default_rng(0)
    mean = means(rng)
    adata = reference.make_adata(reference.draw_counts(rng, mean, theta, pi), mean, np.full(100, 5))
    found = zicheck.check(adata, model=model).summary["likelihood"]
    assert (found["recommended"], found["decisive"]) == (right, True)
    assert found["setting"] == f'gene_likelihood="{right}"'
    assert not found["zinb_gain_in_few_genes"]


def test_a_heavier_tail_shows_in_its_own_gain():
    rng = np.random.default_rng(0)
    mean = means(rng, level=1)
    plain, noisy = (
        likelihood_of(reference.draw_counts(rng, mean * rng.lognormal(0, sd, mean.shape), 5), mean)
        for sd in (0, 1)
    )
    assert plain["gains"]["heavy_tail_over_nb"]["share"] < 1e-4
    assert noisy["gains"]["heavy_tail_over_nb"]["share"] > 3e-3
    assert noisy["recommended"] == "nb"


def test_genes_too_sparse_to_test_still_decide():
    rng = np.random.default_rng(0)
    mean = 0.03 * rng.lognormal(0, 0.5, (3_000, 200))
    found = likelihood_of(reference.draw_counts(rng, mean, 0.3), mean)
    assert (found["recommended"], found["decisive"]) == ("nb", True)


@pytest.mark.parametrize(("cells", "level"), [(40, -2), (200, -4), (20, 1)])
def test_chance_gains_of_many_genes_do_not_add_up_to_a_zinb(cells, level):
    rng = np.random.default_rng(0)
    mean = means(rng, cells, 6_000, level)
    found = likelihood_of(reference.draw_counts(rng, mean, 1.0), mean)
    assert found["recommended"] == "nb"
    assert found["gains"]["zinb_over_nb"]["share"] < 5e-4


@pytest.mark.parametrize(
    ("theta", "pi", "step"), [(2, 0, "nb_over_poisson"), (2, 0.3, "zinb_over_nb")]
)
def test_standard_errors_match_the_spread_between_data_sets(theta, pi, step):
    rng = np.random.default_rng(0)
    mean = means(rng, 300, 20, level=1)
    gains = [
        likelihood_of(reference.draw_counts(rng, mean, theta, pi), mean)["gains"][step]
        for _ in range(80)
    ]
    spread = np.std([gain["per_cell"] for gain in gains], ddof=1)
    assert np.mean([gain["standard_error"] for gain in gains]) == pytest.approx(spread, rel=0.3)


def test_a_gain_in_a_few_genes_is_said_to_be():
    rng = np.random.default_rng(0)
    mean = means(rng, genes=200)
    mean[:, [7, 50, 120]] = 20
    counts = reference.draw_counts(rng, mean, 5, 0.3 * (mean[0] == 20))
    found = zicheck.check(reference.make_adata(counts, mean, np.full(200, 5.0))).summary
    found = found["likelihood"]
    assert found["recommended"] == "zinb"
    assert sorted(found["zinb_genes"]) == ["g120", "g50", "g7"]
    assert (found["genes_with_half_of_zinb_gain"], found["zinb_gain_in_few_genes"]) == (2, True)


def test_a_zinb_decoder_whose_pi_varies_by_entry_keeps_its_zinb():
    rng = np.random.default_rng(0)
    mean = means(rng, level=1)
    pi = rng.beta(1, 5, mean.shape) / (1 + mean / 5)
    counts = reference.draw_counts(rng, mean, 5.0, pi)
    found = zicheck.check(reference.make_adata(counts, mean, np.full(100, 5.0), pi)).summary
    assert found["likelihood"]["recommended"] == "zinb"


@pytest.mark.parametrize(("cells", "genes"), [(25, 2), (8, 3_000)])
def test_too_few_counts_or_cells_keep_the_nb_and_say_so(cells, genes):
    rng = np.random.default_rng(0)
    mean = means(rng, cells, genes)
    found = likelihood_of(rng.poisson(mean), mean)
    assert (found["recommended"], found["decisive"]) == ("nb", False)


@pytest.mark.parametrize(
    ("nb", "zinb", "answer"),
    [
        (Gain(5, 2), Gain(0, 1), ("poisson", True)),
        (Gain(12, 15), Gain(0, 1), ("poisson", False)),
        (Gain(20, 15), Gain(0, 1), ("nb", False)),
        (Gain(0, 60), Gain(0, 1), ("nb", False)),
        (Gain(90, 9), Gain(7, 1), ("nb", True)),
        (Gain(90, 9), Gain(20, 15), ("nb", False)),
        (Gain(90, 9), Gain(12, 3), ("zinb", False)),
        (Gain(0, 1), Gain(20, 3), ("zinb", True)),
    ],
)
def test_the_rule_at_a_threshold_of_10(nb, zinb, answer):
    assert choose(nb, zinb, size=10_000) == answer


def test_a_gain_within_its_noise_is_not_taken():
    rng = np.random.default_rng(0)
    mean = means(rng, 25, 10, level=1)
    found = [likelihood_of(reference.draw_counts(rng, mean, 2.0), mean) for _ in range(60)]
    assert sum(each["gains"]["zinb_over_nb"]["share"] > 1e-3 for each in found) >= 8
    assert sum(each["recommended"] == "zinb" for each in found) <= 2


@pytest.mark.parametrize(
    ("file", "model", "right"),
    [
        *((f"scvi/{name}.h5ad", None, "nb") for name in ("true_nb", "undertrained", "pbmc")),
        *(("scvi/planted.h5ad", model, "zinb") for model in (None, "builtin")),
        *((f"real/{name}.h5ad", None, "nb") for name in ("pbmc3k", "control_zheng_ercc")),
        ("real/scrbseq_ziegenhain_umis.h5ad", None, "nb"),
        ("real/smartseq2_ziegenhain.h5ad", None, "zinb"),
        ("real/xenium_bone_marrow.h5", None, "nb"),
    ],
)
def test_public_data(shared, file, model, right):
    result = zicheck.check(shared / "data" / file, model=model)
    assert result.summary["likelihood"]["recommended"] == right
