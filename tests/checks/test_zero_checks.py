import tracemalloc
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import zicheck
from tests import reference
from tests.reference import make_adata
from zicheck.checks import group_sums
from zicheck.checks.zeros import replicate_summary
from zicheck.passes import block_reader, sampling, scan, strips
from zicheck.simulator import simulate

TWO_MEANS = np.repeat([0.5, 2.0], [20, 30])


def with_zeros(zeros):
    return (np.arange(50) >= zeros) * 2


def assert_matches(table, expected, rtol=1e-6):
    for name in ("observed_zeros", "expected_zeros", "variance"):
        np.testing.assert_allclose(table[name].to_numpy(float), expected[name], rtol, 1e-290)
    np.testing.assert_allclose(table["d0"], expected["d0"], rtol=1e-6, atol=1e-3)


def test_worked_example_with_one_mean():
    zeros = zicheck.d0(make_adata(with_zeros(16), np.full(50, 2.0), 2.0)).summary["zeros"]
    assert zeros["observed"] == 16
    assert (zeros["expected"], zeros["variance"]) == pytest.approx((12.5, 9.375))
    assert round(zeros["d0"], 3) == 1.143


def test_worked_example_with_two_means():
    zeros = zicheck.zeros(make_adata(with_zeros(24), TWO_MEANS, 2.0)).summary["zeros"]
    assert (zeros["expected"], zeros["variance"]) == pytest.approx((20.3, 10.233))
    assert round(zeros["d0"], 3) == 1.157
    assert round(zeros["expected_from_average"], 2) == 17.30


def test_worked_residuals():
    counts = with_zeros(16)
    adata = make_adata(counts, np.full(50, 2.0), 2.0, zero=counts == 0)
    groups = zicheck.residuals(adata, by="zero").tables["groups"]
    residual = groups[groups.by == "zero"].set_index("group").mean_residual
    assert (round(residual["True"], 3), round(residual["False"], 4)) == (1.732, -0.5774)


def test_worked_plus_one_tail():
    replicates = np.repeat([13, 14, 20, 26, 27], [7, 10, 466, 10, 7])[None]
    summary = replicate_summary(replicates, np.array([27]))
    assert summary["sim_upper_tail"][0] == 8 / 501
    assert (summary["sim_low"][0], summary["sim_high"][0]) == (14, 26)


def test_worked_exact_tail():
    result = zicheck.simulate(make_adata(with_zeros(27), TWO_MEANS, 2.0), replicates=50_000)
    assert round(result.summary["zeros"]["exact_upper_tail"], 6) == 0.027028
    assert result.summary["simulation"]["upper_tail"] == pytest.approx(0.027028, abs=0.003)


def test_worked_exercise():
    zeros = zicheck.zeros(make_adata([0], [1.0], 2.0)).summary["zeros"]
    assert zeros["expected"] == pytest.approx(4 / 9)


def test_the_whole_range_of_means_and_thetas():
    rng = np.random.default_rng(0)
    means, thetas = np.r_[0, np.logspace(-8, 6, 15)], np.r_[np.logspace(-4, 15, 20), np.inf]
    mu, theta = (grid.ravel() for grid in np.meshgrid(means, thetas))
    mu = np.tile(mu, (19, 1))
    counts = rng.poisson(mu)
    genes = zicheck.d0(make_adata(counts, mu, theta)).tables["genes"]
    expected = reference.zero_check(counts, mu, theta, axis=0)
    expected["d0"][expected["variance"] < 1e-300] = np.nan
    assert_matches(genes, expected)


@pytest.mark.parametrize("family", ["poisson", "nb", "zinb", "zinb per entry"])
@pytest.mark.parametrize("as_if_large", [False, True])
def test_every_table_matches_the_twin(family, as_if_large, monkeypatch):
    if as_if_large:
        monkeypatch.setattr(scan, "_LEAST_FLOAT32_ENTRIES", 0)
        monkeypatch.setattr(strips, "_STRIP_ENTRIES", 1)
        monkeypatch.setattr(sampling, "SAMPLE_CELLS", 256)
    rng = np.random.default_rng(1)
    adata = simulate(700, 150, seed=3)
    mu = adata.layers["mu"].astype(float)
    shape = mu.shape if family == "zinb per entry" else 150
    theta = np.full(150, np.inf) if family == "poisson" else rng.lognormal(1, 1, shape)
    pi = rng.random(shape) / 3 if "zinb" in family else 0.0
    counts = reference.draw_counts(rng, mu, np.minimum(theta, 1e9), pi)
    held_out = rng.random(mu.shape) < 0.1
    data = make_adata(
        counts, mu, theta, pi if "zinb" in family else None, kind=adata.obs.cell_type.values
    )
    result = zicheck.check(data, by="kind", held_out=held_out)
    tables = result.tables
    assert result.summary["decoder"]["family"] == family.split()[0]

    def twin(**where):
        return reference.zero_check(counts, mu, theta, pi, **where)

    assert_matches(tables["genes"], twin(axis=0))
    assert_matches(tables["cells"], twin(axis=1))
    loglik = reference.log_pmf(counts, mu, np.minimum(theta, 1e8), pi).sum(axis=1)
    np.testing.assert_allclose(tables["cells"].loglik, loglik, rtol=1e-6)
    for part, mask in (("held_out", held_out), ("training", ~held_out)):
        assert result.summary["held_out"][part]["d0"] == pytest.approx(
            twin(where=mask)["d0"], abs=1e-5
        )

    groups, residual = tables["groups"], reference.residuals(counts, mu, theta, pi)
    mixture, library = mu * (1 - pi), counts.sum(axis=1, keepdims=True)
    low, high = map(int, groups[groups.by == "library"].group.iloc[1].split(" to "))
    masks = {
        ("kind", "NK"): (adata.obs.cell_type == "NK").to_numpy()[:, None],
        ("mean", "0.3 to 1"): (mixture >= 0.3) & (mixture < 1),
        ("library", f"{low} to {high}"): (library >= low) & (library <= high),
    }
    for (by, group), mask in masks.items():
        mask = np.broadcast_to(mask, mu.shape)
        row = groups[(groups.by == by) & (groups.group == group)]
        assert_matches(row, twin(where=mask))
        assert row.entries.item() == mask.sum()
        assert row.mean_residual.item() == pytest.approx(residual[mask].mean(), abs=1e-6)
        if by != "mean":
            per_gene = tables["gene_groups"].query("by == @by and group == @group")
            assert_matches(per_gene, twin(axis=0, where=mask))


def test_groups_keep_their_figures_when_cumulants_replace_their_tables(monkeypatch):
    adata = simulate(3_000, 200, seed=8, means=(0.003, 5))
    options = {"by": "batch", "held_out": np.random.default_rng(8).random(adata.shape) < 0.3}
    monkeypatch.setattr(block_reader, "BLOCK_ENTRIES", 200 * 300)
    results = []
    for ample in (np.inf, 4_000):  # some groups reach it in one task, some only in both, some never
        monkeypatch.setattr(group_sums, "ample_variance", partial(np.full_like, fill_value=ample))
        results.append(zicheck.residuals(adata, **options))
    binned, summed = (result.tables["groups"] for result in results)
    assert binned.variance.min() < 4_000 < binned.variance.max() / 4
    assert binned.variance.between(4_000, 8_000).any()
    pd.testing.assert_frame_equal(summed, binned, rtol=1e-3, atol=0)
    binned, summed = (result.summary["held_out"]["held_out"] for result in results)
    assert summed == pytest.approx(binned, rel=1e-3)


@pytest.mark.parametrize(("held_out", "said"), [(0, "all"), (4, "some"), (50, "none")])
def test_the_summary_says_which_cells_were_trained_on(held_out, said):
    adata = make_adata(with_zeros(24), TWO_MEANS, 2.0, test=np.arange(50) < held_out)
    result = zicheck.d0(adata, held_out="test")
    assert result.summary["decoder"]["trained_on"] == said
    assert {"all": "flatters", "some": "all but", "none": "none of"}[said] in " ".join(
        repr(result).split()
    )


def test_no_variance_gives_null():
    result = zicheck.check(make_adata(np.zeros((30, 2), int), np.zeros((30, 2)), 2.0))
    assert result.summary["zeros"]["d0"] is None
    assert result.summary["zeros"]["exact_upper_tail"] is None
    assert result.tables["groups"][["d0", "mean_residual"]].isna().all(axis=None)
    assert result.summary["verdict"] == "cannot_tell"


@pytest.mark.parametrize("latent", ["fixed", "posterior"])
def test_replicates_cannot_be_told_from_drawn_counts(latent):
    """Each observed number of zeros has the same tails among our replicates as among NB draws."""
    rng, number = np.random.default_rng(2), 4_000
    adata = simulate(240, 19, seed=4)
    mu, theta, counts = adata.layers["mu"], adata.var.theta.to_numpy(), adata.X.toarray()
    means = mu * rng.lognormal(0, 0.3, (5, 1, 1)) if latent == "posterior" else mu[None]
    options = {"mean": means} if latent == "posterior" else {}
    result = zicheck.simulate(adata, by="batch", replicates=number, **options)
    zeros = reference.draw_counts(rng, means[np.arange(number) % len(means)], theta) == 0
    second, groups = (adata.obs.batch == "second").to_numpy(), result.tables["groups"]
    middle = (means.mean(axis=0) >= 1) & (means.mean(axis=0) < 3)
    total = {f"sim_{key}": [value] for key, value in result.summary["simulation"].items()}
    for table, drawn, observed in (
        (result.tables["genes"], zeros.sum(axis=1), (counts == 0).sum(axis=0)),
        (
            groups[groups.group == "second"],
            zeros[:, second].sum(axis=(1, 2)),
            (counts[second] == 0).sum(),
        ),
        (
            groups[groups.group == "1 to 3"],
            zeros[:, middle].sum(axis=1),
            (counts[middle] == 0).sum(),
        ),
        (total, zeros.sum(axis=(1, 2)), (counts == 0).sum()),
    ):
        tolerance = 4 * np.sqrt(0.5 / number)
        np.testing.assert_allclose(
            table["sim_upper_tail"], (drawn >= observed).mean(0), atol=tolerance
        )
        np.testing.assert_allclose(
            table["sim_lower_tail"], (drawn <= observed).mean(0), atol=tolerance
        )
        for name, level in (("sim_low", 0.025), ("sim_high", 0.975)):
            end = np.asarray(table[name]).squeeze()
            assert ((drawn < end).mean(0) < level + 0.015).all()
            assert ((drawn <= end).mean(0) > level - 0.015).all()


def test_replicate_totals_follow_drawn_counts():
    rng = np.random.default_rng(5)
    adata = simulate(60, 30, seed=5)
    histogram = zicheck.simulate(adata, replicates=5_000).summary["simulation"]["histogram"]
    drawn = reference.draw_counts(
        rng, adata.layers["mu"], adata.var.theta.values, size=(5_000, 60, 30)
    )
    brute = np.histogram((drawn == 0).sum(axis=(1, 2)), histogram["edges"])[0]
    table = np.array([histogram["counts"], brute])
    assert stats.chi2_contingency(table[:, table.sum(axis=0) > 20]).pvalue > 0.001


def test_stored_draws_average_the_probability_and_have_no_exact_tails():
    adata = simulate(80, 25, seed=6)
    means = adata.layers["mu"] * np.random.default_rng(6).lognormal(0, 0.4, (7, 80, 25))
    result = zicheck.d0(adata, mean=means)
    zero = reference.zero_and_positive(means, adata.var.theta.values)[0].mean(axis=0)
    np.testing.assert_allclose(result.tables["genes"].expected_zeros, zero.sum(axis=0), rtol=1e-6)
    assert result.tables["genes"].exact_upper_tail.isna().all()
    assert (result.summary["decoder"]["latent"], result.summary["decoder"]["draws"]) == (
        "posterior",
        7,
    )


@pytest.fixture(scope="module")
def planted():
    return simulate(3_200, 60, seed=7, causes={"excess": 3, "group:batch": 2})


def test_tables_are_identical_on_one_and_two_threads(planted):
    for options in (
        {"by": "batch", "held_out": "held_out"},
        {"model": "builtin", "within": "batch"},
    ):
        one, two = (zicheck.check(planted, threads=n, **options) for n in (1, 2))
        for name, table in one.tables.items():
            pd.testing.assert_frame_equal(table, two.tables[name], check_exact=True)


@pytest.mark.parametrize(
    ("layout", "compression", "block"),
    [
        (sparse.csc_matrix, None, 2**19),
        (sparse.csr_matrix, "gzip", 70 * 60),
        (np.asarray, "gzip", 999 * 60),
    ],
)
def test_layout_and_block_size_do_not_matter(
    planted, layout, compression, block, tmp_path, monkeypatch
):
    expected = zicheck.check(planted, by="batch")
    adata = planted.copy()
    adata.X = layout(planted.X.toarray())
    adata.write_h5ad(tmp_path / "a.h5ad", compression=compression)
    monkeypatch.setattr(block_reader, "BLOCK_ENTRIES", block)
    for name, table in zicheck.check(tmp_path / "a.h5ad", by="batch").tables.items():
        pd.testing.assert_frame_equal(table, expected.tables[name], rtol=1e-6, atol=1e-7)


def test_a_gene_subset_keeps_the_library_of_all_genes(planted):
    names = ["gene3", "gene40"]
    whole, subset = zicheck.zeros(planted), zicheck.zeros(planted, genes=names)
    expected = whole.tables["genes"].set_index("gene").loc[names]
    np.testing.assert_allclose(subset.tables["genes"].d0, expected.d0)
    assert subset.tables["cells"].library.equals(whole.tables["cells"].library)


def test_a_real_scvi_fit(shared):
    path = shared / "data/scvi/pbmc.h5ad"
    result = zicheck.d0(path, held_out="held_out")
    parts = result.summary["held_out"]
    assert round(result.summary["zeros"]["d0"], 2) == -3.99
    assert (round(parts["training"]["d0"], 1), round(parts["held_out"]["d0"], 1)) == (-9.1, 9.2)
    adata = anndata.read_h5ad(path)
    twin = reference.zero_check(
        adata.X.toarray(), adata.layers["mu"], adata.var.theta.values, axis=0
    )
    assert_matches(result.tables["genes"], twin)


@pytest.mark.parametrize("option", ["by", "within"])
def test_an_annotation_called_library_is_kept_apart_from_library_size(option):
    adata = simulate(100, 25, seed=0)
    adata.obs["library"] = ["L1", "L2"] * 50
    groups = zicheck.check(adata, **{option: "library"}).groups
    assert groups.query("by == 'obs/library'").group.tolist() == ["L1", "L2"]
    assert groups.query("by == 'library'").entries.sum() == 2_500


def test_whole_numbers_past_64_bits_are_binned():
    adata = simulate(100, 25, seed=0)
    adata.obs["dose"] = [1e20, 3e20] * 50
    groups = zicheck.residuals(adata, by="dose").groups
    assert groups.query("by == 'dose'").group.tolist() == ["1e+20", "3e+20"]


def test_cells_without_a_label_join_a_group_of_that_name():
    adata = simulate(90, 25)
    adata.obs["kind"] = ["(missing)", "B", None] * 30
    groups = zicheck.residuals(adata, by="kind").groups.query("by == 'kind'")
    assert dict(zip(groups.group, groups.entries, strict=True)) == {"(missing)": 1500, "B": 750}


def test_a_table_of_many_groups_stays_within_max_memory_or_is_refused():
    adata = simulate(600, 1_500, means=(0.01, 1))
    adata.obs["well"] = [f"well{cell % 300}" for cell in range(600)]
    adata.obs["pair"] = [f"pair{cell % 299}" for cell in range(600)]
    zicheck.residuals(adata[:40, :40].copy(), by="well")  # compiles
    tracemalloc.start()
    table = zicheck.residuals(adata, by="well", max_memory="64M").gene_groups
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(table) == 1_500 * 305 and peak < 64 * 2**20
    table.loc[0, "variance"] = 0  # the user's own, unlike the scan's sums
    with pytest.raises(zicheck.InputError, match="1,500 genes by 604 groups"):
        zicheck.residuals(adata, by=["well", "pair"], max_memory="64M")
