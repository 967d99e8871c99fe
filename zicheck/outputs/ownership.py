"""Which files in a folder zicheck wrote, and so may replace; and which files a run reads."""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from zicheck.catalogue import ANALYSES
from zicheck.columns import TABLES
from zicheck.errors import InputError
from zicheck.outputs.samples import SAMPLE_COLUMNS
from zicheck.outputs.tsv import read_tsv

SUMMARY = "summary.json"
REPORT = "report.html"
MULTIQC = "zicheck_mqc.json"
SAMPLES = "samples.tsv"

# A table is ours if its header is; any other file, if this text stands near its start.
_HEADERS = {f"{name}.tsv": columns for name, columns in TABLES.items()}
_HEADERS[SAMPLES] = tuple(SAMPLE_COLUMNS)
_SIGNATURES = {
    SUMMARY: '{\n  "schema_version": 1,\n  "command": ',
    REPORT: '<meta name="generator" content="zicheck',
    MULTIQC: '"id": "zicheck"',
}
RESULT_NAMES = (*_SIGNATURES, *_HEADERS)

FileId = tuple[int, int]  # device and inode: the same under any name or link


def file_names(command: str, within: bool) -> list[str]:
    """The files that a command may write."""
    analysis = ANALYSES[command]
    tables = [f"{table}.tsv" for table in analysis.tables if within or table != "within"]
    return [SUMMARY, *tables, *([REPORT, MULTIQC] if analysis.judges else [])]


def read_summary(folder: Path) -> dict[str, Any]:
    advice = "Give a folder that `zicheck check FILE --out DIR` wrote."
    path = folder / SUMMARY
    try:
        summary = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(str(path), f"cannot be read ({error.strerror})", advice) from error
    except ValueError as error:
        raise InputError(str(path), f"is damaged ({error})", advice) from error
    ours = isinstance(summary, dict) and "schema_version" in summary
    if not ours or str(summary.get("command")) not in ANALYSES:
        raise InputError(str(path), "is not a summary by zicheck", advice)
    return summary


def first_bytes(path: Path) -> str:
    """The start of a file, as text; empty if there is no such file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return file.read(2048).decode(errors="replace")


def header(path: Path) -> list[str]:
    return first_bytes(path).partition("\n")[0].rstrip("\r").split("\t")


def _is_ours(path: Path) -> bool:
    """A table to which the user has added a column is the user's."""
    if path.name in _SIGNATURES:
        return _SIGNATURES[path.name] in first_bytes(path)
    found, declared = header(path), _HEADERS[path.name]
    return found[:3] == list(declared[:3]) and set(found) <= set(declared)


def is_batch(folder: Path) -> bool:
    starts_as_ours = header(folder / SAMPLES)[:4] == list(SAMPLE_COLUMNS)[:4]
    return starts_as_ours and not _is_ours(folder / SUMMARY)


def batch_rows(folder: Path) -> list[dict[str, Any]]:
    """The rows of a batch's samples.tsv."""
    path, advice = folder / SAMPLES, "Delete it and run the batch again."
    try:
        rows = read_tsv(path).to_dict("records")
    except (ValueError, TypeError) as error:
        raise InputError(str(path), f"is damaged ({error})", advice) from error
    if not rows:
        raise InputError(str(path), "lists no sample", advice)
    for name in (row["sample"] for row in rows):
        if name in ("", "..") or Path(name).name != name:
            raise InputError(str(path), f"is damaged: {name!r} is not a folder's name", advice)
    return rows


def result_files(folder: Path, except_samples: Collection[str] = ()) -> list[Path]:
    """The files of the result or batch in this folder, its summary first."""
    if not is_batch(folder):
        return _files_of_one_run(folder)
    had_page = "depth" in header(folder / SAMPLES)  # a batch of version 0.1 had none
    found = [path for path in (folder / SAMPLES, *[folder / REPORT] * had_page) if _is_ours(path)]
    for name in (row["sample"] for row in batch_rows(folder)):
        if name not in except_samples and not (folder / name).is_symlink():
            found += _files_of_one_run(folder / name)
    return found


def _files_of_one_run(folder: Path) -> list[Path]:
    """Those that its summary implies; if a workflow manager deleted that, all that look ours."""
    try:
        summary = read_summary(folder)
    except InputError:
        return [folder / name for name in RESULT_NAMES if _is_ours(folder / name)]
    own, *others = (folder / name for name in file_names(summary["command"], "within" in summary))
    return [own, *filter(_is_ours, others)]


def input_paths(data: Iterable[Any], options: Mapping[str, Any]) -> list[Path]:
    """Every path that a run may read. Any text is tried as a comma list and as FILE:element."""
    given = list(data)
    for name, value in options.items():
        if name != "sample_name":
            given += value if isinstance(value, list | tuple) else [value]
    paths: list[Path] = []
    for value in given:
        value = getattr(value, "filename", value)  # of a backed AnnData
        if isinstance(value, str | os.PathLike):
            for text in _possible_files(os.fspath(value)):
                path = Path("/dev/stdin" if text == "-" else os.path.expanduser(text))  # noqa: PTH111
                if os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a long name)
                    paths += [path.absolute(), *_files_of_saved_model(path.absolute())]
    return paths


def _possible_files(text: str) -> set[str]:
    parts = {text, *(part.strip() for part in text.split(","))}
    before_colons = {part[:at] for part in parts for at, sign in enumerate(part) if sign == ":"}
    return (parts | before_colons) - {""}


def _files_of_saved_model(folder: Path) -> list[Path]:
    patterns = ("*model.pt", "*adata.h5ad", "*mdata.h5mu")
    return [path for pattern in patterns for path in folder.glob(pattern)]


def file_ids(paths: Iterable[Path]) -> frozenset[FileId]:
    """Of those that exist."""
    found = set()
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            found.add((status.st_dev, status.st_ino))
    return frozenset(found)
