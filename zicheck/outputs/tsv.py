"""Tables as TSV that spreadsheets take as text, and that reads back to the exact names."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from zicheck.columns import COLUMNS
from zicheck.maths.text_rows import NO_NUMBER, REAL, TEXT, WHOLE, text_rows

_CHUNK_ROWS = 8_192
_NAMES = ("gene", "cell", "by", "group", "sample")  # where an empty field is an empty name
# A spreadsheet runs text that starts like a formula, unless an apostrophe leads it. Text with
# apostrophes before such a start gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'["\t\r\n]')
_SPECIAL_START = np.isin(np.arange(256), [*b"'=+-@"])  # for each first byte
_BOOLEANS = np.array(["False", "True", ""], object)


def tsv_chunks(table: pd.DataFrame) -> Iterator[bytes]:
    """The UTF-8 of `to_csv(sep="\\t", float_format="%.10g")`, with formulas made harmless.

    `to_csv` would take nearly as long as the rest of a large check. The writers of pyarrow and
    polars would each add over 160 MB to the install, and write all 17 digits.
    """
    yield _encoded("\t".join(table.columns) + "\n")
    columns = [column.array for _, column in table.items()]
    for start in range(0, len(table), _CHUNK_ROWS):
        kinds, fields, texts = zip(
            *(_fields(each[start : start + _CHUNK_ROWS]) for each in columns), strict=True
        )
        yield text_rows([*kinds], np.array(fields), [*texts])


def _fields(column: ExtensionArray) -> tuple[int, np.ndarray, bytes]:
    """As `text_rows` takes them."""
    if column.dtype.kind == "f":
        return REAL, column.to_numpy(np.float64, na_value=np.nan).view(np.int64), b""
    if column.dtype.kind in "iu":
        return WHOLE, column.to_numpy(np.int64, na_value=NO_NUMBER), b""
    if column.dtype.kind == "b":
        texts = _BOOLEANS[column.to_numpy(np.int8, na_value=2)].tolist()
    else:
        texts = list(map(str, column.to_numpy(object, na_value="").tolist()))
    joined = "\0".join(texts) + "\0"  # one search of all names is faster than one for each
    data = np.frombuffer(_encoded(joined), np.uint8)
    ends = np.flatnonzero(data == 0)
    lengths = np.diff(ends, prepend=-1) - 1
    special = _SPECIAL_START[data[ends - lengths]].any() or any(c in joined for c in '"\t\r\n')
    if special or len(ends) > len(texts):
        parts = [_encoded(_escaped(text)) for text in texts]
        return TEXT, np.array([*map(len, parts)]), b"\0".join(parts)
    return TEXT, lengths, data.tobytes()


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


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
