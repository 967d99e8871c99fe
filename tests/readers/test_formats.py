import csv
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import anndata as ad
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tests.inputs.examples import (
    CELLS,
    COUNTS,
    GENES,
    MU,
    annotated,
    counts_of,
    opened,
    parameters_of,
    refusal,
)
from tests.readers.writers import WRITERS
from zicheck.simulator import simulate


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_matrix(name, tmp_path):
    dataset = opened(WRITERS[name](tmp_path))
    assert_array_equal(counts_of(dataset), COUNTS)
    assert (list(dataset.cells), list(dataset.genes)) == (CELLS, GENES)
    assert_array_equal(pickle.loads(pickle.dumps(dataset.counts)).read(3, 9).toarray(), COUNTS[3:9])


def test_public_files_read_or_are_refused_as_listed(shared):
    causes = {"values are not counts": "values are not counts", "no matrix": "no matrix"}
    with (shared / "data/formats.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert rows
    for row in rows:
        path = shared / "data/formats" / row["file"]
        if row["refusal"]:
            assert causes.get(row["refusal"], "2 genomes") in refusal(path)
            continue
        dataset = opened(path)
        counts = counts_of(dataset, 500)
        expected = [int(row[key]) for key in ("cells", "genes", "zeros", "total_counts")]
        assert [*counts.shape, (counts == 0).sum(), counts.sum()] == expected
        assert row["element"] in ("", dataset.counts_element)


def test_arrays_without_names(tmp_path):
    np.save(tmp_path / "by_row.npy", COUNTS)
    np.save(tmp_path / "by_column.npy", np.asfortranarray(COUNTS))
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csc_array(COUNTS))
    for path in tmp_path.iterdir():
        assert_array_equal(counts_of(opened(path)), COUNTS)
        assert_array_equal(counts_of(opened(path, genes_in="rows")), COUNTS.T)


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    np.savez(tmp_path / "a.npz", counts=np.array([{}]))
    assert all("pickled" in refusal(path) for path in tmp_path.iterdir())


def test_matrix_market_integers_in_exponent_form(tmp_path):
    banner = "%%MatrixMarket matrix coordinate integer general\n2 3 2\n"
    (tmp_path / "a.mtx").write_text(banner + "1 1 1e+05\n2 3 3.0\n")
    assert "--genes-in" in refusal(tmp_path)
    assert counts_of(opened(tmp_path, genes_in="columns")).tolist() == [[1e5, 0, 0], [0, 0, 3]]


def test_other_features_can_be_asked_for(tmp_path):
    dataset = opened(WRITERS["cellranger"](tmp_path), counts="Antibody Capture")
    assert counts_of(dataset).tolist() == [[99]] * len(CELLS)


@pytest.mark.parametrize("backed", [None, "r", "r+"])
def test_anndata_objects_and_their_views(backed, tmp_path):
    annotated().write_h5ad(tmp_path / "a.h5ad")
    data = ad.read_h5ad(tmp_path / "a.h5ad", backed=backed)
    assert_array_equal(counts_of(opened(data)), COUNTS)
    rows, columns = [9, 2, 20, 4], [5, 0, 1]
    view = data[rows, columns]
    dataset = opened(view)
    assert_array_equal(counts_of(dataset, 3), COUNTS[rows][:, columns])
    assert_array_equal(parameters_of(dataset).mean, MU[rows][:, columns])
    assert view.is_view


def test_unsorted_duplicate_and_zero_entries_are_tidied_in_a_copy():
    parts = np.array([200, 0, 100, 5], np.uint8), np.array([2, 1, 2, 0]), np.array([0, 4, 4])
    data = ad.AnnData(sparse.csr_matrix(parts, shape=(2, 3)))
    assert counts_of(opened(data)).tolist() == [[5, 0, 300], [0, 0, 0]]
    assert (data.X.data.tolist(), data.X.indices.tolist()) == ([200, 0, 100, 5], [2, 1, 2, 0])


def test_the_file_can_be_overwritten_while_its_dataset_lives(tmp_path):
    annotated().write_h5ad(tmp_path / "a.h5ad")
    dataset = opened(tmp_path / "a.h5ad")
    assert_array_equal(counts_of(dataset), COUNTS)
    annotated().write_h5ad(tmp_path / "a.h5ad")


def test_workers_get_paths_and_open_the_file_themselves(tmp_path, monkeypatch):
    data = ad.AnnData(np.ones((20_000, 3), np.int32), layers={"mu": np.ones((20_000, 3))})
    data.write_h5ad(tmp_path / "a.h5ad", compression="gzip")
    monkeypatch.chdir(tmp_path)
    dataset = opened("a.h5ad")
    with ThreadPoolExecutor(4) as pool:
        blocks = pool.map(dataset.counts.read, range(0, 20_000, 100), range(100, 20_001, 100))
        assert sum(block.sum() for block in blocks) == 60_000
    sent = pickle.dumps((dataset.counts, dataset.decoder))
    assert len(sent) < 5_000
    script = (
        "import pickle, sys; counts, _ = pickle.load(sys.stdin.buffer);"
        "print(counts.read(5, 9).sum(), {'anndata', 'zarr'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True, cwd="/")
    assert done.stdout.split() == [b"12", b"set()"]
    (tmp_path / "a.h5ad").unlink()
    with pytest.raises(Exception, match="cannot be opened"):
        pickle.loads(sent)[0].read(0, 1)


def test_many_names_are_read_whole_and_in_order(tmp_path):
    adata = simulate(20_000, 2)
    adata.write_h5ad(tmp_path / "many.h5ad")
    assert opened(tmp_path / "many.h5ad").cells.tolist() == [*adata.obs_names]
