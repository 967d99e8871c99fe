"""The built-in model's means, against the truth of simulated tissue."""

import numpy as np
import pytest

import zicheck
from tests import reference
from tests.builtin.fitted import fitted_dataset, parameters
from tests.reference import make_adata
from zicheck.passes import sampling
from zicheck.simulator import simulate_tissue


def share_of_possible_gain(adata, mean, genes):
    """In held-out Poisson log-likelihood: 0 for library size alone, 1 for the truth."""
    counts, held_out = adata.X.toarray(), adata.obs.held_out.to_numpy()
    by_library = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    ours, plain, true = (
        (counts * np.log(each.clip(1e-30)) - each)[held_out][:, genes].sum()
        for each in (mean, by_library, adata.layers["mu"])
    )
    return (ours - plain) / (true - plain)


def test_many_cell_types_are_learnt_for_dense_and_for_sparse_genes():
    adata = simulate_tissue(3_000, 2_500, types=25, means=(0.005, 1))
    decoder = fitted_dataset(adata, held_out="held_out").decoder
    mean, sparse = parameters(adata, held_out="held_out").mean, decoder.states.fold == 4
    assert sparse.sum() > 500
    assert share_of_possible_gain(adata, mean, ~sparse) > 0.8
    assert share_of_possible_gain(adata, mean, sparse) > 0.3


def test_the_model_grows_with_the_number_of_cell_types():
    few, many = (
        fitted_dataset(simulate_tissue(4_000, 300, types=types, gradients=0)).decoder.states
        for types in (2, 30)
    )
    assert few.folds[0].space.clear <= 3
    assert many.folds[0].space.clear >= 10
    assert len(many.folds[0].centres.positions) > 2 * len(few.folds[0].centres.positions)


def test_markers_of_a_rare_type_get_their_means():
    adata = simulate_tissue(8_000, 150, rare_markers=16, rare_share=0.005)
    mean, rare = parameters(adata).mean[:, :16], (adata.obs.cell_type == "rare").to_numpy()
    true = adata.layers["mu"][:, :16]
    assert mean[rare].sum() == pytest.approx(true[rare].sum(), rel=0.15)
    assert mean[~rare].mean() < 2 * true[~rare].mean()


@pytest.mark.parametrize("held_out_entries", [False, True])
def test_a_count_has_no_part_in_its_own_mean(held_out_entries):
    adata = simulate_tissue(1_500, 1_500, types=5, means=(0.01, 1))
    mask = np.random.default_rng(0).random(adata.shape) < 0.1 if held_out_entries else None
    decoder, counts = fitted_dataset(adata, held_out=mask).decoder, adata.X.toarray()
    ours, fold = parameters(adata, held_out=mask).mean, decoder.states.fold
    rate = ours / ours.mean(axis=0) / (adata.layers["mu"] / adata.layers["mu"].mean(axis=0))
    noise = (counts - adata.layers["mu"]) / np.sqrt(adata.layers["mu"])
    # With its own count in its centre's rate, a mean would follow that count's noise.
    for genes in (fold < 4, fold == 4):
        assert abs(np.corrcoef(rate[:, genes].ravel(), noise[:, genes].ravel())[0, 1]) < 0.02


def test_the_states_of_a_fold_ignore_its_genes():
    adata = simulate_tissue(600, 1_300, types=5, means=(0.01, 1))
    dataset = fitted_dataset(adata, held_out=np.arange(600) < 50)
    model, cells, counts = dataset.decoder.states, np.arange(50), dataset.counts.read(0, 50)
    before = model.states(cells, counts)
    for fold in range(5):
        changed = counts.copy()
        changed.data[model.fold[changed.indices] == fold] += 7
        after = model.states(cells, changed)
        np.testing.assert_array_equal(after.exposure[fold], before.exposure[fold])
        np.testing.assert_array_equal(after.components[fold], before.components[fold])
        assert (after.exposure[fold - 1] != before.exposure[fold - 1]).mean() > 0.9


def test_poisson_counts_leave_an_nb_nothing_to_gain():
    adata = simulate_tissue(3_000, 300, types=6, gradients=0, thetas=(1e6, 2e6))
    fitted, counts = parameters(adata), adata.X.toarray()
    mean = fitted.mean.astype(float)
    nb = reference.log_pmf(counts, mean, 1 / fitted.alpha.clip(1e-7)).sum()
    assert 1 - nb / reference.log_pmf(counts, mean, 1e7).sum() < 0.0005


def test_planted_zeros_are_not_absorbed():
    adata = simulate_tissue(3_000, 200, planted=30, pi=0.2, means=(0.3, 8))
    planted, zero = adata.var.true_pi.to_numpy() > 0, adata.X.toarray() == 0
    ratio = (parameters(adata).mean / adata.layers["mu"])[:, planted]
    surely_extra = (zero & (adata.layers["mu"] > 5))[:, planted]
    others = (~zero & (adata.layers["mu"] > 5))[:, planted]
    assert ratio[surely_extra].mean() == pytest.approx(ratio[others].mean(), rel=0.03)


def test_neither_the_seed_nor_the_order_of_cells_and_genes_moves_the_means():
    adata, rng = simulate_tissue(2_000, 120), np.random.default_rng(0)
    cells, genes = rng.permutation(2_000), rng.permutation(120)
    mean, shuffled = parameters(adata).mean, parameters(adata[cells][:, genes].copy(), seed=5).mean
    assert np.median(abs(np.log(shuffled / mean[cells][:, genes]))) < 0.002


def test_cells_outside_the_sample_get_means_as_good(monkeypatch):
    adata = simulate_tissue(6_000, 200)
    whole = parameters(adata).mean
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 3_000)
    shares = [
        share_of_possible_gain(adata, m, slice(None)) for m in (parameters(adata).mean, whole)
    ]
    assert shares[0] > 0.9 * shares[1]


def test_empty_droplets_do_not_spoil_the_means_of_real_cells(monkeypatch):
    adata, rng = simulate_tissue(1_000, 150, types=5, means=(0.3, 8)), np.random.default_rng(0)
    counts = adata.X.toarray()
    droplets = rng.poisson(rng.lognormal(0.7, 1, (40_000, 1)) * counts.sum(axis=0) / counts.sum())
    filtered = share_of_possible_gain(adata, parameters(adata).mean, slice(None))
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 2_000)
    mean = parameters(make_adata(np.vstack([counts, droplets]))).mean[:1_000]
    assert share_of_possible_gain(adata, mean, slice(None)) > 0.9 * filtered


def test_the_means_of_a_few_genes_are_those_of_all():
    adata = simulate_tissue(500, 1_300, types=5, means=(0.01, 1))
    dataset, genes = fitted_dataset(adata, by="cell_type"), np.arange(3, 1_300, 37)
    counts = dataset.counts.read(100, 300)
    some = dataset.decoder.for_genes(genes).parameters(100, 300, counts)
    whole = dataset.decoder.parameters(100, 300, counts).for_genes(genes)
    np.testing.assert_allclose(some.mean, whole.mean, rtol=1e-4)
    np.testing.assert_array_equal(some.alpha, whole.alpha)
    chosen = parameters(adata, by="cell_type", genes=list(adata.var_names[genes]))
    np.testing.assert_allclose(chosen.mean[100:300, genes], whole.mean, rtol=1e-2)


def test_a_small_memory_limit_gives_the_same_means():
    adata = simulate_tissue(6_000, 800, means=(0.2, 3))
    np.testing.assert_allclose(
        parameters(adata, max_memory="64M").mean, parameters(adata).mean, rtol=0.1
    )


def shallow_panel(genes, seed=0):
    rng = np.random.default_rng(seed)
    depth = np.exp(rng.normal(0, 0.3, (3_000, 1))) / np.where(rng.random((3_000, 1)) < 0.2, 10, 1)
    mean = depth * rng.uniform(3, 8, genes)
    adata = make_adata(rng.negative_binomial(8, 8 / (8 + mean)))
    return adata, depth[:, 0]


def test_a_small_panel_takes_depth_from_its_other_genes():
    adata, _ = shallow_panel(15)
    assert fitted_dataset(adata).decoder.info.knows_depth
    assert abs(zicheck.d0(adata).summary["zeros"]["d0"]) < 4


def test_a_tiny_panel_needs_a_library_annotation():
    adata, depth = shallow_panel(2)
    assert not fitted_dataset(adata).decoder.info.knows_depth
    adata.obs["library"] = depth
    assert fitted_dataset(adata).decoder.info.knows_depth
    assert abs(zicheck.d0(adata).summary["zeros"]["d0"]) < 3
