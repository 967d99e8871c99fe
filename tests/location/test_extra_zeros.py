import anndata
import numpy as np
import pytest
from scipy.stats import nbinom

import zicheck
from tests.location.examples import check, lose, plain
from zicheck.errors import InputError, UsageError

LAYER = "zicheck_extra_zero"


@pytest.fixture(scope="module")
def example():
    adata = plain(1_500, 40)
    planted = adata.var.true_level.between(2, 6).to_numpy()
    before = adata.X.toarray()
    lose(adata, 0.25 * planted)
    return adata, planted, before, check(adata)


def loaded(result, folder):
    result.save(folder / "result")
    return zicheck.load(folder / "result")


def test_probabilities_follow_the_true_law(example):
    adata, planted, before, result = example
    probability, counts = result.extra_zeros().toarray(), adata.X.toarray()
    assert ((probability > 0) == (counts == 0) & planted).all()
    theta, zeros = adata.var.theta.to_numpy(), probability > 0
    truth = 0.25 / (0.25 + 0.75 * nbinom.pmf(0, theta, theta / (theta + adata.layers["mu"])))
    assert abs(probability - truth)[zeros].mean() < 0.03
    assert probability.sum() == pytest.approx(0.25 * 1_500 * planted.sum(), rel=0.06)
    assert probability[zeros & (before > 0)].mean() > probability[zeros & (before == 0)].mean()


def test_the_layer_is_matched_by_name_and_does_not_change_a_later_check(example, tmp_path):
    adata, _, _, result = example
    some = adata[::-2, ::-1].copy()
    result.annotate(some)
    assert np.array_equal(some.layers[LAYER].toarray(), result.extra_zeros().toarray()[::-2, ::-1])
    whole = adata.copy()
    result.annotate(whole)
    whole.write_h5ad(tmp_path / "annotated.h5ad")
    again = check(tmp_path / "annotated.h5ad")
    assert again.genes.equals(result.genes)
    assert again.findings == result.findings
    zicheck.d0(whole).annotate(whole)
    assert LAYER not in whole.layers


@pytest.mark.parametrize("options", [{}, {"model": "builtin", "by": "batch"}, {"genes": "chosen"}])
def test_loaded_results_and_exports_give_the_same(example, options, tmp_path):
    adata = example[0].copy()
    adata.var["chosen"] = np.arange(40) > 9
    result = check(adata, **options)
    expected = result.extra_zeros().toarray()
    assert expected.any()
    loaded(result, tmp_path).annotate(adata)
    zicheck.export(adata, tmp_path / "out.h5ad", **options)
    for source in (adata[:, result.genes.gene], anndata.read_h5ad(tmp_path / "out.h5ad")):
        np.testing.assert_allclose(source.layers[LAYER].toarray(), expected, rtol=1e-4)


def test_a_loaded_result_ignores_the_means_of_genes_that_were_not_checked(example, tmp_path):
    adata = example[0].copy()
    adata.layers["mu"][:, 0] = np.nan
    result = check(adata, genes=adata.var_names[1:])
    expected = result.extra_zeros().toarray()
    assert expected.any()
    assert loaded(result, tmp_path).extra_zeros(adata).toarray() == pytest.approx(
        expected, abs=1e-5
    )


def test_a_loaded_result_says_what_it_needs(example, tmp_path):
    adata, result = example[0], loaded(example[3], tmp_path)
    with pytest.raises(UsageError, match="the data that were checked"):
        result.extra_zeros()
    with pytest.raises(InputError, match="totals are not those checked"):
        result.extra_zeros(lose(adata.copy(), 0.1, seed=1))
    some = adata[:100].copy()
    with pytest.warns(UserWarning, match="lacks 1,400 of the result's cells"):
        result.annotate(some)
    assert "zicheck_verdict" in some.obs
    with pytest.raises(UsageError, match="no verdict"):
        zicheck.d0(adata).extra_zeros()


def test_a_decoder_that_was_an_object_is_asked_for_again(example, tmp_path):
    adata = example[0]
    result = check(adata, mean=adata.layers["mu"])
    with pytest.raises(UsageError, match=r"extra_zeros\(data, mean=\.\.\.\)"):
        (back := loaded(result, tmp_path)).extra_zeros(adata)
    again = back.extra_zeros(adata, mean=adata.layers["mu"])
    np.testing.assert_allclose(again.toarray(), result.extra_zeros().toarray(), rtol=1e-4)
