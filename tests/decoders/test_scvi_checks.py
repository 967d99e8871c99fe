"""Whole runs with --model."""

import json
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import zicheck
from tests.decoders.scvi_models import CELLS, GENES, own_parameters, trained
from zicheck.errors import InputError

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]


def expected_zeros(model):
    mean, alpha, pi = own_parameters(model)
    mean, alpha = mean.astype(float), alpha.astype(float)
    zero = stats.nbinom.pmf(0, 1 / alpha, 1 / (1 + mean * alpha)) if alpha.any() else np.exp(-mean)
    return (zero if pi is None else pi + (1 - pi) * zero).sum(axis=0)


@pytest.mark.parametrize(
    "name", ["nb", "poisson", "covariates", "gene-batch", "totalvi", "totalvi-mudata"]
)
def test_saved_live_and_exported_models_expect_the_same_zeros(name, tmp_path):
    model, _ = trained(name)
    model.save(tmp_path, overwrite=True, save_anndata=True)
    (data,) = tmp_path.glob("*data.h5*")
    zicheck.export(data, tmp_path / "fit.h5ad", model=tmp_path)
    runs = [
        zicheck.zeros(data, model=tmp_path),
        zicheck.zeros(model.adata, model=model),
        zicheck.zeros(tmp_path / "fit.h5ad"),
    ]
    for run in runs:
        np.testing.assert_allclose(run.genes.expected_zeros, expected_zeros(model), rtol=1e-4)
        assert set(np.flatnonzero(~run.cells.held_out)) == set(model.train_indices)
        assert run.summary["decoder"]["family"] == model.module.gene_likelihood


@pytest.mark.parametrize("name", ["linear", "latent-library", "size-factor", "totalvi-zinb"])
def test_an_undertrained_model_with_its_own_library_is_checked_not_refused(name):
    model, adata = trained(name)
    run = zicheck.zeros(adata, model=model)
    np.testing.assert_allclose(run.genes.expected_zeros, expected_zeros(model), rtol=1e-4)


def test_genes_are_aligned_by_name_and_the_models_layer_is_used():
    model, adata = trained("nb")
    extra = adata[:, :5].copy()
    extra.var_names = [f"other{number}" for number in range(5)]
    wider = anndata.concat([extra, adata[:, ::-1]], axis=1, merge="first")
    wider.X = wider.X * 2
    genes = zicheck.zeros(wider, model=model).genes.set_index("gene")
    assert len(genes) == GENES
    np.testing.assert_allclose(
        genes.expected_zeros[adata.var_names], expected_zeros(model), rtol=1e-4
    )
    with pytest.raises(InputError, match="gene0"):
        zicheck.zeros(adata[:, 1:].copy(), model=model)
    without_layers = anndata.AnnData(adata.layers["counts"], adata.obs, adata.var)
    notes = zicheck.d0(without_layers, model=model).summary["input"]["notes"]
    assert any("layers/counts, which is not here" in note for note in notes)


def test_posterior_replicates_agree_with_posterior_predictive_sample():
    import torch

    model, adata = trained("zinb")
    torch.manual_seed(0)
    replicates = 1000
    theirs = (model.posterior_predictive_sample(n_samples=replicates).todense() == 0).sum((0, 1))
    run = zicheck.simulate(adata, model=model, latent="posterior", replicates=replicates)
    assert run.summary["decoder"]["latent"] == "posterior"
    # The standard error of the difference of two such 2.5% points is 0.12 deviations.
    low, high = np.quantile(theirs, [0.025, 0.975])
    assert run.summary["simulation"]["low"] == pytest.approx(low, abs=0.4 * theirs.std())
    assert run.summary["simulation"]["high"] == pytest.approx(high, abs=0.4 * theirs.std())
    assert run.summary["zeros"]["expected"] == pytest.approx(theirs.mean(), abs=0.15 * theirs.std())


def test_the_command_line_prints_only_its_result(tmp_path):
    model, _ = trained("zinb")
    model.save(tmp_path, overwrite=True, save_anndata=True)
    command = [sys.executable, "-m", "zicheck", "d0", "adata.h5ad", "--model", "."]
    done = subprocess.run([*command, "--format", "json"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert json.loads(done.stdout)["zeros"]["entries"] == CELLS * GENES


def test_the_pbmc_model_gives_the_d0_of_its_stored_means(shared):
    data = shared / "data/scvi/pbmc.h5ad"
    stored = zicheck.d0(data, held_out="held_out").summary
    decoded = zicheck.d0(data, model=shared / "data/scvi/pbmc_model").summary
    assert decoded["zeros"]["d0"] == pytest.approx(stored["zeros"]["d0"], abs=0.05)
    for part in ("training", "held_out"):
        d0 = stored["held_out"][part]["d0"]
        assert decoded["held_out"][part]["d0"] == pytest.approx(d0, abs=0.05)


def test_a_zinb_model_does_not_hide_planted_zeros(shared):
    data = shared / "data/scvi/planted.h5ad"
    run = zicheck.check(data, model=shared / "data/scvi/planted_zinb_model")
    planted = anndata.read_h5ad(data).var.true_pi[run.genes.gene].to_numpy() > 0
    called = (run.genes.verdict == "excess").to_numpy()
    assert (called & planted).sum() >= 41
    assert (called & ~planted).sum() <= 1


def test_versus_gives_the_difference_of_scvi_tools_likelihoods(tmp_path):
    import torch
    from scvi.distributions import ZeroInflatedNegativeBinomial

    (first, adata), (second, _) = trained("gene-cell"), trained("zinb")
    counts = adata.X.toarray()
    mean, alpha, _ = own_parameters(first)
    one = stats.nbinom.logpmf(counts, 1 / alpha, 1 / (1 + mean * alpha)).sum(axis=1)
    mean, alpha, pi = map(torch.tensor, own_parameters(second))
    zinb = ZeroInflatedNegativeBinomial(mu=mean, theta=1 / alpha, zi_logits=pi.logit())
    other = zinb.log_prob(torch.tensor(counts)).sum(dim=1).numpy()
    gain = pd.Series(other - one).drop([*first.train_indices, *second.train_indices])

    for name, model in {"first": first, "second": second}.items():
        zicheck.zeros(adata, model=model).save(tmp_path / name)
    found = zicheck.versus(tmp_path / "first", tmp_path / "second")["loglik"]["held_out"]
    expected = {"cells": len(gain), "difference": gain.mean(), "standard_error": gain.sem()}
    assert found == pytest.approx(expected, rel=1e-3)
