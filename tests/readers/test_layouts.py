"""Large inputs take other paths than small ones; a tiny budget sends small ones down them."""

import tracemalloc
from collections import Counter
from itertools import pairwise, product

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from zicheck.readers.formats import open_source
from zicheck.storage import hdf5_arrays
from zicheck.storage.matrices import dense, in_memory
from zicheck.storage.rearranged import selected, transposed
from zicheck.storage.resources import Budget

BUDGETS = [Budget(2**14), Budget(2**17), Budget(2**30)]
FILTERS = [{}, {"compression": 1}, {"compression": 1, "shuffle": True}, {"compression": "lzf"}]


def stored(path, values, budget, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("values", data=values, **options)
    return open_source(path, budget).get("values").read()


def assert_reads_as(matrix, expected, rng):
    assert matrix.shape == expected.shape
    edges = [0, *np.sort(rng.integers(len(expected), size=6)).tolist(), len(expected)]
    for start, stop in [*pairwise(edges), (edges[2], edges[5])]:
        assert_array_equal(dense(matrix.read(start, stop)), expected[start:stop])


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize("filters", FILTERS)
def test_any_chunks(budget, filters, tmp_path):
    rng = np.random.default_rng(1)
    for shape in [(90, 17), (3, 30, 11)] * 4:
        values = rng.integers(9, size=shape).astype(rng.choice(["<f4", ">i4", "u1"]))
        chunks = tuple(rng.integers(1, shape, endpoint=True)) if rng.random() < 0.7 else shape
        matrix = stored(tmp_path / "a.h5", values, budget, chunks=chunks, **filters)
        assert_reads_as(matrix, values.reshape(-1, shape[-1]), rng)


def allocated_early():
    plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return plan


# HDF5 picks the chunk index from the library version, the largest shape and the allocation time.
@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("filters", FILTERS[:3])
@pytest.mark.parametrize("shape", [(40, 16), (40, 3), (4, 12, 12)])
def test_every_chunk_index_reads_as_in_h5py(libver, filters, shape, tmp_path):
    values, chunks = np.arange(np.prod(shape)).reshape(shape), [-(-size // 4) for size in shape]
    largest = product(*[(size, 2 * size, None) for size in shape])
    layouts = [{"chunks": tuple(chunks), "maxshape": each} for each in largest]
    layouts += [{"chunks": shape}, {"chunks": tuple(chunks), "dcpl": allocated_early()}]
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        for at, layout in enumerate(layouts):
            file.create_dataset(f"v{at}", data=values, **layout, **filters)
        expected = {name: node[...].reshape(-1, shape[-1]) for name, node in file.items()}
    source = open_source(tmp_path / "a.h5", BUDGETS[-1])
    for name, rows in expected.items():
        assert_array_equal(source.get(name).read().read(0, len(rows)), rows)


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_any_order(budget, layout, tmp_path):
    rng = np.random.default_rng(2)
    values = rng.poisson(rng.gamma(0.5, 1, (70, 1)), (70, 120))
    matrix = stored(tmp_path / "a.h5", values, budget)
    if layout == "sparse":
        matrix = in_memory("a", sparse.csr_array(values))
    assert_reads_as(transposed("a", matrix, budget), values.T, rng)
    shuffled, columns = rng.permutation(70)[:50], rng.permutation(120)[:90]
    for rows in (shuffled, np.sort(shuffled), np.array([5, 5, 60, 5])):
        part = selected("a", matrix, rows, columns, budget)
        assert_reads_as(part, values[rows][:, columns], rng)


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize("chunks", [(200, 5), (7, 20), (600, 20)])
def test_a_pass_inflates_each_chunk_once(budget, chunks, tmp_path, monkeypatch):
    calls = Counter()

    def counted(method):
        return lambda self, index: calls.update([index]) or method(self, index)

    for name in ("_inflate", "_stream"):
        monkeypatch.setattr(
            hdf5_arrays._GzipArray, name, counted(vars(hdf5_arrays._GzipArray)[name])
        )
    matrix = stored(tmp_path / "a.h5", np.ones((600, 20)), budget, chunks=chunks, compression=1)
    assert sum(matrix.read(start, start + 10).sum() for start in range(0, 600, 10)) == 12_000
    assert set(calls.values()) == {1}


@pytest.mark.parametrize("layout", ["one chunk", "by gene", "csc"])
def test_awkward_layouts_stay_inside_the_budget(layout, tmp_path):
    budget = Budget(2**23)
    values = np.random.default_rng(3).integers(3, size=(2000, 2000), dtype=np.int32)
    if layout == "one chunk":
        options = {"chunks": values.shape, "compression": 1, "shuffle": True}
        matrix = stored(tmp_path / "a.h5", values, budget, **options)
    elif layout == "by gene":
        matrix = transposed("a", stored(tmp_path / "a.h5", values.T, budget), budget)
    else:
        matrix = transposed("a", in_memory("a", sparse.csr_array(values.T)), budget)
    tracemalloc.start()
    for start in range(0, 2000, 50):
        assert (dense(matrix.read(start, start + 50)) == values[start : start + 50]).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget.memory < values.nbytes
