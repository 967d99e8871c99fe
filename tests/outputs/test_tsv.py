import csv
import io

import numpy as np
import pandas as pd
import pytest

from tests.outputs.names import AWKWARD
from zicheck.outputs import tsv
from zicheck.result import make_table


def written(table):
    return b"".join(tsv.tsv_chunks(table)).decode()


def read_back(table, folder):
    (folder / "table.tsv").write_bytes(written(table).encode())
    return tsv.read_tsv(folder / "table.tsv")


def test_numbers_are_written_as_pandas_writes_them(monkeypatch):
    monkeypatch.setattr(tsv, "_CHUNK_ROWS", 7)
    rng = np.random.default_rng(0)
    d0 = rng.normal(size=50) * 10.0 ** rng.integers(-30, 30, 50)
    d0[[3, 20, 21]] = np.nan, -np.inf, np.nan
    columns = {
        "cell": [f"cell{n}" for n in range(50)],
        "library": [None, 2**53 + 1, 10**18 - 1, 2**63 - 1, *range(-1, 45)],
        "d0": d0,
        "held_out": [True, False] * 24 + [None, True],
    }
    table = make_table("cells", {key: pd.Series(v, dtype=object) for key, v in columns.items()})
    expected = table.to_csv(sep="\t", index=False, float_format="%.10g", lineterminator="\n")
    assert written(table) == expected


def test_formulas_get_an_apostrophe_and_negative_numbers_do_not():
    table = make_table("genes", {"gene": ["=a", "+a", "-a", "@a", "a=", "'a"], "d0": [-1.5] * 6})
    rows = list(csv.reader(io.StringIO(written(table)), delimiter="\t"))[1:]
    assert rows == [[name, "-1.5"] for name in ("'=a", "'+a", "'-a", "'@a", "a=", "'a")]


@pytest.mark.parametrize("seed", range(5))
def test_any_name_reads_back_exactly(seed, tmp_path):
    rng = np.random.default_rng(seed)
    alphabet = list("'=+-@\t\r\n\" ,#%\\aé1")
    names = [*AWKWARD, "", "nan", "None", " x "]
    names += ["".join(rng.choice(alphabet, rng.integers(1, 5))) for _ in range(300)]
    cause = [None if number % 2 else "group:a\tb" for number in range(len(names))]
    table = make_table("genes", {"gene": names, "d0": np.ones(len(names)), "cause": cause})
    again = read_back(table, tmp_path)
    assert again["gene"].tolist() == names
    assert again["cause"].isna().tolist() == [text is None for text in cause]


def test_names_that_are_all_numbers_stay_text(tmp_path):
    table = make_table("genes", {"gene": ["007", "1e5", "1.0"], "d0": [1.0, np.nan, 2.0]})
    pd.testing.assert_frame_equal(read_back(table, tmp_path), table)


def test_numbers_are_written_as_printf_would():
    rng = np.random.default_rng(0)
    edges = [0, 1, 10, 1e-4, 0.1, 12.5, 999999999.99, 1e9, 9.99999999996, np.inf, 5e-324, 1e308]
    powers = np.r_[rng.integers(-7, 13, 20_000), -320:308]
    near = np.outer(10.0 ** np.arange(-300, 300), [1, 1 - 1e-15, 1 - 4e-11, 1 - 6e-11]).ravel()
    values = np.r_[edges, -0.0, near, rng.normal(size=len(powers)) * 10.0**powers]
    lines = written(pd.DataFrame({"d0": np.r_[values, np.nan]})).split("\n")
    assert lines == ["d0", *(f"{value:.10g}" for value in values), "", ""]
