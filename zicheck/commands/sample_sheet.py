"""A sample sheet: a table with a `file` column, and any of `sample` and the options' names."""

import csv
import io
import os
import re
import sys
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from zicheck.errors import InputError, listing
from zicheck.options import OPTION_TYPES, TRUTH_WORDS

_COLUMNS = ("file", "sample", *(name for name in OPTION_TYPES if name != "progress"))
_MISSING = ("NA", "N/A", "#N/A", "NaN", "nan", "<NA>", "NULL", "null")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1,000 and 1.000 can each mean 1 or 1000


class Row(NamedTuple):
    place: str  # for messages: the sheet and its line
    data: Any
    name: str | None = None
    options: tuple[tuple[str, Any], ...] = ()


def read_sheet(sheet: str | os.PathLike[str] | pd.DataFrame) -> list[Row]:
    if isinstance(sheet, pd.DataFrame):
        place, folder, headings = "samples", Path(), [str(name) for name in sheet.columns]
        if _column_name(str(sheet.index.name)) in ("file", "sample"):
            return read_sheet(sheet.reset_index())
        cells = sheet.astype(object).where(sheet.notna(), "").to_numpy().tolist()
        records = {f"row {number}": row for number, row in enumerate(cells, 1)}
    else:
        place, folder = os.fspath(sheet), Path(sheet).expanduser().parent
        headings, records = _read_text(place)
    columns = _columns(place, headings)
    rows = [_row(f"{place}, {at}", columns, fields, folder) for at, fields in records.items()]
    if not rows:
        raise InputError(place, "lists no sample", "Give a row for each file.")
    return rows


def _read_text(place: str) -> tuple[list[str], dict[str, list[str]]]:
    """The header is the first line with a field `file`, so that a title may stand above it."""
    try:
        content = sys.stdin.buffer.read() if place == "-" else Path(place).expanduser().read_bytes()
        text = content.decode("utf-8-sig")
    except OSError as error:
        advice = "Give --samples a CSV or TSV file."
        raise InputError(place, f"cannot be read ({error.strerror})", advice) from error
    except UnicodeError as error:
        problem = "is not UTF-8 text: it may be a workbook, or saved as UTF-16 or Latin-1"
        raise InputError(place, problem, "Save the sheet as CSV UTF-8.") from error
    lines = io.StringIO(text, newline=None).readlines()
    for separator in "\t,;| ":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            rows = {f"line {reader.line_num}": row for row in reader if "".join(row).strip()}
        except csv.Error:  # its quotes make sense only with another separator
            continue
        for skipped, row in enumerate(rows.values(), 1):
            if "file" in map(_column_name, row):
                body = list(rows.items())[skipped:]
                return row, {at: fields for at, fields in body if not fields[0].startswith("#")}
    raise _no_file_column(place)


def _no_file_column(place: str) -> InputError:
    advice = "Head the column of paths `file`, and separate columns by commas or tabs."
    return InputError(place, "has no column `file`", advice)


def _column_name(heading: str) -> str:
    name = re.sub(r"[-\s.]+", "_", heading.strip().lstrip("-").lower())
    return "sample" if name == "sample_name" else name


def _columns(place: str, headings: list[str]) -> list[str | None]:
    """None for a column to pass over: a note, or the row numbers that R and pandas put first."""
    names = [_column_name(heading) for heading in headings]
    if "file" not in names:
        raise _no_file_column(place)
    columns: list[str | None] = []
    for heading, name in zip(headings, names, strict=True):
        if name.startswith("#") or (not columns and name in ("", "unnamed:_0")):
            columns.append(None)
            continue
        if name and name not in _COLUMNS:
            close = [f"Rename it {match}, or" for match in get_close_matches(name, _COLUMNS, 1)]
            advice = f"{''.join(close) or 'Delete it, or'} keep it as a note by heading it #{name}."
            problem = f"the column {heading!r} is not `file`, `sample` or an option of one check"
            raise InputError(place, problem, advice)
        if name and name in columns:
            advice = "Keep one; several names can share a field, with commas between them."
            raise InputError(place, f"has two columns {name!r}", advice)
        columns.append(name)
    return columns


def _row(place: str, columns: list[str | None], fields: list[Any], folder: Path) -> Row:
    fields = [field.strip() if isinstance(field, str) else field for field in fields]
    padded = [*columns, *[""] * (len(fields) - len(columns))]
    filled = [
        (column, field)
        for column, field in zip(padded, fields, strict=False)
        if column is not None and not (isinstance(field, str) and field == "")
    ]
    if stray := [str(field) for column, field in filled if column == ""]:
        advice = 'Give each column a heading, and put quotes around a list: "donor,batch".'
        raise InputError(place, f"{listing(stray)} stands under no heading", advice)
    values = {
        column: field
        for column, field in filled
        if column == "sample" or not (isinstance(field, str) and field in _MISSING)
    }
    if "file" not in values:
        raise InputError(place, "names no file", "Fill in its `file`, or delete the row.")
    data, name = _located(place, values.pop("file"), folder), values.pop("sample", None)
    options = tuple(
        (option, _option_value(place, option, value, folder)) for option, value in values.items()
    )
    return Row(place, data, None if name is None else str(name), options)


def _option_value(place: str, option: str, value: Any, folder: Path) -> Any:
    kind, text = OPTION_TYPES[option], str(value)
    if kind is bool:
        if text.lower() not in TRUTH_WORDS:
            raise InputError(place, f"{option} is {text!r}", "Give true or false.")
        return TRUTH_WORDS[text.lower()]
    if kind in (int, float):
        number = np.asarray(pd.to_numeric(text.replace(",", "."), errors="coerce")).item()
        if pd.isna(number) or _THOUSANDS.fullmatch(text):
            problem = f"{option} is {text!r}, which is not a plain number"
            raise InputError(place, problem, "Write it as 0.05, or as 1000 with no separator.")
        # A spreadsheet or pandas may write 500 as 500.0.
        return int(number) if float(number).is_integer() else number
    if not isinstance(value, str) or value.lower() == "builtin":
        return value
    if option == "model":
        return _located(place, value, folder)
    return ",".join(_with_file_located(place, part, folder) for part in value.split(","))


def _with_file_located(place: str, element: str, folder: Path) -> str:
    """For FILE or FILE:path. A word with no ending, such as `batch`, is a name in the data."""
    file, colon, path = element.partition(":")
    found = _located(place, file.strip(), folder) if Path(file).suffix else file.strip()
    return element if found == file.strip() else found + colon + path


def _located(place: str, file: Any, folder: Path) -> Any:
    """A relative path is looked for beside the sheet and in the working folder."""
    if not isinstance(file, str) or Path(file).is_absolute() or folder == Path():
        return file
    beside = folder / file
    if not os.path.exists(beside):  # noqa: PTH110 (Path.exists raises for a long name)
        return file
    if Path(file).exists() and not beside.samefile(file):
        problem = f"{file} is both beside the sheet and in the working folder"
        raise InputError(place, problem, "Give its whole path, or run from the sheet's folder.")
    return str(beside)
