"""A result as the files of docs/outputs.md, and back."""

import json
from collections.abc import Collection, Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from zicheck.columns import MAIN_TABLE
from zicheck.errors import InputError
from zicheck.outputs.folder import MULTIQC, REPORT, SUMMARY, own_files, publish, read_summary
from zicheck.outputs.samples import multiqc_table
from zicheck.outputs.tsv import read_tsv, tsv_chunks
from zicheck.result import SCHEMA_VERSION, Result

_FILE_OPTIONS = (
    *("counts", "mean", "theta", "alpha", "log_theta", "pi", "pi_logit"),
    *("held_out", "offset", "genes"),
)


def json_text(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def schema_text() -> str:
    """The JSON Schema of summary.json."""
    return (resources.files("zicheck.outputs") / "summary.schema.json").read_text("utf-8")


def input_paths(files: Iterable[str], options: dict[str, Any]) -> list[Path]:
    """Every path that a run may have read, with the file of each `OTHER_FILE:path`."""
    texts: list[Any] = list(files)
    for name in _FILE_OPTIONS:
        value = options.get(name)
        texts += value if isinstance(value, list | tuple) else [value]
    named = [str(text) for text in texts if isinstance(text, str | Path)]
    return [Path(part) for text in named for part in {text, text.rpartition(":")[0]} if part]


def report_chunks(result: Result) -> Iterator[str]:
    from zicheck.outputs.report import report_html  # matplotlib takes half a second to import

    yield report_html(result)


def save(result: Result, folder: Path, force: bool, inputs: Collection[Path] = ()) -> None:
    summary = result.summary
    contents: dict[str, Iterable[str]] = {
        f"{name}.tsv": tsv_chunks(table) for name, table in result.tables.items()
    }
    if summary["command"] == "check":
        contents[REPORT] = report_chunks(result)
        contents[MULTIQC] = [json_text(multiqc_table(summary))]
    contents[SUMMARY] = [json_text(summary)]
    own_inputs = input_paths([summary["input"]["file"]], summary["options"])
    publish(folder, contents, force, [*inputs, *own_inputs])


def load_summary(folder: Path) -> dict[str, Any]:
    summary = read_summary(folder)
    place, advice = str(folder / SUMMARY), "Run the check again with this version of zicheck."
    if (version := summary.get("schema_version")) != SCHEMA_VERSION:
        raise InputError(place, f"has schema version {version}, not {SCHEMA_VERSION}", advice)
    if missing := [key for key in json.loads(schema_text())["required"] if key not in summary]:
        raise InputError(place, f"lacks {', '.join(missing)}", advice)
    return summary


def load(folder: Path, only: Collection[str] | None = None) -> Result:
    """The result in a folder, with all its tables or `only` some."""
    summary, tables = load_summary(folder), {}
    main = folder / f"{MAIN_TABLE[summary['command']]}.tsv"
    for path in dict.fromkeys([main, *own_files(folder)]):
        if path.suffix == ".tsv" and (only is None or path.stem in only):
            try:
                tables[path.stem] = read_tsv(path)
            except (OSError, ValueError, TypeError) as error:
                advice = "Run the check again, with --force."
                raise InputError(str(path), f"cannot be read ({error})", advice) from error
    return Result(summary, tables)
