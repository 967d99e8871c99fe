import shlex

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

from tests.inputs.examples import (
    CELLS,
    COUNTS,
    GENES,
    MU,
    THETA,
    annotated,
    counts_of,
    frame,
    opened,
    parameters_of,
    refusal,
)
from zicheck.errors import InputError
from zicheck.inputs import inspect_file
from zicheck.options import Options


@pytest.fixture(params=["memory", "file"])
def given(request, tmp_path):
    """Hands an AnnData over as it is, or as a file."""

    def give(data):
        if request.param == "memory":
            return data
        data.write_h5ad(tmp_path / "a.h5ad")
        return tmp_path / "a.h5ad"

    return give


def test_conventional_names_are_found(given):
    data = annotated()
    data.layers["counts"], data.X = data.X, np.log1p(COUNTS)
    data.var["dispersions"] = data.var["means"] = data.var["zicheck_pi"] = data.var["true_pi"] = 0.1
    data.obsm["mu"] = np.zeros((len(CELLS), 2))
    dataset = opened(given(data))
    parameters = parameters_of(dataset)
    assert (dataset.counts_element, dataset.findings) == ("layers/counts", ())
    assert dataset.decoder.info.description == "means layers/mu, theta var/theta"
    assert parameters.mean.dtype == np.float32
    assert_array_equal(parameters.mean, MU)
    assert_allclose(parameters.alpha, [1 / THETA])
    assert parameters.pi is None
    assert dataset.annotation("cell_type").isna().tolist() == [at == 2 for at in range(23)]
    with pytest.raises(InputError, match="cell_type"):
        dataset.annotation("batch")


@pytest.mark.parametrize(
    ("options", "alpha", "family"),
    [
        ({"theta": "2"}, 0.5, "nb"),
        ({"theta": "inf"}, 0, "poisson"),
        ({"alpha": np.zeros_like(MU)}, 0, "poisson"),
        ({"alpha": "theta"}, THETA, "nb"),
        ({"log_theta": np.log(MU)}, 1 / MU, "nb"),
        ({"theta": pd.Series(THETA, GENES)[::-1]}, 1 / THETA, "nb"),
        ({"pi": 0}, 1 / THETA, "nb"),
        ({"pi_logit": -MU}, 1 / THETA, "zinb"),
    ],
)
def test_conventions(options, alpha, family):
    dataset = opened(annotated(), **options)
    parameters = parameters_of(dataset)
    assert_allclose(parameters.alpha + 0 * MU, alpha + 0 * MU, rtol=1e-6)
    assert dataset.decoder.info.family == family
    if family == "zinb":
        assert_allclose(parameters.pi, expit(-MU), rtol=1e-6)


def test_missing_parts(given):
    data = annotated(decoder=False)
    assert opened(given(data)).decoder is None
    assert opened(data, mean=MU).decoder.info.dispersion == "missing"
    data.var["theta"], data.layers["rates"] = THETA, MU
    message = refusal(given(data))
    assert all(word in message for word in ("layers/rates", "--mean", "--model builtin"))
    assert opened(given(data), model="builtin").decoder is None
    assert "layers/rates" in refusal(given(data), mean="nothing")


def test_unclear_names(given):
    data = annotated()
    data.layers["px_dropout"] = -MU
    assert [finding.code for finding in opened(given(data)).findings] == ["unused_pi"]
    data.var["pi"] = 0.1
    assert opened(given(data)).decoder.info.family == "zinb"
    data.var["alpha"] = 1.0
    assert "--theta var/theta or --alpha var/alpha" in refusal(given(data))
    data.var = data.var[["theta"]].rename(columns={"theta": "px_r"})
    assert "--log-theta var/px_r" in refusal(given(data))


@pytest.mark.parametrize(
    ("role", "value", "words"),
    [
        ("mean", -0.5, "log means"),
        ("mean", np.nan, "NaN"),
        ("mean", np.inf, "finite"),
        ("theta", -1, "--log-theta"),
        ("theta", -np.inf, "--log-theta"),
        ("theta", 0, "positive"),
        ("alpha", -1, "not negative"),
        ("pi", 1.5, "--pi-logit"),
        ("counts", 0.5, "--counts X"),
    ],
)
def test_bad_values_are_located(role, value, words, given):
    data = annotated()
    data.layers["bad"] = np.ones_like(MU)
    data.layers["bad"][20, 4] = value
    message = refusal(given(data), **{role: "bad"})
    assert all(each in message for each in ("layers/bad", "cell cell20, gene LYZ", words))


def test_minified(given):
    data = annotated()
    data.uns["_scvi_adata_minify_type"] = "latent_posterior_parameters"
    data.X = sparse.csr_matrix(COUNTS.shape)
    assert "minified" in refusal(given(data))


def test_raw_counts_are_narrowed_to_the_models_genes(given):
    data = annotated()
    data.raw = annotated(decoder=False)
    data = data[:, [4, 0, 2]].copy()
    data.X = np.log1p(data.X)
    dataset = opened(given(data))
    assert dataset.counts_element == "raw/X"
    assert_array_equal(counts_of(dataset), COUNTS[:, [0, 2, 4]])
    assert_array_equal(parameters_of(dataset).mean, MU[:, [0, 2, 4]])
    assert "3 of the counts' 7 genes" in dataset.notes[0]


@pytest.mark.parametrize("seed", range(5))
def test_other_files_are_aligned_by_name(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(23)[: 23 - 3 * seed], rng.permutation(7)[: 7 - seed]
    fit = annotated()[rows, columns].copy()
    fit.obs["depth"] = rows
    fit.write_h5ad(tmp_path / "fit.h5ad")
    as_r = fit.to_df("mu").T.rename(index={"MT-CO1": "MT.CO1", "7SK": "X7SK"})
    as_r.to_csv(tmp_path / "mu.csv", index_label=False)
    fit.var.to_csv(tmp_path / "theta.tsv", sep="\t")
    rows, columns = np.sort(rows), np.sort(columns)
    for options in (
        {"mean": tmp_path / "mu.csv", "theta": f"{tmp_path}/theta.tsv"},
        {"mean": fit.to_df("mu"), "theta": fit.var["theta"]},
        {"mean": f"{tmp_path}/fit.h5ad:mu"},
        {"mean": tmp_path / "fit.h5ad"},
    ):
        dataset = opened(annotated(decoder=False), **options)
        assert_array_equal(counts_of(dataset), COUNTS[rows][:, columns])
        assert_allclose(parameters_of(dataset).mean, MU[rows][:, columns], rtol=1e-6)
        assert_allclose(parameters_of(dataset).alpha, [1 / THETA[columns]])
    assert_array_equal(dataset.annotation("depth"), rows)


def test_another_models_pi_is_not_borrowed(tmp_path):
    annotated().write_h5ad(tmp_path / "nb.h5ad")
    data = annotated()
    data.var["pi"] = 0.3
    dataset = opened(data, mean=tmp_path / "nb.h5ad")
    assert (dataset.decoder.info.family, dataset.findings[0].code) == ("nb", "unused_pi")


def test_alignments_that_cannot_be_told():
    numbered = ad.AnnData(COUNTS[:, 1:], layers={"mu": MU[:, 1:]})
    assert "has 6 genes" in refusal(ad.AnnData(COUNTS), mean=numbered)
    data = annotated(decoder=False)
    assert "do not match" in refusal(data, mean=frame(MU).add_prefix("other_"))
    assert "23 × 6" in refusal(data, mean=MU[:, :6])
    assert "another order" in refusal(data, mean=frame(MU).iloc[:, ::-1], theta=THETA)
    data.var_names = names = [*GENES[:-1], "ACTB"]
    means = pd.DataFrame(MU, CELLS, names)
    assert_array_equal(parameters_of(opened(data, mean=means)).mean, MU)
    assert "ambiguous: ACTB" in refusal(data, mean=means.iloc[:, ::-1])


@pytest.mark.parametrize("turn", [np.array, np.transpose])
def test_plain_hdf5_without_names(turn, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(counts=turn(COUNTS), mu=turn(MU), theta=THETA, group=np.arange(23))
    dataset = opened(tmp_path / "a.h5")
    assert_array_equal(counts_of(dataset), COUNTS)
    assert_array_equal(parameters_of(dataset).mean, MU)
    assert_array_equal(dataset.annotation("group"), np.arange(23))


def test_scaled_and_per_gene_means():
    shares = MU[0] / MU[0].sum()
    plain = opened(annotated(), mean=shares)
    assert not plain.decoder.info.per_cell_means
    assert_array_equal(parameters_of(plain).mean, [shares] * 23)
    scaled = parameters_of(opened(annotated(), mean=shares, pi=0.2, scale_by_library=True))
    assert_allclose(scaled.mean, np.outer(COUNTS.sum(axis=1), shares), rtol=1e-6)


def test_draws(given):
    data = annotated(decoder=False)
    data.uns["mu"] = draws = np.stack([MU, 2 * MU, 6 * MU])
    dataset = opened(given(data), theta=2)
    assert (dataset.decoder.info.latent, dataset.decoder.info.draws) == ("posterior", 3)
    assert_allclose(parameters_of(dataset).mean, 3 * MU, rtol=1e-6)
    drawn = dataset.decoder.draws(4, 9, dataset.counts.read(4, 9), 5, 0)
    assert_array_equal([each.mean for each in drawn], draws[[0, 1, 2, 0, 1], 4:9])
    assert "draws differ" in refusal(given(data), theta=draws[:2])
    assert "needs draws" in refusal(given(annotated()), latent="posterior")


def test_held_out_and_offsets(given):
    data, mask = annotated(), np.arange(23) % 3 == 0
    data.obs = data.obs.assign(flag=mask, bit=1.0 * mask, text=np.where(mask, "TRUE", "false"))
    data.layers["entries"] = sparse.csr_matrix(COUNTS > 2)
    for name in ("flag", "bit", "obs/text", mask):
        assert_array_equal(opened(given(data), held_out=name).held_out.cells, mask)
    dataset = opened(given(data), held_out="entries", offset="mu")
    assert_array_equal(dataset.held_out.read(2, 9), COUNTS[2:9] > 2)
    assert_array_equal(dataset.offset.read(2, 9), MU[2:9])
    assert "neither true nor false" in refusal(given(data), held_out="cell_type")
    assert "not their logs" in refusal(given(data), offset=-np.ones(23))


def test_an_export_needs_no_options(given):
    data = annotated()
    data.obs["held_out"], data.uns["zicheck_batch"] = COUNTS[:, 0] > 1, "cell_type"
    assert opened(data).held_out.unit is None
    data.uns["zicheck_held_out"] = "obs/held_out"
    dataset = opened(given(data))
    assert dataset.batch == "cell_type"
    assert_array_equal(dataset.held_out.cells, COUNTS[:, 0] > 1)
    assert opened(given(data), model="builtin").held_out.unit is None


def test_chosen_genes(given, tmp_path):
    data = annotated()
    data.var["marker"] = mask = data.var_names.isin(["CD3E", "a/b, é"])
    (tmp_path / "genes.txt").write_text("gene\na/b, é\n\nCD3E\n", "utf-8")
    for genes in (["a/b, é", "cd3e"], "marker", str(tmp_path / "genes.txt"), mask):
        assert opened(given(data), genes=genes).chosen_genes.tolist() == [2, 5]
    assert opened(given(data), genes="LYZ, ACTB").chosen_genes.tolist() == [0, 4]
    assert "called CD4" in refusal(given(data), genes="LYZ,CD4")


def test_custom_decoders():
    class Model:
        def parameters(self, start, stop):
            return {"mean": MU[start:stop], "log_theta": np.log(THETA), "pi": 0.25}

    dataset = opened(annotated(), model=Model())
    parameters = dataset.decoder.parameters(3, 8, dataset.counts.read(3, 8))
    assert (dataset.decoder.info.source, dataset.decoder.info.family) == ("custom", "zinb")
    assert_allclose(parameters.mixture_mean, 0.75 * MU[3:8], rtol=1e-6)
    assert_allclose(parameters.alpha, [1 / THETA])
    assert "log means" in refusal(annotated(), model=lambda a, b: {"mean": -MU[a:b]})
    assert "23 × 7" in refusal(annotated(), model=lambda a, b: {"mean": MU})
    assert "returned mu" in refusal(annotated(), model=lambda a, b: {"mu": MU[a:b]})
    assert "cannot be called" in refusal(annotated(), model=lambda: None)


def test_a_custom_decoders_labels_are_matched():
    mu, theta = pd.DataFrame(MU, CELLS, GENES), pd.Series(THETA, GENES)

    def shuffled(start, stop):
        return {"mean": mu.iloc[start:stop].iloc[::-1, ::-1], "theta": theta.sort_index()}

    dataset = opened(annotated(), model=shuffled)
    parameters = dataset.decoder.parameters(3, 8, dataset.counts.read(3, 8))
    assert_allclose(parameters.mean, MU[3:8])
    assert_allclose(parameters.alpha, [1 / THETA])
    backwards = refusal(annotated(), model=lambda a, b: {"mean": mu[::-1][a:b]})
    assert f"without cell {CELLS[0]}" in backwards
    renamed = refusal(annotated(), model=lambda a, b: {"mean": mu[a:b].add_prefix("x")})
    assert f"without gene {GENES[0]}" in renamed


def test_inspection(tmp_path):
    data, path = annotated(), tmp_path / "my data.h5ad"
    data.layers["umis"], data.X = data.X, np.log1p(COUNTS)
    data.write_h5ad(path)
    found = inspect_file(path, Options())
    roles = {each["element"]: each["role"] for each in found["matrices"] + found["parameters"]}
    assert roles == {"X": None, "layers/umis": "counts", "layers/mu": "mean", "var/theta": "theta"}
    assert found["annotations"] == [{"name": "cell_type", "kind": "categorical", "groups": 2}]
    assert "not counts" in found["problems"][0]
    assert shlex.split(found["command"])[:5] == [
        "zicheck",
        "check",
        str(path),
        "--counts",
        "layers/umis",
    ]
    assert inspect_file(ad.AnnData(MU), Options())["command"] is None


@pytest.mark.extras
def test_a_models_genes_are_taken_by_name(shared):
    data = ad.read_h5ad(shared / "data/scvi/pbmc.h5ad")[:40].copy()
    model = shared / "data/scvi/pbmc_model"
    dataset = opened(data[:, ::-1], model=model)
    assert_array_equal(counts_of(dataset), data.X.toarray())
    assert_allclose(parameters_of(dataset).mean, data.layers["mu"], rtol=0.01)
    assert "lacks 1 of the model's genes" in refusal(data[:, 1:], model=model)
    assert "without its counts" in refusal(model)
