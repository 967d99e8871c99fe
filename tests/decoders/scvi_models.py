"""Tiny scvi-tools models, really trained, and scvi-tools' own answers for them."""

import functools
import warnings

import numpy as np
import pandas as pd

from zicheck.inputs.dataset import open_dataset
from zicheck.options import Options
from zicheck.simulator import simulate

CELLS, GENES = 160, 30
COVARIATES = {
    "batch_key": "batch",
    "categorical_covariate_keys": ["site", "cell_type"],
    "continuous_covariate_keys": ["age"],
}
LABELS = {"labels_key": "cell_type", "unlabeled_category": "unknown"}
PROTEINS = {"protein_expression_obsm_key": "proteins"}

# The model's class, the arguments of its set-up, and those of its constructor.
MODELS = {
    "zinb": ("SCVI", {}, {}),
    "nb": ("SCVI", {"batch_key": "batch", "layer": "counts"}, {"gene_likelihood": "nb"}),
    "poisson": ("SCVI", {}, {"gene_likelihood": "poisson"}),
    "gene-batch": ("SCVI", {"batch_key": "site"}, {"dispersion": "gene-batch"}),
    "gene-label": ("SCVI", {"labels_key": "cell_type"}, {"dispersion": "gene-label"}),
    "gene-cell": ("SCVI", {}, {"dispersion": "gene-cell", "gene_likelihood": "nb"}),
    "covariates": ("SCVI", COVARIATES, {"n_layers": 2}),
    "encoded-covariates": (
        "SCVI",
        COVARIATES,
        {"encode_covariates": True, "deeply_inject_covariates": False, "use_layer_norm": "both"},
    ),
    "embedded-batch": (
        "SCVI",
        COVARIATES,
        {"batch_representation": "embedding", "encode_covariates": True},
    ),
    "size-factor": ("SCVI", {"size_factor_key": "size"}, {}),
    "latent-library": ("SCVI", {"batch_key": "batch"}, {"use_observed_lib_size": False}),
    "logistic-normal": ("SCVI", {}, {"latent_distribution": "ln"}),
    "scanvi": ("SCANVI", LABELS | {"batch_key": "batch"}, {"dispersion": "gene-batch"}),
    "scanvi-unlabelled": (
        "SCANVI",
        LABELS | {"unlabeled_category": "T", "size_factor_key": "size"},
        {"gene_likelihood": "nb"},
    ),
    "linear": ("LinearSCVI", {"batch_key": "batch"}, {}),
    "linear-zinb": ("LinearSCVI", {}, {"gene_likelihood": "zinb", "use_observed_lib_size": True}),
    "totalvi": ("TOTALVI", PROTEINS, {}),
    "totalvi-size-factor": ("TOTALVI", PROTEINS | {"size_factor_key": "size"}, {}),
    "totalvi-zinb": (
        "TOTALVI",
        PROTEINS | COVARIATES | {"panel_key": "site"},
        {
            "gene_likelihood": "zinb",
            "gene_dispersion": "gene-batch",
            "use_observed_lib_size": False,
            "latent_distribution": "ln",
        },
    ),
    "totalvi-mudata": (
        "TOTALVI",
        {
            "rna_layer": "counts",
            "batch_key": "batch",
            "modalities": {"rna_layer": "rna", "protein_layer": "prot", "batch_key": "rna"},
        },
        {},
    ),
    "normal": ("SCVI", {}, {"gene_likelihood": "normal"}),
    "autozi": ("AUTOZI", {}, {}),
}
REFUSED = ("normal", "autozi")
SUPPORTED = [name for name in MODELS if name not in REFUSED]


def cells():
    adata = simulate(CELLS, GENES, seed=3)
    rng = np.random.default_rng(0)
    del adata.layers["mu"], adata.var["theta"], adata.obs["held_out"]
    adata.layers["counts"] = adata.X.copy()
    adata.obs["site"] = rng.choice([30, 4, 100], CELLS)
    adata.obs["age"] = rng.normal(size=CELLS)
    adata.obs["size"] = rng.uniform(0.5, 2, CELLS)
    proteins = rng.poisson(20, (CELLS, 3)).astype(np.float32)
    adata.obsm["proteins"] = pd.DataFrame(proteins, adata.obs_names, ["CD3", "CD4", "CD8"])
    return adata


def train(model, epochs=2):
    quiet = {"enable_progress_bar": False, "accelerator": "cpu"}
    model.train(max_epochs=epochs, train_size=0.7, validation_size=0.2, batch_size=32, **quiet)
    return model


@functools.cache
def trained(name):
    """The model, and its AnnData or MuData."""
    import anndata
    import mudata
    import scvi

    kind, setup, arguments = MODELS[name]
    model_class, adata = getattr(scvi.model, kind), cells()
    scvi.settings.seed = 0
    with warnings.catch_warnings(action="ignore"):
        if "modalities" in setup:
            data = mudata.MuData({"rna": adata, "prot": anndata.AnnData(adata.obsm["proteins"])})
            model_class.setup_mudata(data, **setup)
        else:
            model_class.setup_anndata(data := adata, **setup)
        return train(model_class(data, n_hidden=16, n_latent=3, **arguments)), data


def opened(model, data, **options):
    """The dataset that a check would see."""
    return open_dataset(data, Options(model=model, **options))


def decode(model, data):
    dataset = opened(model, data)
    cells = dataset.counts.shape[0]
    return dataset.decoder.parameters(0, cells, dataset.counts.read(0, cells))


def assert_equal(found, expected):
    for ours, theirs in zip((found.mean, found.alpha, found.pi), expected, strict=True):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            np.testing.assert_allclose(np.broadcast_to(ours, theirs.shape), theirs, rtol=2e-5)


def own_parameters(model, noise=None):
    """Mean, alpha and pi from `module.generative`, `noise` deviations from the posterior mean."""
    import torch

    module, is_total = model.module.eval(), "proteins" in model.registry_["field_registries"]
    tensors = next(iter(model._make_data_loader(model.adata, batch_size=CELLS)))
    noise = torch.zeros(CELLS, 4) if noise is None else torch.tensor(noise, dtype=torch.float32)
    with torch.no_grad():
        state = module.inference(**module._get_inference_input(tensors))
        z = state["qz"].loc + state["qz"].scale * noise[:, :3]
        state["z"] = z.softmax(-1) if module.latent_distribution == "ln" else z
        if not module.use_observed_lib_size:
            state["library"] = state["ql"].loc + state["ql"].scale * noise[:, 3:]
            state["library_gene"] = state["library"].exp()
        output = module.generative(**module._get_generative_input(tensors, state))
    is_inflated = module.gene_likelihood == "zinb"
    if is_total:
        px = output["px_"]
        found = px["rate"], 1 / px["r"], px["dropout"].sigmoid() if is_inflated else None
    elif module.gene_likelihood == "poisson":
        found = output["px"].rate, torch.zeros(1), None
    else:
        px = output["px"]
        found = px.mu, 1 / px.theta, px.zi_probs if is_inflated else None
    return [None if x is None else np.broadcast_to(x.numpy(), (CELLS, GENES)) for x in found]
