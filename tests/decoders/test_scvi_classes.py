"""Live models of other classes, models of a MuData, and queries that scArches mapped."""

import functools

import anndata
import numpy as np
import pytest

import zicheck
from tests.decoders.scvi_models import (
    CELLS,
    COVARIATES,
    GENES,
    PROTEINS,
    assert_equal,
    cells,
    decode,
    opened,
    own_parameters,
    train,
    trained,
)
from zicheck.errors import InputError

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]
PADDED = ["gene3", "gene11", "gene29"]


@pytest.mark.parametrize(
    ("parent", "setup", "arguments"),
    [
        ("SCVI", COVARIATES, {"use_observed_lib_size": False}),
        ("SCVI", {"size_factor_key": "size"}, {"gene_likelihood": "poisson"}),
        ("TOTALVI", PROTEINS, {"gene_likelihood": "zinb"}),
    ],
)
def test_a_subclass_gives_the_parameters_of_its_module(parent, setup, arguments):
    import scvi
    import torch

    subclass = type("Mine", (getattr(scvi.model, parent),), {})
    subclass.setup_anndata(adata := cells(), **setup)
    model = train(subclass(adata, n_hidden=16, n_latent=3, **arguments))
    model.module.train()
    state = torch.get_rng_state()
    dataset, found = opened(model, adata), decode(model, adata)
    assert model.module.training and torch.equal(torch.get_rng_state(), state)
    assert dataset.decoder.info.family == model.module.gene_likelihood
    assert_equal(found, own_parameters(model))

    posterior = dataset.decoder.encode(0, CELLS, dataset.counts.read(0, CELLS))
    noise = np.random.default_rng(1).normal(size=(CELLS, 4))
    assert_equal(posterior.decode(noise[:, : posterior.width]), own_parameters(model, noise))


def test_a_module_of_the_users_own_is_run_as_it_is_written():
    import scvi

    class Doubled(scvi.module.VAE):
        def generative(self, z, library, **others):
            return super().generative(z, library + np.log(2), **others)

    subclass = type("Mine", (scvi.model.SCVI,), {"_module_cls": Doubled})
    subclass.setup_anndata(adata := cells())
    means = decode(train(subclass(adata, n_hidden=16)), adata).mean
    np.testing.assert_allclose(means.sum(axis=1), 2 * np.ravel(adata.X.sum(axis=1)), rtol=1e-4)


def test_condscvi():
    import scvi
    import torch

    scvi.model.CondSCVI.setup_anndata(adata := cells(), labels_key="cell_type")
    model = scvi.model.CondSCVI(adata, n_hidden=16)
    model.train(max_epochs=2, enable_progress_bar=False, accelerator="cpu")
    module = model.module.eval()
    tensors = next(iter(model._make_data_loader(adata, batch_size=CELLS)))
    with torch.no_grad():
        state = module.inference(**module._get_inference_input(tensors))
        state["z"] = state["qz"].loc
        px = module.generative(**module._get_generative_input(tensors, state))["px"]
    assert_equal(decode(model, adata), (px.mu.numpy(), 1 / px.theta.numpy(), None))
    assert zicheck.check(adata, model=model, latent="posterior", replicates=5).genes.shape[0] == 30


def test_the_rna_of_multivi(tmp_path):
    import mudata
    import scvi
    import torch
    from scipy import sparse

    rna = cells()
    peaks = sparse.random(CELLS, 50, 0.3, "csr", np.float32, 0).ceil()
    data = mudata.MuData({"rna": rna, "atac": anndata.AnnData(peaks, rna.obs[[]])})
    modalities = {"rna_layer": "rna", "atac_layer": "atac", "batch_key": "rna"}
    scvi.model.MULTIVI.setup_mudata(data, batch_key="batch", modalities=modalities)
    model = train(scvi.model.MULTIVI(data, n_hidden=16, n_latent=3, modality_weights="cell"))
    module = model.module.eval()
    tensors = next(iter(model._make_data_loader(data, batch_size=CELLS)))
    with torch.no_grad():
        state = module.inference(**module._get_inference_input(tensors))
        px = module.generative(**module._get_generative_input(tensors, state), use_z_mean=True)
    alpha = (1 / px["px_r"]).expand(CELLS, GENES)
    expected = [x.numpy() for x in (px["px_rate"], alpha, px["px_dropout"].sigmoid())]
    assert_equal(decode(model, data), expected)
    assert_equal(decode(model, data[::-1].copy()), [values[::-1] for values in expected])


def test_a_module_that_is_trained_on_another_distribution_than_it_returns_is_refused():
    with pytest.raises(InputError, match="not trained on the distribution that it returns"):
        opened(*trained("autozi"))


def test_a_module_of_no_counts_is_refused():
    import scvi

    subclass = type("Mine", (scvi.model.SCVI,), {})
    subclass.setup_anndata(adata := cells())
    with pytest.raises(InputError, match="no Poisson, NB or ZINB"):
        opened(subclass(adata, gene_likelihood="normal"), adata)


@pytest.mark.parametrize("modality", ["prot", None])
def test_covariates_come_from_the_modality_that_the_model_names(modality, tmp_path):
    import mudata
    import scvi

    rna = cells()
    data = mudata.MuData({"rna": rna, "prot": anndata.AnnData(rna.obsm["proteins"])})
    owner = data[modality] if modality else data
    for key in ("batch", "site", "age", "size"):
        owner.obs[key] = rna.obs[key].to_numpy()[::-1]  # the RNA has other values of each name
    keys = {
        "batch_key": "batch",
        "categorical_covariate_keys": ["site"],
        "continuous_covariate_keys": ["age"],
        "size_factor_key": "size",
    }
    modalities = {"rna_layer": "rna", "protein_layer": "prot"}
    modalities |= dict.fromkeys(keys, modality) if modality else {}
    scvi.model.TOTALVI.setup_mudata(data, modalities=modalities, **keys)
    model = train(scvi.model.TOTALVI(data, n_hidden=16, n_latent=3))
    assert_equal(decode(model, data), own_parameters(model))
    dataset = opened(model, data)
    assert list(dataset.annotation(dataset.batch)) == list(rna.obs["batch"][::-1])


@functools.cache
def mapped_query():
    """A model extended to a query that lacks some genes, and that query before it was padded."""
    import scvi

    reference, adata = trained("nb")
    query = adata[:, ~adata.var_names.isin(PADDED)].copy()
    query.obs["batch"] = "third"
    padded = scvi.model.SCVI.prepare_query_anndata(query, reference, inplace=False)
    return train(scvi.model.SCVI.load_query_data(padded, reference), 1), query


@pytest.mark.parametrize("is_padded", [True, False])
def test_padded_genes_are_left_out(is_padded, tmp_path):
    model, query = mapped_query()
    model.save(tmp_path, overwrite=True)
    data = model.adata if is_padded else query[:, ::-1].copy()
    measured = ~model.adata.var_names.isin(PADDED)
    mean, alpha, _ = own_parameters(model)
    for source in (model, tmp_path):
        assert_equal(decode(source, data), (mean[:, measured], alpha[:, measured], None))
    result = zicheck.check(data, model=tmp_path)
    assert list(result.genes.gene) == list(query.var_names)
    messages = {found["code"]: found["message"] for found in result.summary["findings"]}
    assert f"{mean[:, ~measured].sum() / mean.sum():.1%}" in messages["padded_genes"]
    assert "gene11" in messages["padded_genes"]


def test_a_gene_without_counts_is_no_padding_in_a_models_own_batches():
    model, adata = trained("nb")
    silent = adata.copy()
    silent.layers["counts"] = silent.X.toarray() * (silent.var_names != "gene3")
    dataset = opened(model, silent)
    assert (len(dataset.genes), dataset.findings) == (GENES, ())


def test_a_gene_that_may_lack_counts_by_chance_is_no_padding():
    model, _ = mapped_query()
    dataset = opened(model, model.adata[:1].copy())
    assert (len(dataset.genes), dataset.findings) == (GENES, ())
