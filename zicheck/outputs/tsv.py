"""Tables as TSV that spreadsheets take as text, and that reads back to the exact names."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from zicheck.columns import COLUMNS

_CHUNK_ROWS = 5_000
_NAMES = ("gene", "cell", "by", "group", "sample")  # where an empty field is an empty name
# A spreadsheet runs text that starts like a formula, unless an apostrophe leads it. Text with
# apostrophes before such a start gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'["\t\r\n]')
_SPECIAL_START = re.compile(r"""\0['=+\-@]""")
_JSON_TO_TSV = ((b".0,", b","), (b".0]", b"]"), (b"],[", b"\n"), (b",", b"\t"), (b"null", b"%s"))


def tsv_chunks(table: pd.DataFrame) -> Iterator[str]:
    """The text of `to_csv(sep="\\t", float_format="%.10g")`, with formulas made harmless.

    For the cells.tsv of 400,000 cells `to_csv` takes 2.4 s against 0.7 s here, and the rest of
    such a check takes about 5 s. The writers of pyarrow and polars (0.3 s) would each add over
    160 MB to the install, and write all 17 digits.
    """
    yield "\t".join(table.columns) + "\n"
    for start in range(0, len(table), _CHUNK_ROWS):
        yield _lines(table.iloc[start : start + _CHUNK_ROWS])


def _lines(rows: pd.DataFrame) -> str:
    """orjson formats the ordinary numbers. It leaves a `null` where any other field goes."""
    numbers = np.full(rows.shape, np.nan)
    others = np.empty(rows.shape, dtype=object)
    others.fill("")
    for position, (_, column) in enumerate(rows.items()):
        if column.dtype.kind not in "fiu":
            others[:, position] = _text_fields(column)
            continue
        values = column.to_numpy(np.float64, na_value=np.nan)
        numbers[:, position] = _rounded(values)
        extreme = np.isnan(numbers[:, position]) & ~np.isnan(values)
        spell = "{:.10g}".format if column.dtype.kind == "f" else str
        others[extreme, position] = [spell(value) for value in column.array[extreme].tolist()]
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[2:-1] + b",["
    for json, tsv in _JSON_TO_TSV:
        text = text.replace(json, tsv)
    return text.decode() % tuple(others[np.isnan(numbers)].tolist())


def _rounded(values: np.ndarray) -> np.ndarray:
    """To 10 significant digits; NaN for values so small or large that they need an exponent."""
    sizes = np.where(values == 0, 1, abs(values))
    sizes[(sizes < 1e-4) | (sizes >= 1e9)] = np.nan
    scale = 10.0 ** (9 - np.floor(np.log10(sizes)))
    return np.rint(values * scale) / scale


def _text_fields(column: pd.Series) -> list[str]:
    texts = list(map(str, column.to_numpy(object, na_value="").tolist()))
    joined = "\0" + "\0".join(texts)  # one search of all names is faster than one for each
    if _SPECIAL_START.search(joined) or any(mark in joined for mark in '"\t\r\n'):
        return [_escaped(text) for text in texts]
    return texts


def _escaped(text: str) -> str:
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def read_tsv(path: Path) -> pd.DataFrame:
    """A table that `tsv_chunks` wrote. Columns that are not declared stay text."""
    header = pd.read_csv(path, sep="\t", nrows=0).columns
    types = {name: COLUMNS[name].dtype if name in COLUMNS else "object" for name in header}
    empty = {name: [""] for name in header if name not in _NAMES}
    table = pd.read_csv(path, sep="\t", dtype=types, keep_default_na=False, na_values=empty)
    for name in header:
        if types[name] == "object":
            table[name] = pd.Series(
                [_unescaped(text) for text in table[name].tolist()], dtype=object
            )
    return table


def _unescaped(text: object) -> str | None:
    if not isinstance(text, str):
        return None
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
