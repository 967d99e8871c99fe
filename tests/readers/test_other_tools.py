"""Sound files as other tools write them, and the real cause where one cannot be used."""

import gzip
import subprocess
import sys

import anndata as ad
import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io, sparse

from tests.inputs.examples import (
    CELLS,
    COUNTS,
    GENES,
    MU,
    TYPES,
    annotated,
    counts_of,
    frame,
    opened,
    parameters_of,
    refusal,
)
from tests.readers.writers import TEXT, WRITERS

IDS = [f"ENSG{at:011}" for at in range(len(GENES))]


def lines(form, *columns, header=None):
    rows = enumerate(zip(*columns, strict=True), 1)
    return "\n".join([header] * bool(header) + [form.format(*row, n=n) for n, row in rows]) + "\n"


ONE_GENE, ONE_CELL = lines("{}", GENES), lines("{}", CELLS)
# The matrix's name, whether its genes are in rows, and the files beside it.
MATRIX_MARKET = {
    "Parse": (
        "count_matrix.mtx",
        False,
        {
            "all_genes.csv": lines('{},"{}",hg38', IDS, GENES, header="gene_id,gene_name,genome"),
            "cell_metadata.csv": lines("{},a,{n}", CELLS, header="bc_wells,sample,tscp_count"),
        },
    ),
    "alevin-fry": (
        "alevin/quants_mat.mtx",
        False,
        {"alevin/quants_mat_cols.txt": ONE_GENE, "alevin/quants_mat_rows.txt": ONE_CELL},
    ),
    "kb-python": (
        "cells_x_genes.total.mtx",
        False,
        {
            "cells_x_genes.genes.txt": lines("{}", IDS),
            "cells_x_genes.genes.names.txt": ONE_GENE,
            "cells_x_genes.barcodes.txt": ONE_CELL,
        },
    ),
    "EBI": (
        "E-X-1.counts.mtx",
        True,
        {
            "E-X-1.counts.mtx_rows": lines("{0}\t{0}", GENES),
            "E-X-1.counts.mtx_cols": ONE_CELL,
            "E-X-1.cell_metadata.tsv": lines("{}", CELLS[::-1], header="id"),
        },
    ),
    "GEO": (
        "GSM1_matrix_s1.mtx",
        True,
        {
            "GSM1_features_s1.tsv.gz": lines("{}\t{}\tGene Expression", IDS, GENES),
            "GSM1_barcodes_s1.tsv": ONE_CELL,
            "GSM1_barcodes_s0.tsv": lines("{}", CELLS[::-1]),
            "barcodes.tsv": lines("{}", CELLS[::-1]),
        },
    ),
    "biotypes": (
        "matrix.mtx",
        True,
        {
            "genes.tsv": lines("{}\t{}\t{}", IDS, GENES, ["lncRNA", *["protein_coding"] * 6]),
            "barcodes.tsv": ONE_CELL,
        },
    ),
    "write.table": (
        "counts.mtx",
        True,
        {
            "genes.txt": lines('"{n}" "{}"', GENES, header='"x"'),
            "cells.txt": lines("{n} {}", CELLS),
        },
    ),
    "stray spaces": (
        "matrix.mtx",
        True,
        {
            "features.tsv": lines("{} \t {} \tGene Expression ", IDS, GENES),
            "barcodes.tsv": lines("{} \r", CELLS) + "\n",
        },
    ),
}


@pytest.mark.parametrize("tool", MATRIX_MARKET)
def test_matrix_market_names(tool, tmp_path):
    matrix, genes_in_rows, lists = MATRIX_MARKET[tool]
    (tmp_path / matrix).parent.mkdir(exist_ok=True)
    io.mmwrite(tmp_path / matrix, sparse.coo_matrix(COUNTS.T if genes_in_rows else COUNTS))
    for name, text in lists.items():
        pack = gzip.compress if name.endswith(".gz") else bytes
        (tmp_path / name).write_bytes(pack(text.encode()))
    for path in (tmp_path, tmp_path / matrix):
        dataset = opened(path)
        assert (dataset.cells.tolist(), dataset.genes.tolist()) == (CELLS, GENES)
        assert_array_equal(counts_of(dataset), COUNTS)
    if tool == "Parse":
        assert dataset.gene_aliases().tolist() == IDS
        assert dataset.annotation("tscp_count").tolist() == list(range(1, 24))


@pytest.mark.parametrize("plugin", [hdf5plugin.Zstd(), hdf5plugin.Blosc()])
def test_compression_plugins_in_a_new_process(plugin, tmp_path):
    annotated().write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        for name in ("X/data", "X/indices", "var/theta"):
            file.create_dataset(name, data=file.pop(name)[...], **plugin)
    script = (
        "import sys; from zicheck.inputs import open_dataset; from zicheck.options import Options;"
        "print(open_dataset(sys.argv[1], Options()).counts.read(0, 23).sum())"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "a.h5ad"], capture_output=True)
    assert int(done.stdout) == COUNTS.sum()


def number_the_children(group, names, prefix, listed, version):
    for at, name in enumerate(names):
        group.move(name, f"{prefix}_{at}")
    group.create_dataset(listed, data=[name.replace("|", "/") for name in names], dtype=TEXT)
    group.attrs["encoding-version"] = version


def test_the_numbered_layout_of_anndata_0_14(tmp_path):
    data = annotated()
    data.layers["counts"], data.X = data.X, np.log1p(COUNTS)
    data.obs["a|b"], data.obsm["X_umap"], data.uns["fit"] = range(23), MU[:, :2], {"size": 4.0}
    data.write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        for name in ("layers", "obsm", "uns/fit", "uns"):
            number_the_children(file[name], list(file[name]), "item", "keys", "0.2.0")
        for table, size in ((file["obs"], 23), (file["var"], 7)):
            names = [table.attrs.pop("_index"), *table.attrs.pop("column-order")]
            number_the_children(table, names, "column", "columns", "0.3.0")
            table.attrs.update({"df:shape": [size, len(names)], "df:index": 0})
    dataset = opened(path, theta="uns/fit/size")
    assert (dataset.counts_element, dataset.genes.tolist()) == ("layers/counts", GENES)
    assert_array_equal(counts_of(dataset), COUNTS)
    assert_allclose(parameters_of(dataset).mean, MU)
    assert_allclose(parameters_of(dataset).alpha, 0.25)
    assert dataset.annotation("a/b").tolist() == list(range(23))
    assert dataset.coordinates().element == "obsm/X_umap"


def test_records_in_uns_and_scvelos_mu_are_passed_over(tmp_path):
    data = annotated(decoder=False)
    data.uns["ranks"] = np.rec.fromarrays([np.arange(7), np.ones(7)], names="a,b")
    data.layers["Ms"] = data.layers["Mu"] = MU
    data.write_h5ad(tmp_path / "a.h5ad")
    for given in (data, tmp_path / "a.h5ad"):
        dataset = opened(given)
        assert dataset.decoder is None
        assert_array_equal(counts_of(dataset), COUNTS)
    assert_allclose(parameters_of(opened(data, mean="Mu")).mean, MU)


@pytest.mark.extras
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mudata_in_memory_backed_and_on_disk(tmp_path):
    import mudata

    protein = ad.AnnData(frame().add_prefix("p") + 1)
    protein.obs["cell_type"] = "other"
    data = mudata.MuData({"prot": protein, "rna": annotated()})
    data.write(path := tmp_path / "a.h5mu")
    backed = mudata.read_h5mu(path, backed="r")
    for given in (data, path, backed):
        dataset = opened(given)
        assert_array_equal(counts_of(dataset), COUNTS)
        assert dataset.annotation("rna:cell_type")[:2].tolist() == TYPES[:2]
    assert_array_equal(counts_of(opened(backed[[9, 2, 4]])), COUNTS[[9, 2, 4]])


def test_a_modalitys_annotation_by_its_prefix(tmp_path):
    assert opened(WRITERS["h5mu"](tmp_path)).annotation("rna:cell_type")[0] == "B"


def test_loom_attributes_of_one_column(tmp_path):
    with h5py.File(path := WRITERS["loom"](tmp_path), "r+") as file:
        del file["row_attrs/Gene"]
        file.create_dataset("row_attrs/Gene", data=[[name] for name in GENES], dtype=TEXT)
        file["col_attrs/age"] = np.arange(23)[:, None]
    assert opened(path).genes.tolist() == GENES
    assert opened(path).annotation("age").tolist() == list(range(23))


def test_indices_stored_as_floats(tmp_path):
    with h5py.File(path := WRITERS["csr"](tmp_path), "r+") as file:
        for name in ("X/indices", "X/indptr"):
            file[name] = file.pop(name)[...].astype(float)
    assert_array_equal(counts_of(opened(path)), COUNTS)


def test_a_seurat_objects_metadata_and_embedding(tmp_path):
    with h5py.File(path := WRITERS["h5seurat"](tmp_path), "r+") as file:
        file.create_dataset("meta.data/type/levels", data=["B", "T"], dtype=TEXT)
        file["meta.data/type/values"] = np.int32([{"B": 1, "T": 2}.get(t, -(2**31)) for t in TYPES])
        file["meta.data/test"] = np.arange(23) % 2
        file["meta.data/test"].attrs["s3class"] = "logical"
        file["reductions/umap/cell.embeddings"] = MU[:, :2].T
    dataset = opened(path, held_out="test")
    assert dataset.annotation_names() == ["test", "type"]
    assert dataset.annotation("type").dropna().tolist() == [each for each in TYPES if each]
    assert dataset.held_out.cells.sum() == 11
    assert_allclose(dataset.coordinates().xy, MU[:, :2])


BANNER = b"%%MatrixMarket matrix coordinate "
UNUSABLE = {
    "a.mtx": (BANNER + b"integer general\n2 2 1\n1 1 3 4 5\n", "5 fields a line"),
    "b.mtx": (BANNER + b"pattern general\n2 2 1\n1 1\n", "pattern general matrix"),
    "c.mtx": (BANNER + b"integer general\n2 2 0\n", "holds no counts"),
    "a.csv": ("gene,a\nACTB,1\n".encode("utf-16"), "UTF-16"),
    "b.csv": (b"gene,a,b\nACTB,0,0\nCD3E,0,0\n", "holds no counts"),
    "a.h5ad": (b"<html>Not found</html>", "not an HDF5 file"),
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_what_is_not_damaged_is_not_called_so(name, tmp_path):
    content, cause = UNUSABLE[name]
    (tmp_path / name).write_bytes(content)
    message = refusal(tmp_path / name).replace(str(tmp_path), "")
    assert cause in message
    assert "damaged" not in message


def test_zeros_in_the_first_cells_are_no_empty_matrix():
    counts = np.zeros((3000, 100))
    assert "holds no counts" in refusal(counts)
    counts[-1, -1] = 1
    assert counts_of(opened(counts), 3000).sum() == 1


@pytest.mark.parametrize(
    "text",
    [
        '"x"\n"1" "CD3E"\n"2" "7SK"\n',
        "\ufeffGene symbol\r\n CD3E \r\n\r\n7SK\r\n",
        "cluster\tgene\tscore\n1\tCD3E\t0.5\n1\t7SK\t0.1\n",
        "# markers\nCD3E;\n7SK;\n",
        "CD3E, 7SK\n",
    ],
)
def test_lists_of_genes(text, tmp_path):
    (tmp_path / "genes.txt").write_bytes(text.encode())
    assert opened(annotated(), genes=str(tmp_path / "genes.txt")).chosen_genes.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("CD3E\n".encode("utf-16"), "is UTF-16"),
        (b"PK\x03\x04\x14\x00\xff", "is a spreadsheet"),
        (b"CD33E\n7SK\n", "called CD33E"),
    ],
)
def test_lists_of_genes_that_cannot_be_used(content, cause, tmp_path):
    (tmp_path / "genes").write_bytes(content)
    assert cause in refusal(annotated(), genes=str(tmp_path / "genes"))


@pytest.mark.parametrize("option", ["by", "within", "covariates"])
def test_cells_that_an_annotation_file_lacks_are_counted(option, tmp_path):
    frame().assign(donor="a")[["donor"]][3:].to_csv(tmp_path / "cells.csv")
    dataset = opened(annotated(), **{option: f"{tmp_path}/cells.csv:donor"})
    assert dataset.notes[0].startswith("3 of the 23 cells (cell0, cell1 and 1 more) are not in")


def test_an_unknown_covariate_is_refused_beside_a_stored_decoder():
    assert "no cell annotation 'age'" in refusal(annotated(), covariates="cell_type,age")


def test_a_few_zeros_can_be_checked_against_given_means():
    assert counts_of(opened(np.zeros((3, 1)), mean=1, theta=2)).sum() == 0
    assert "holds no counts" in refusal(np.zeros((300, 1)), mean=1, theta=2)
