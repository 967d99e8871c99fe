"""What a data set knows beside its counts: annotations' names, coordinates and gene ids."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.inputs.examples import CELLS, GENES, MU, annotated, frame, opened
from zicheck.errors import InputError
from zicheck.matching import match_names

XY = np.random.default_rng(1).normal(size=(len(CELLS), 2))


def test_the_tissue_is_preferred_to_an_embedding_and_follows_the_checked_cells(tmp_path):
    data = annotated(decoder=False)
    assert opened(data).coordinates() is None
    data.obsm["X_pca"], data.obsm["X_umap"] = XY * 2, XY * 3
    assert opened(data).coordinates().element == "obsm/X_umap"
    data.obsm["spatial"] = XY
    data.write_h5ad(tmp_path / "a.h5ad")
    found = opened(tmp_path / "a.h5ad", mean=frame(MU)[3:]).coordinates()
    assert found.element == "obsm/spatial"
    assert_allclose(found.xy, XY[3:], rtol=1e-6)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ("x_centroid", "y_centroid"),
        ("CenterX_global_px", "CenterY_global_px"),
        ("UMAP_1", "UMAP_2"),
    ],
)
def test_coordinates_in_two_columns(x, y, tmp_path):
    frame().assign(**{x: XY[:, 0], y: XY[:, 1]}).to_csv(tmp_path / "a.csv")
    found = opened(tmp_path / "a.csv", genes=GENES).coordinates()
    assert found.element == f"{x}, {y}"
    assert_allclose(found.xy, XY, rtol=1e-6)


def test_annotation_names_leave_out_genes_and_results(tmp_path):
    frame().assign(donor="a", zicheck_flagged="no").to_csv(tmp_path / "a.csv")
    assert opened(tmp_path / "a.csv").annotation_names() == ["donor"]
    assert opened(annotated()).annotation_names() == ["cell_type"]


def test_gene_aliases():
    data, ids = annotated(), [f"ENSG{at}" for at in range(len(GENES))]
    data.var["gene_name"] = GENES
    assert opened(data).gene_aliases() is None
    data.var["gene_ids"] = ids
    assert opened(data).gene_aliases().tolist() == ids


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("genes_in", ["rows", "columns"])
def test_a_table_always_states_its_orientation(genes_in, given, tmp_path):
    (frame().T if genes_in == "rows" else frame()).to_csv(tmp_path / "a.csv")
    dataset = opened(tmp_path / "a.csv", genes_in=genes_in if given else None)
    assert dataset.genes.tolist() == list(GENES)
    assert any(f"genes in {genes_in} (7)" in note for note in dataset.notes)


def test_repeated_names_match_only_in_the_same_order():
    assert match_names([*"cxa"], [*"abbc"], "f", "genes").tolist() == [3, -1, 0]
    assert match_names([*"bbc"], [*"abbc"], "f", "genes").tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="ambiguous: b"):
        match_names([*"cbb"], [*"abbc"], "f", "genes")
