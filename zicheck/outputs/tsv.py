"""Tables as TSV that spreadsheets take as text, and that reads back to the exact names."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from zicheck.columns import COLUMNS

_CHUNK_ROWS = 20_000
_NAMES = ("gene", "cell", "by", "group", "sample")  # where an empty field is an empty name
# Apostrophes before a formula's sign get one more, so that taking one off is never ambiguous.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'["\t\r\n]')
_ANY_SPECIAL = re.compile(r"""\0['=+\-@]""")


def _field(text: str) -> str:
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _decimals(values: np.ndarray) -> list[str]:
    """What %.10g gives, but several times as fast wherever it writes no exponent."""
    sizes = np.where((values == 0) | np.isnan(values), 1, abs(values))
    odd = np.flatnonzero(~((sizes >= 1e-4) & (sizes < 1e9)))
    sizes[odd] = 1
    scale = 10.0 ** (9 - np.floor(np.log10(sizes)))
    rounded = np.rint(values.clip(-1e9, 1e9) * scale) / scale
    text = orjson.dumps(rounded, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    texts = (text[1:-1] + ",").replace(".0,", ",").replace("null", "").split(",")[:-1]
    for position, value in zip(odd.tolist(), values[odd].tolist(), strict=True):
        texts[position] = f"{value:.10g}"
    return texts


def _values(column: pd.Series) -> list:
    if column.dtype.kind == "f":
        return _decimals(column.to_numpy(np.float64, na_value=np.nan))
    values = column.to_numpy(object, na_value="").tolist()
    if column.dtype.kind == "O":
        # One search over the whole chunk spares the usual names a search each.
        joined = "\0" + "\0".join(map(str, values))
        if _ANY_SPECIAL.search(joined) or any(mark in joined for mark in '"\t\r\n'):
            values = [_field(str(value)) for value in values]
    return values


def tsv_chunks(table: pd.DataFrame) -> Iterator[str]:
    """One %-format a chunk, which is several times as fast as `DataFrame.to_csv`."""
    yield "\t".join(table.columns) + "\n"
    width = table.shape[1]
    for start in range(0, len(table), _CHUNK_ROWS):
        rows = table.iloc[start : start + _CHUNK_ROWS]
        flat = [None] * rows.size
        for position, (_, column) in enumerate(rows.items()):
            flat[position::width] = _values(column)
        yield (("\t".join(["%s"] * width) + "\n") * len(rows)) % tuple(flat)


def read_tsv(path: Path) -> pd.DataFrame:
    """A table that `tsv_chunks` wrote. Columns that are not declared stay text."""
    header = pd.read_csv(path, sep="\t", nrows=0).columns
    types = {name: COLUMNS[name].dtype if name in COLUMNS else "object" for name in header}
    empty = {name: [""] for name in header if name not in _NAMES}
    table = pd.read_csv(path, sep="\t", dtype=types, keep_default_na=False, na_values=empty)
    for name in header:
        if types[name] == "object":
            table[name] = pd.Series([_exact(text) for text in table[name].tolist()], dtype=object)
    return table


def _exact(text: object) -> str | None:
    if not isinstance(text, str):
        return None
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
