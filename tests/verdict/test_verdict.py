import anndata
import numpy as np
import pytest
from scipy import stats

import zicheck
from tests import reference
from tests.reference import make_adata
from zicheck.maths.significance import benjamini_hochberg
from zicheck.options import Options
from zicheck.passes import sampling
from zicheck.simulator import simulate
from zicheck.verdict.decision import whole_verdict
from zicheck.verdict.thresholds import Thresholds


def codes(result):
    return [finding["code"] for finding in result.summary["findings"]]


def calls(result, adata):
    """Planted genes found, and false calls."""
    flagged, planted = result.tables["genes"].verdict.to_numpy() == "excess", adata.var.true_pi > 0
    return (flagged & planted).sum(), (flagged & ~planted).sum()


def test_q_matches_scipy():
    p = np.random.default_rng(0).random(200) ** 4
    np.testing.assert_allclose(benjamini_hochberg(p), stats.false_discovery_control(p))


@pytest.mark.parametrize(
    ("excess", "clear", "tested", "expected"),
    [
        (5, 95, 100, "widespread_excess"),
        (5, 96, 101, "isolated_excess"),
        (4, 0, 4, "isolated_excess"),
        (0, 19, 19, "cannot_tell"),
        (0, 20, 201, "cannot_tell"),
        (0, 20, 200, "no_excess"),
    ],
)
def test_whole_verdict(excess, clear, tested, expected):
    verdicts = np.repeat(["excess", "no_excess", "cannot_tell"], [excess, clear, 7])
    genes = {"verdict": verdicts, "cause": (none := np.full(len(verdicts), None)), "reason": none}
    assert whole_verdict(genes, tested, Thresholds.of(Options()))["verdict"] == expected


@pytest.mark.parametrize("cells", [150, 1_500])
def test_one_gene_is_tested_as_a_general_optimiser_would(cells):
    rng = np.random.default_rng(cells)
    mu = rng.lognormal(1, 0.6, cells)
    counts = reference.draw_counts(rng, mu, 4.0, 0.3)
    (gene,) = zicheck.check(make_adata(counts, mu, 4.0)).tables["genes"].itertuples()
    best, pi = reference.fit_offset(counts, mu)
    assert gene.lr == pytest.approx(2 * (best - reference.fit_offset(counts, mu, 0.0)[0]), abs=0.05)
    assert gene.pi == pytest.approx(pi, abs=0.001)
    assert gene.q == pytest.approx(stats.chi2.sf(gene.lr, 1) / 2)
    assert gene.verdict == "excess"


@pytest.mark.parametrize("sample_cells", [20_000, 1_280])
def test_the_sample_data_names_each_cause(sample_data, sample_cells, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", sample_cells)
    truth = anndata.read_h5ad(sample_data / "demo.h5ad").var.true_cause
    causes = truth[truth != "none"].value_counts().to_dict()
    adata = simulate(3_000, 200, seed=11, causes={cause: n for cause, n in causes.items() if n})
    genes = zicheck.check(adata, by="batch").tables["genes"]
    named = genes.cause.where(genes.verdict != "excess", "excess").fillna("none").to_numpy()
    planted = (adata.var.true_cause != "none").to_numpy()
    assert (named == adata.var.true_cause)[planted].mean() >= 0.9
    assert (named == "none")[~planted].mean() >= 0.98


def test_extra_zeros_in_one_batch_are_found_within_it():
    adata = simulate(2_000, 80, seed=12, means=(1, 8))
    counts, second = adata.X.toarray(), (adata.obs.batch == "second").to_numpy()
    counts[:, :10] *= ~second[:, None] | (np.random.default_rng(0).random((2_000, 10)) > 0.3)
    adata.X = counts
    hinted = zicheck.check(adata, by="batch").summary["findings"]
    assert any("--within batch" in finding["message"] for finding in hinted)
    result = zicheck.check(adata, within="batch")
    groups, table = result.summary["within"]["groups"], result.tables["within"]
    assert (groups["first"]["verdict"], groups["second"]["verdict"]) == (
        "no_excess",
        "widespread_excess",
    )
    assert set(table[table.verdict == "excess"].gene) <= set(adata.var_names[:10])
    alone = zicheck.check(adata[second].copy()).tables["genes"]
    assert table[table.group == "second"].verdict.tolist() == alone.verdict.tolist()


def with_means_that_know_the_zeros(kept, genes=80, level=10):
    """The first genes are off where not `kept`, and the decoder says so."""
    adata = simulate(len(kept), genes, seed=15, means=(1, 20))
    counts, some = adata.X.toarray(), slice(kept.shape[1])
    mu = adata.layers["mu"]
    mu[:, some] *= level / mu[:, some].mean(axis=0) * np.where(kept, 1, 0.005)
    theta = adata.var.theta.to_numpy(float)[some]
    counts[:, some] = reference.draw_counts(np.random.default_rng(1), mu[:, some], theta)
    adata.X = counts
    return adata


def test_zeros_that_only_the_decoder_explains_leave_the_verdict_open():
    adata = with_means_that_know_the_zeros(np.random.default_rng(0).random((1_000, 3)) > 0.25)
    result = zicheck.check(adata)
    assert result.verdict == "cannot_tell"
    assert result.genes.query("cause == 'decoder_alone'").index.tolist() == [0, 1, 2]
    assert set(result.genes.verdict[:3]) == {"cannot_tell"}
    assert codes(result) == ["unconfirmed_zeros"]
    assert "gene0, gene1" in result.summary["findings"][0]["message"]
    assert set(zicheck.check(adata, model="builtin").genes.verdict[:3]) == {"excess"}


def test_logits_that_round_to_one_do_not_hide_zeros():
    kept = np.ones((1_000, 80), bool)
    kept[:, 0] = np.random.default_rng(0).random(1_000) > 0.3
    adata = with_means_that_know_the_zeros(kept[:, 1:2])
    adata.X *= kept
    result = zicheck.check(adata, pi_logit=np.where(kept, -20, 20).astype(np.float32))
    assert result.genes.cause[0] == "decoder_alone"


def test_a_large_share_of_the_library_does_not_bear_out_its_own_zeros():
    kept = np.random.default_rng(0).random((2_000, 1)) > 0.3
    adata = with_means_that_know_the_zeros(kept, genes=30, level=100)
    assert zicheck.check(adata).genes.cause[0] == "decoder_alone"


def test_doubted_genes_stay_so_when_checked_alone():
    adata = with_means_that_know_the_zeros(np.random.default_rng(0).random((1_000, 12)) > 0.3)
    genes = zicheck.check(adata, genes=list(adata.var_names[:12])).genes
    assert set(genes.cause) == {"decoder_alone"}


def test_zeros_that_are_doubted_within_a_group_are_reported():
    kept = np.random.default_rng(0).random((3_000, 1)) > 0.3 * (np.arange(3_000) < 500)[:, None]
    adata = with_means_that_know_the_zeros(kept)
    adata.obs["site"] = np.where(np.arange(3_000) < 500, "small", "large")
    result = zicheck.check(adata, within="site")
    assert result.verdict == "no_excess"
    assert result.summary["within"]["groups"]["small"]["verdict"] == "cannot_tell"
    assert "unconfirmed_zeros" in codes(result)


def test_an_annotation_bears_out_the_decoder():
    kept = np.random.default_rng(0).random((1_000, 1)) > 0.25
    adata = with_means_that_know_the_zeros(kept)
    adata.obs["donor"] = np.where(kept[:, 0], "first", "second")
    assert zicheck.check(adata).verdict == "cannot_tell"
    assert zicheck.check(adata, by="donor").verdict == "no_excess"


def test_means_that_foretell_every_gene_are_taken_as_given():
    rng = np.random.default_rng(0)
    mu = np.exp(rng.uniform(np.log(0.01), np.log(100), (1_000, 40)))
    result = zicheck.check(make_adata(reference.draw_counts(rng, mu, 5.0), mu, 5.0))
    assert result.summary["gene_verdicts"]["no_excess"] == 40


def test_bootstrap_is_for_flagged_genes_and_calibrated():
    adata = simulate(400, 30, seed=13, causes={"excess": 2})
    genes = zicheck.check(adata, bootstrap=49).tables["genes"]
    assert genes.bootstrap_p.notna().tolist() == (adata.var.true_pi > 0).tolist()
    assert (genes.bootstrap_p.dropna() == 1 / 50).all()

    rng = np.random.default_rng(3)
    counts = reference.draw_counts(rng, np.full(2_000, 3.0), 3.0, 0.02)
    loose = {"fdr": 0.5, "min_pi": 0, "min_gain": 0, "bootstrap": 1_000}
    (gene,) = (
        zicheck.check(make_adata(counts, np.full(2_000, 3.0), 3.0), **loose)
        .tables["genes"]
        .itertuples()
    )
    assert 0.005 < gene.q < 0.4
    assert gene.bootstrap_p == pytest.approx(gene.q, abs=4 * (gene.q / 1_000) ** 0.5)


def test_empty_cells_say_nothing():
    adata = simulate(600, 40, seed=14, causes={"excess": 3})
    counts, mu = adata.X.toarray(), adata.layers["mu"]
    padded = make_adata(np.r_[counts, 0 * counts], np.r_[mu, 0 * mu], adata.var.theta.values)
    plain, with_empty = (zicheck.check(data).tables["genes"] for data in (adata, padded))
    assert plain.verdict.tolist() == with_empty.verdict.tolist()
    np.testing.assert_allclose(plain.pi, with_empty.pi, atol=0.005)


def test_thresholds_are_options():
    adata = simulate(600, 40, seed=14, causes={"excess": 3})
    assert zicheck.check(adata).summary["gene_verdicts"]["excess"] == 3
    for strict in ({"min_pi": 0.5}, {"min_gain": 1}, {"min_extra_zeros": 400}, {"min_mean": 100}):
        assert zicheck.check(adata, **strict).summary["gene_verdicts"]["excess"] == 0


@pytest.mark.parametrize("name", ["true_nb", "undertrained"])
def test_trained_decoders_of_pure_nb_counts(shared, name):
    result = zicheck.check(shared / f"data/scvi/{name}.h5ad")
    assert (result.summary["verdict"], result.summary["gene_verdicts"]["excess"]) == (
        "no_excess",
        0,
    )
    assert ("means_misfit" in codes(result)) == (name == "undertrained")


@pytest.mark.parametrize(("model", "least"), [(None, 43), ("builtin", 40)])
def test_planted_genes_are_found(shared, model, least):
    adata = anndata.read_h5ad(shared / "data/scvi/planted.h5ad")
    found, false = calls(zicheck.check(adata, model=model), adata)
    assert found >= least
    assert false <= 1


def test_real_counts_flag_few_genes(shared):
    assert zicheck.check(shared / "data/scvi/pbmc.h5ad").summary["gene_verdicts"]["excess"] <= 2


def with_a_dominant_gene(share, theta, genes):
    rng = np.random.default_rng(0)
    levels, thetas = rng.lognormal(0, 1, genes), np.r_[theta, np.full(genes - 1, 4.0)]
    levels[0] = levels[1:].sum() * share / (1 - share)
    mu = rng.lognormal(0, 0.3, (2_000, 1)) * levels
    return rng.negative_binomial(thetas, thetas / (thetas + mu)), mu, rng


@pytest.mark.parametrize("options", [{"model": "builtin"}, {"scale_by_library": True}])
def test_a_gene_that_drives_the_library_size_is_no_excess(options):
    counts, mu, _ = with_a_dominant_gene(0.1, 0.5, 200)
    genes = zicheck.check(make_adata(counts, mu), **options).genes
    assert genes.verdict[0] == "no_excess"
    assert "excess" not in set(genes.verdict)


@pytest.mark.parametrize("model", ["builtin", None])
def test_library_size_does_not_absorb_the_extra_zeros_of_a_dominant_gene(model):
    counts, mu, rng = with_a_dominant_gene(0.5, 4.0, 25)
    counts[:, 0] *= rng.random(len(counts)) > 0.4
    gene = zicheck.check(make_adata(counts, mu), model=model).genes.iloc[0]
    assert gene.pi_low < 0.4 < gene.pi_high


def test_more_cell_types_than_the_usual_components_are_no_excess():
    rng = np.random.default_rng(0)
    markers = rng.normal(0, 2.5, (20, 400)) * (rng.random((20, 400)) < 0.3)
    mu = np.exp(rng.normal(0, 1, 400) + markers[rng.choice(20, 1_500)])
    counts = rng.negative_binomial(4, 4 / (4 + mu))
    planted = np.argmax(mu.min(axis=0))
    counts[:, planted] *= rng.random(len(counts)) > 0.3
    genes = zicheck.check(make_adata(counts, mu), model="builtin").genes
    assert list(np.flatnonzero(genes.verdict == "excess")) == [planted]


def test_the_leading_genes_families_say_how_many_cells_they_rest_on(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 256)
    result = zicheck.check(simulate(600, 25, seed=1))
    assert set(result.families.cells) == set(result.frequencies.groupby("gene")["observed"].sum())
    assert set(result.families.cells) == {256}


@pytest.mark.parametrize(
    ("cells", "genes", "types", "markers", "empties"),
    [(2_000, 40, 20, 2, 0), (22, 600, 3, 60, 0), (500, 400, 4, 30, 4_000)],
    ids=["two markers a type", "few cells", "empty droplets"],
)
def test_markers_that_are_off_in_other_types_are_no_excess(cells, genes, types, markers, empties):
    rng = np.random.default_rng(1)
    profiles = np.tile(rng.lognormal(1.5, 0.7, genes), (types, 1))
    of_type = rng.permutation(genes) // markers
    profiles[:, of_type < types] *= 0.01
    profiles[of_type[of_type < types], of_type < types] *= 400
    mu = profiles[rng.permutation(cells) % types] * rng.lognormal(0, 0.3, (cells, 1))
    ambient = np.outer(rng.lognormal(2, 0.5, empties), mu.sum(axis=0) / mu.sum())
    counts = np.vstack([rng.negative_binomial(5, 5 / (5 + mu)), rng.poisson(ambient)])
    result = zicheck.check(anndata.AnnData(counts))
    assert result.summary["gene_verdicts"]["excess"] == 0
