"""Parameters, draws and held-out cells of scvi-tools models."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_array

from tests.decoders.scvi_models import (
    CELLS,
    GENES,
    SUPPORTED,
    assert_equal,
    decode,
    opened,
    own_parameters,
    train,
    trained,
)
from zicheck.decoders.scvi import open_model
from zicheck.errors import InputError

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]


def counts_of(data):
    return csr_array(getattr(data, "mod", {"rna": data})["rna"].X).astype(np.int32)


def held_out(model, data):
    dataset = opened(model, data)
    return None if dataset.held_out.cells is None else set(dataset.cells[dataset.held_out.cells])


@pytest.mark.parametrize("name", SUPPORTED)
def test_parameters_are_those_of_scvi_tools(name, tmp_path, capfd):
    model, adata = trained(name)
    model.save(tmp_path, overwrite=True)
    expected = own_parameters(model)
    capfd.readouterr()
    for source in (model, tmp_path):
        assert_equal(decode(source, adata), expected)
        assert list(open_model(source, False).genes) == [f"gene{at}" for at in range(GENES)]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("name", SUPPORTED)
def test_parameters_away_from_the_posterior_mean(name):
    model, adata = trained(name)
    noise = np.random.default_rng(1).normal(size=(CELLS, 4))
    posterior = opened(model, adata).decoder.encode(0, CELLS, counts_of(adata))
    assert_equal(posterior.decode(noise), own_parameters(model, noise))


def test_the_model_names_its_counts_batch_and_family():
    found = {name: open_model(trained(name)[0], False) for name in ("zinb", "nb", "totalvi-mudata")}
    assert [model.counts_element for model in found.values()] == [
        *("X", "layers/counts", "mod/rna/layers/counts")
    ]
    assert [opened(*trained(name)).batch for name in found] == [None, "batch", "batch"]
    for family in ("zinb", "nb", "poisson"):
        assert opened(*trained(family)).decoder.info.family == family
    assert decode(*trained("nb")).alpha.shape == (1, GENES)


@pytest.mark.parametrize("name", ["zinb", "latent-library", "poisson"])
def test_draws_agree_with_posterior_predictive_sample(name):
    import torch

    model, adata = trained(name)
    replicates, rng = 400, np.random.default_rng(0)
    torch.manual_seed(0)
    theirs = model.posterior_predictive_sample(n_samples=replicates).todense().transpose(2, 0, 1)

    def sample(given):
        alpha = np.maximum(given.alpha.astype(float), 1e-9)
        counts = rng.poisson(given.mean * alpha * rng.gamma(1 / alpha, size=given.mean.shape))
        return counts if given.pi is None else counts * (rng.random(counts.shape) >= given.pi)

    decoder = opened(model, adata, latent="posterior").decoder
    ours = np.array([sample(p) for p in decoder.draws(0, CELLS, counts_of(adata), replicates, 0)])
    fixed = decode(model, adata)
    unmoved = np.array([sample(fixed) for _ in range(replicates)])

    def agreement(counts):
        """The Bonferroni p-value over the zeros of each gene and of the whole matrix."""
        tests = [
            stats.ks_2samp((counts == 0).sum(axis), (theirs == 0).sum(axis), method="asymp").pvalue
            for axis in (1, (1, 2))
        ]
        return np.hstack(tests).min() * (GENES + 1)

    assert agreement(ours) > 0.01
    assert agreement(unmoved) < 0.01  # so the test can tell a latent state that never moves


def test_draws_depend_on_the_seed_but_not_on_threads_or_blocks():
    model, adata = trained("latent-library")
    decoder, counts = opened(model, adata, latent="posterior").decoder, counts_of(adata)

    def means(start, stop, seed=7, number=3):
        draws = decoder.draws(start, stop, counts[start:stop], number, seed)
        return np.array([draw.mean for draw in draws])

    edges = [0, 1, 50, 51, 120, CELLS]
    in_turn = np.hstack(list(map(means, edges, edges[1:])))
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(np.hstack(list(pool.map(means, edges, edges[1:]))), in_turn)
    np.testing.assert_allclose(means(0, CELLS, number=5)[:3], in_turn, rtol=1e-4)
    assert not np.allclose(in_turn[0], in_turn[1], rtol=0.01)
    assert not np.allclose(means(0, CELLS, seed=8), in_turn, rtol=0.01)


@pytest.mark.parametrize("name", ["covariates", "totalvi"])
def test_a_live_model_and_the_global_state_are_left_as_found(name):
    import torch

    model, adata = trained(name)
    model.module.train()
    torch.set_num_threads(2)

    def state():
        with ThreadPoolExecutor(1) as fresh:
            threads = torch.get_num_threads(), fresh.submit(torch.get_num_threads).result()
        return (
            [layer.training for layer in model.module.modules()],
            [value.numpy().tobytes() for value in model.module.state_dict().values()],
            [parameter.requires_grad for parameter in model.module.parameters()],
            torch.get_rng_state().numpy().tobytes(),
            pickle.dumps(np.random.get_state()),  # noqa: NPY002
            threads,
            torch.is_grad_enabled(),
            list(adata.obs),
        )

    before = state()
    decoder = opened(model, adata, latent="posterior").decoder
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda i: list(decoder.draws(0, CELLS, counts_of(adata), 5, i)), range(6)))
    found = decoder.parameters(0, CELLS, counts_of(adata))
    assert state() == before
    assert_equal(found, own_parameters(model))


def test_a_pickled_decoder_works_in_another_process():
    model, adata = trained("covariates")
    job = pickle.dumps((opened(model, adata).decoder, counts_of(adata)))
    script = (
        "import pickle, sys; decoder, counts = pickle.load(sys.stdin.buffer); "
        f"pickle.dump(decoder.parameters(0, {CELLS}, counts), sys.stdout.buffer)"
    )
    done = subprocess.run([sys.executable, "-c", script], input=job, capture_output=True)
    assert done.stderr == b""
    assert_equal(pickle.loads(done.stdout), own_parameters(model))


@pytest.mark.parametrize("name", ["zinb", "totalvi-mudata"])
def test_an_empty_cell_has_mean_zero(name):
    model, adata = trained(name)
    empty = csr_array((1, GENES), dtype=np.int32)
    assert not opened(model, adata).decoder.parameters(0, 1, empty).mean.any()


def test_categories_and_proteins_are_matched_by_name():
    model, adata = trained("totalvi-zinb")
    changed = adata.copy()
    changed.obs["batch"] = adata.obs["batch"].cat.reorder_categories(["second", "first"])
    changed.obs["site"] = adata.obs["site"].astype(str)
    changed.obsm["proteins"] = adata.obsm["proteins"].iloc[:, ::-1]
    assert_equal(decode(model, changed), own_parameters(model))
    changed.obsm["proteins"] = changed.obsm["proteins"].rename(columns={"CD4": "CD19"})
    with pytest.raises(InputError, match="has CD4 among its proteins"):
        decode(model, changed)


@pytest.mark.parametrize(
    ("name", "column", "value", "message"),
    [
        ("covariates", "batch", "third", "batch holds 'third', but the model knows 'first'"),
        ("covariates", "site", np.nan, "site holds 'nan'"),
        ("covariates", "age", np.nan, "needs numbers in age"),
        ("covariates", "age", "old", "needs numbers in age"),
        ("size-factor", "size", -1.0, "needs numbers in size"),
        ("covariates", "age", None, "the model needs age"),
    ],
)
def test_unusable_covariates_are_named(name, column, value, message):
    model, adata = trained(name)
    changed = adata.copy()
    changed.obs[column] = value
    if value is None:
        del changed.obs[column]
    with pytest.raises(InputError, match=message):
        opened(model, changed)


def untrained_cells(model):
    return set(model.adata.obs_names) - set(model.adata.obs_names[model.train_indices])


@pytest.mark.parametrize("name", ["nb", "scanvi", "totalvi-mudata"])
def test_held_out_cells_follow_their_names(name, tmp_path):
    model, adata = trained(name)
    model.save(tmp_path, overwrite=True, save_anndata=True)
    some = adata[np.random.default_rng(0).permutation(CELLS)[:100]].copy()
    for source in (model, tmp_path):
        found = held_out(source, some)
        assert found and found == untrained_cells(model) & set(some.obs_names)


def test_cells_that_the_model_does_not_list_have_no_split():
    model, adata = trained("nb")
    renamed = adata.copy()
    renamed.obs_names += "-1"
    assert held_out(model, renamed) is None


def test_a_loaded_model_cannot_vouch_for_the_order_of_its_cells(tmp_path):
    import scvi

    model, adata = trained("nb")
    assert "position" not in opened(model, adata).notes[-1]
    model.save(tmp_path, overwrite=True)
    reordered = adata[np.random.default_rng(0).permutation(CELLS)].copy()
    loaded = scvi.model.SCVI.load(tmp_path, reordered)
    loaded.save(tmp_path, overwrite=True, save_anndata=True)
    for source in (loaded, tmp_path):
        assert "by position" in opened(source, reordered).notes[-1]
    reordered.obs["held_out"] = reordered.obs_names.isin(untrained_cells(model))
    assert held_out(loaded, reordered) is None


def test_a_trained_model_keeps_its_split_when_it_is_given_other_data():
    import scvi

    scvi.model.SCVI.setup_anndata(adata := trained("zinb")[1].copy())
    model = train(scvi.model.SCVI(adata, n_hidden=8), 1)
    truth = untrained_cells(model)
    model.adata = adata[::-1].copy()
    assert held_out(model, model.adata) == truth


def test_positions_serve_only_where_nothing_speaks_against_them(tmp_path):
    model, adata = trained("nb")
    model.save(tmp_path, overwrite=True)
    same = opened(tmp_path, adata)
    assert held_out(tmp_path, adata) == untrained_cells(model)
    assert "by position" in same.notes[-1]
    fewer = opened(tmp_path, adata[:100])
    assert fewer.held_out.cells is None
    assert "positions among 160 cells" in fewer.notes[-1]
    marked = adata.copy()
    marked.obs["held_out"] = same.held_out.cells
    assert held_out(tmp_path, marked) is not None
    assert held_out(tmp_path, marked[::-1]) is None


def test_scanvi_from_scvi_has_no_trusted_validation_cells(tmp_path):
    import scvi

    first, adata = trained("nb")
    model = train(scvi.model.SCANVI.from_scvi_model(first, "unknown", "cell_type", adata.copy()))
    model.save(tmp_path, overwrite=True)
    for source in (model, tmp_path):
        bound = opened(source, adata)
        assert bound.held_out.cells is None
        assert "started from an SCVI model" in bound.notes[-1]
        assert_equal(decode(source, adata), own_parameters(model))


def test_row_numbers_are_names_only_once_they_are_out_of_order():
    import scvi

    adata = trained("zinb")[1].copy()
    adata.obs_names = [str(number) for number in range(CELLS)]
    scvi.model.SCVI.setup_anndata(adata)
    model = train(scvi.model.SCVI(adata, n_hidden=8), 1)
    reverse = adata[::-1]
    assert held_out(model, reverse) == untrained_cells(model)
    renumbered = adata[50:].copy()
    renumbered.obs_names = adata.obs_names[:-50]
    assert held_out(model, renumbered) is None


def test_a_model_extended_to_a_new_batch(tmp_path):
    import scvi

    reference, adata = trained("nb")
    query = adata.copy()
    query.obs["batch"] = "third"
    model = train(scvi.model.SCVI.load_query_data(query, reference), 1)
    model.save(tmp_path, overwrite=True)
    assert_equal(decode(tmp_path, query), own_parameters(model))


def test_a_minified_model_is_checked_on_the_full_counts(tmp_path):
    import scvi

    model, adata = trained("nb")
    model.save(tmp_path, overwrite=True)
    small = scvi.model.SCVI.load(tmp_path, adata.copy())
    latent = small.get_latent_representation(return_dist=True)
    small.adata.obsm["X_latent_qzm"], small.adata.obsm["X_latent_qzv"] = latent
    small.minify_adata()
    small.save(tmp_path, overwrite=True)
    assert_equal(decode(tmp_path, adata), own_parameters(model))
