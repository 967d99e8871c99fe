"""A damaged file is refused with an InputError, and is left as it was."""

from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.inputs.examples import annotated, counts_of, opened, refusal
from tests.readers.writers import WRITERS
from zicheck.errors import InputError
from zicheck.inputs import inspect_file
from zicheck.options import Options


def read_or_refuse(path):
    with suppress(InputError):
        inspect_file(path, Options())
    with suppress(InputError):
        return counts_of(opened(path), 100)


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("zarr", "csv")])
def test_files_cut_short(name, tmp_path):
    path = Path(WRITERS[name](tmp_path))
    file = path / "matrix.mtx" if path.is_dir() else path
    whole = file.read_bytes()
    for size in [0, *np.random.default_rng(0).integers(len(whole) - 30, size=6)]:
        file.write_bytes(whole[:size])
        assert str(path) in refusal(path)
        assert file.read_bytes() == whole[:size]


@pytest.mark.parametrize("name", ["mtx", "npz", "csv", "tsv by gene", "mtx with prefix"])
def test_scrambled_bytes_never_escape_as_another_error(name, tmp_path):
    path = Path(WRITERS[name](tmp_path))
    file = path / "matrix.mtx" if path.is_dir() else path
    whole, rng = np.fromfile(file, np.uint8), np.random.default_rng(1)
    refused = 0
    for _ in range(25):
        changed = whole.copy()
        changed[rng.integers(len(whole), size=2)] = rng.choice(list(b'\0\n-.,"9x\xff'), 2)
        changed.tofile(file)
        refused += read_or_refuse(path) is None
    assert refused > 5


def _changed(at, value):
    def change(values):
        values = values.astype(np.result_type(values, np.array(value)))
        values[at] = value
        return values

    return change


DAMAGE = [
    *(("X/indices", _changed(17, value)) for value in (-1, 23, 2**32, 0.5)),
    *(("X/indptr", _changed(at, value)) for at, value in [(3, 0), (0, 1), (-1, 2**40), (2, -5)]),
    *(("X/data", _changed(9, value)) for value in (-1, np.nan, np.inf, 2**31, 0.5, 1j)),
    *((path, lambda values: values[:-1]) for path in ("X/data", "X/indices", "X/indptr")),
    *((path, lambda values: values.astype("S8")) for path in ("X/data", "X/indptr", "layers/mu")),
    *((path, lambda values: values[:-1]) for path in ("layers/mu", "var/theta", "obs/_index")),
    *((path, lambda values: values.ravel()[0]) for path in ("X/data", "X/indptr", "var/_index")),
    *((path, None) for path in ("X/indices", "X/data", "obs/_index")),
]


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(("element", "change"), DAMAGE)
def test_broken_elements(layout, element, change, tmp_path):
    data = annotated()
    data.X = data.X.asformat(layout)
    data.write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        values = file.pop(element)[...]
        if change:
            file[element] = change(values)
    assert str(path) in refusal(path)
    assert inspect_or_none(path) is None


def inspect_or_none(path):
    with suppress(InputError):
        return inspect_file(path, Options())["command"]


def test_an_attribute_of_a_corrupt_type(tmp_path):
    annotated().write_h5ad(path := tmp_path / "a.h5ad")
    whole, text = path.read_bytes(), b"column-order\0\0\0\0\x19"
    assert text + b"\x01" in whole
    path.write_bytes(whole.replace(text + b"\x01", text + b"\x75"))
    assert "damaged" in refusal(path)


def test_a_corrupt_chunk(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        counts = file.create_dataset("counts", data=np.ones((9, 4)), compression="gzip")
        counts.id.write_direct_chunk((0, 0), b"not gzip")
    assert "damaged" in refusal(path)


@pytest.mark.parametrize("shape", [(10**12, 5), (5, 10**12), (10**7, 10**5), (10**8, 2)])
def test_claimed_sizes_are_refused_before_any_allocation(shape, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("counts", shape, "f4", chunks=(2, 2))
    banner = "%%MatrixMarket matrix coordinate integer general"
    (tmp_path / "a.mtx").write_text(f"{banner}\n{shape[0]} {shape[1]} {10**12}\n1 1 1\n")
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"shape": shape, "fortran_order": False, "descr": "<f4"}
        np.lib.format.write_array_header_1_0(file, header)
    for path in tmp_path.iterdir():
        assert any(word in refusal(path) for word in ("claims", "--max-memory"))


def test_an_unreadable_entry_of_uns_does_no_harm(tmp_path):
    annotated().write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "r+") as file:
        file["uns"].create_group("broken").attrs["encoding-type"] = "csr_matrix"
        file["uns/elsewhere"] = h5py.ExternalLink("missing.h5", "/")
        file["uns/pi"] = 0.25
    assert opened(path).decoder.info.family == "zinb"
