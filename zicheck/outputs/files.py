"""A result's JSON, and reading a result back from the files of docs/outputs.md."""

import json
from collections.abc import Collection
from importlib import resources
from pathlib import Path
from typing import Any

from zicheck.catalogue import ANALYSES
from zicheck.columns import TABLES
from zicheck.errors import InputError
from zicheck.outputs.ownership import (
    SUMMARY,
    batch_rows,
    file_names,
    header,
    is_batch,
    read_summary,
)
from zicheck.outputs.samples import failure
from zicheck.outputs.tsv import read_tsv
from zicheck.result import SCHEMA_VERSION, ResultData

_RUN_AGAIN = "Run the check again, into another folder."


def json_text(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def schema_text() -> str:
    """The JSON Schema of summary.json."""
    return (resources.files("zicheck.outputs") / "summary.schema.json").read_text("utf-8")


def load_summary(folder: Path) -> dict[str, Any]:
    if is_batch(folder):
        advice = f"Give one sample's folder, such as {folder / batch_rows(folder)[0]['sample']}."
        raise InputError(str(folder), "holds a batch of samples", advice)
    summary, place = read_summary(folder), str(folder / SUMMARY)
    if (version := summary.get("schema_version")) != SCHEMA_VERSION:
        raise InputError(place, f"has schema version {version}, not {SCHEMA_VERSION}", _RUN_AGAIN)
    if missing := [key for key in json.loads(schema_text())["required"] if key not in summary]:
        raise InputError(place, f"lacks {', '.join(missing)}", _RUN_AGAIN)
    return summary


def load_summaries(folder: Path) -> dict[str, dict[str, Any]]:
    """That of one result, or those of a batch by folder name, with a `failure` for a failed one."""
    if not is_batch(folder):
        return {"": load_summary(folder)}
    return {
        row["sample"]: load_summary(folder / row["sample"])
        if row["status"] == "ok"
        else failure(row["sample"], row["file"], row.get("error") or "")
        for row in batch_rows(folder)
    }


def load(folder: Path, only: Collection[str] | None = None) -> ResultData:
    """The result in a folder, with all its tables or `only` some."""
    summary, tables = load_summary(folder), {}
    expected = file_names(summary["command"], "within" in summary)
    main = ANALYSES[summary["command"]].tables[0]
    for name in TABLES if only is None else only:
        path = folder / f"{name}.tsv"
        try:
            if name == main or (path.name in expected and header(path)[:3] == [*TABLES[name][:3]]):
                tables[name] = read_tsv(path)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(str(path), f"cannot be read ({error})", _RUN_AGAIN) from error
    return ResultData(summary, tables)
