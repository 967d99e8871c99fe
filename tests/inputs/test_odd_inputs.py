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
