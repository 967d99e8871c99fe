"""Files and objects that are slightly off, as people make them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

import zicheck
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
from zicheck.errors import UsageError
from zicheck.simulator import simulate


def test_a_transposed_anndata_is_refused_or_turned(tmp_path):
    annotated().T.write_h5ad(path := tmp_path / "turned.h5ad")
    assert "named like cells" in refusal(path)
    dataset = opened(path, genes_in="rows")
    assert (dataset.cells.tolist(), dataset.genes.tolist()) == (CELLS, GENES)
    assert_array_equal(counts_of(dataset), COUNTS)
    assert_allclose(parameters_of(dataset).mean, MU)
    assert_allclose(1 / parameters_of(dataset).alpha[0], THETA)
    assert opened(path, genes_in="columns", model="builtin").genes.tolist() == CELLS


def test_genes_in_does_not_turn_a_sound_anndata():
    dataset = opened(annotated(), genes_in="rows")
    assert dataset.genes.tolist() == GENES
    assert "--genes-in is not for it" in dataset.notes[0]


def test_a_mask_of_genes_is_matched_by_name():
    mask = pd.Series([True, False, True, *[False] * 4], GENES)
    assert opened(annotated(), genes=mask.sort_values()).chosen_genes.tolist() == [0, 2]


@pytest.mark.parametrize("text", ['"","x"\n"1","CD3E"\n"2","7SK"\n', ",0\n0,CD3E\n1,7SK\n"])
def test_a_list_of_genes_with_row_numbers(text, tmp_path):
    (tmp_path / "genes.csv").write_text(text)
    assert opened(annotated(), genes=str(tmp_path / "genes.csv")).chosen_genes.tolist() == [2, 3]


def test_genes_that_are_left_out_may_be_unfitted():
    data = annotated()
    data.layers["mu"][:, 1] = data.var.loc[GENES[1], "theta"] = np.nan
    assert "NaN" in refusal(data, genes=GENES[:2])
    expected = zicheck.d0(annotated(), genes=GENES[2:]).genes
    pd.testing.assert_frame_equal(zicheck.d0(data, genes=GENES[2:]).genes, expected)


def test_means_of_one_gene_among_many(tmp_path):
    frame(MU)[["CD3E"]][::-1].to_csv(tmp_path / "mu.csv")
    dataset = opened(annotated(decoder=False), mean=str(tmp_path / "mu.csv"), theta=2)
    assert_array_equal(counts_of(dataset), COUNTS[:, [2]])
    assert_allclose(parameters_of(dataset).mean, MU[:, [2]])


def test_means_scaled_to_the_total_of_two_genes_clear_neither():
    data = simulate(600, 40, seed=2, causes={"excess": 1}, means=(2, 8))
    means = data.to_df("mu")[data.var.true_pi.nlargest(2).index]
    result = zicheck.check(data.to_df(), mean=means, theta=5, scale_by_library=True)
    assert "no_excess" not in set(result.genes.verdict)
    assert any("so few genes" in note for note in result.summary["input"]["notes"])


@pytest.mark.parametrize("writer", ["numbered", "series", "indexed"])
def test_matrix_market_names_under_a_header(writer, tmp_path):
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_matrix(COUNTS.T))
    for name, names in (("genes.csv", GENES), ("barcodes.csv", CELLS)):
        table = pd.DataFrame({"a": 1, "b": 2}, names) if writer == "indexed" else pd.Series(names)
        table.to_csv(tmp_path / name, index=writer != "series")
    dataset = opened(tmp_path)
    assert (dataset.cells.tolist(), dataset.genes.tolist()) == (CELLS, GENES)
    assert_array_equal(counts_of(dataset), COUNTS)


def test_a_number_and_its_text_are_one_group(tmp_path):
    data = annotated()
    data.obs["lane"] = np.array([1, "1"] * 11 + [2], dtype=object)
    groups = zicheck.residuals(data, by="lane").groups
    assert groups.query("by == 'lane'").group.tolist() == ["1", "2"]
    zicheck.export(data, tmp_path / "a.h5ad")
    with pytest.raises(UsageError, match="h5ad"):
        zicheck.export(data, tmp_path / "a.csv")


def test_objects_of_the_wrong_kind():
    data = annotated()
    data.raw = data
    assert opened(data, by=None, genes=None, covariates=None).chosen_genes is None
    for wrong in (data.raw, ["a.h5ad", "b.h5ad"], object()):
        assert "is no path, AnnData or matrix" in refusal(wrong)
    for option in ("by", "within", "covariates"):
        with pytest.raises(UsageError, match="name of an annotation"):
            opened(data, **{option: data.obs.cell_type})
    with pytest.raises(UsageError, match="no gene"):
        opened(data, genes=[])


@pytest.mark.parametrize("covariates", ["age,dose", ["age", "{}:dose"]])
def test_covariates_in_the_table_are_no_genes(covariates, tmp_path):
    frame().assign(age=np.arange(23) % 5, dose=np.arange(23) % 2).to_csv(path := tmp_path / "a.csv")
    named = covariates if isinstance(covariates, str) else [c.format(path) for c in covariates]
    assert zicheck.compare(path, covariates=named).families.gene.unique().tolist() == GENES


@pytest.mark.parametrize("options", [{}, {"theta": "theta"}])
def test_one_gene_with_its_parameters_in_columns(options, tmp_path):
    table = pd.DataFrame({"count": COUNTS[:, 0], "mu": MU[:, 0], "theta": 2})
    table.to_csv(tmp_path / "a.csv", index=False)
    dataset = opened(tmp_path / "a.csv", mean="mu", **options)
    assert_array_equal(counts_of(dataset), COUNTS[:, :1])
    assert_allclose(parameters_of(dataset).alpha, 0.5)


@pytest.mark.parametrize("counts", [COUNTS, pd.DataFrame(COUNTS, columns=list("0123456"))])
def test_the_names_of_the_means_stand_for_those_that_the_counts_lack(counts):
    dataset = opened(counts, mean=frame(MU), theta=pd.Series(THETA, GENES)[::-1])
    assert_allclose(1 / parameters_of(dataset).alpha[0], THETA)


def test_a_total_for_each_gene_does_not_turn_the_table(tmp_path):
    frame().T.assign(total_counts=COUNTS.sum(axis=0)).to_csv(tmp_path / "a.csv")
    assert_array_equal(counts_of(opened(tmp_path / "a.csv")), COUNTS)


@pytest.mark.parametrize("names", [{"genes": GENES}, {"cells": CELLS[:7]}])
@pytest.mark.parametrize("genes_in", ["rows", None])
def test_square_arrays_beside_names(names, genes_in, tmp_path):
    counts, mu = (each[:7].T if genes_in else each[:7] for each in (COUNTS, MU))
    np.savez(tmp_path / "a.npz", counts=counts, mu=mu, theta=THETA, batch=list("aabbccc"), **names)
    dataset = opened(tmp_path / "a.npz", genes_in=genes_in)
    assert_array_equal(counts_of(dataset), COUNTS[:7])
    assert_allclose(parameters_of(dataset).mean, MU[:7])
    assert_allclose(1 / parameters_of(dataset).alpha[0], THETA)
    assert dataset.annotation("batch").tolist() == list("aabbccc")


@pytest.mark.parametrize(
    "write",
    [
        lambda table, path: table.to_csv(path, header=False),
        lambda table, path: table.reset_index().to_csv(path),
        lambda table, path: table.rename_axis("obs_names").to_csv(path),
        lambda table, path: table.assign(cell=range(100, 123)).to_csv(path, index=False),
        lambda table, path: np.savetxt(path, table, header=" ".join(table)),
        lambda table, path: np.savetxt(path, table, header=",".join(table), delimiter=","),
    ],
)
def test_row_numbers_and_numpy_headers_are_no_genes(write, tmp_path):
    write(pd.DataFrame(COUNTS, columns=list("xyzabcd")), tmp_path / "a.csv")
    dataset = opened(tmp_path / "a.csv", genes_in="columns")
    assert_array_equal(counts_of(dataset), COUNTS)
    assert dataset.genes.tolist() in (list("xyzabcd"), list("0123456"))


def test_columns_saved_without_an_index(tmp_path):
    batches = ["a", "b"] * 11 + ["c"]
    pd.Series(THETA).to_csv(tmp_path / "theta.csv", index=False)
    pd.DataFrame({"batch": batches}).to_csv(tmp_path / "batch.csv", index=False)
    pd.DataFrame({"batch": batches, "age": 3}).to_csv(tmp_path / "obs.csv", index=False)
    dataset = opened(annotated(), theta=tmp_path / "theta.csv")
    assert_allclose(1 / parameters_of(dataset).alpha[0], THETA)
    for name in ("batch.csv", "obs.csv:batch"):
        assert dataset.annotation(f"{tmp_path}/{name}").tolist() == batches
