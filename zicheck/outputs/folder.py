"""A folder of results: which files in it are ours, and replacing them all or not at all."""

import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from zicheck.columns import TABLES
from zicheck.errors import InputError
from zicheck.outputs.tsv import read_tsv

SUMMARY = "summary.json"
REPORT = "report.html"
MULTIQC = "zicheck_mqc.json"
SAMPLES = "samples.tsv"

_COMMAND_TABLES = {
    "check": tuple(TABLES),
    "zeros": ("genes", "cells"),
    "d0": ("genes",),
    "residuals": ("genes", "groups", "gene_groups"),
    "simulate": ("genes", "groups"),
    "compare": ("families", "frequencies"),
}
# Text near the start of each file that tells ours from another of the same name.
_MARKS = {
    SUMMARY: '{\n  "schema_version": 1,\n  "command": ',
    **{f"{name}.tsv": "\t".join(columns[:3]) + "\t" for name, columns in TABLES.items()},
    REPORT: '<meta name="generator" content="zicheck',
    MULTIQC: '"id": "zicheck"',
    SAMPLES: "sample\tfile\tstatus\tverdict\t",
}
OWN_NAMES = tuple(_MARKS)


def file_names(command: str) -> list[str]:
    """The files that a command may write."""
    pages = [REPORT, MULTIQC] if command == "check" else []
    return [*(f"{table}.tsv" for table in _COMMAND_TABLES[command]), *pages, SUMMARY]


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
    if not ours or str(summary.get("command")) not in _COMMAND_TABLES:
        raise InputError(str(path), "is not a summary by zicheck", advice)
    return summary


def _has_mark(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARKS[path.name].encode() in file.read(400)


def own_files(folder: Path) -> list[Path]:
    """The files that zicheck wrote here, the summary first; a workflow may have deleted that."""
    listed = []
    with suppress(InputError):
        listed = file_names(read_summary(folder)["command"])
    paths = [folder / name for name in OWN_NAMES]
    return [path for path in paths if (path.name in listed and path.is_file()) or _has_mark(path)]


def sample_statuses(folder: Path) -> dict[str, str]:
    """The samples of the batch in this folder, if it holds one."""
    if not _has_mark(folder / SAMPLES):
        return {}
    try:
        samples = read_tsv(folder / SAMPLES)
    except ValueError as error:
        advice = "Delete it and run the batch again."
        raise InputError(str(folder / SAMPLES), f"is damaged ({error})", advice) from error
    pairs = zip(samples["sample"], samples["status"], strict=True)
    return {name: status for name, status in pairs if Path(name).name == name not in ("", "..")}


def files_to_replace(
    folder: Path,
    names: Collection[str],
    force: bool,
    inputs: Iterable[Path] = (),
    keep_samples: Collection[str] = (),
) -> list[Path]:
    """The earlier results that writing `names` replaces. Raises where it must not be done."""
    try:
        existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            problem = "is not writable" if existing.is_dir() else "is not a folder"
            raise InputError(str(existing), problem, "Give another folder with --out.")
        earlier = own_files(folder)
        for sample in sample_statuses(folder).keys() - set(keep_samples):
            earlier += own_files(folder / sample)
    except OSError as error:
        raise _unwritable(folder, error) from error
    taken = [folder / name for name in names if os.path.lexists(folder / name)]
    sources = {os.path.realpath(path) for path in inputs}
    for path in (*taken, *earlier):
        if os.path.realpath(path) in sources:
            problem = "is an input of this run, and the results would replace it"
            raise InputError(str(path), problem, "Give another folder with --out.")
        if path not in earlier:
            problem = "is in the way, and zicheck did not write it"
            raise InputError(str(path), problem, "Move it, or give another folder with --out.")
    if earlier and not force:
        advice = "Add --force to replace them, or give another folder with --out."
        raise InputError(str(folder), "already holds results", advice)
    return earlier


def publish(
    folder: Path,
    contents: Mapping[str, Iterable[str]],
    force: bool,
    inputs: Collection[Path] = (),
    keep_samples: Collection[str] = (),
) -> None:
    """Write each file's chunks aside, then swap them in, in order. Any failure undoes it all."""
    files_to_replace(folder, contents, force, inputs, keep_samples)
    removable = [path for path in (folder, *folder.parents) if not path.exists()]
    staging = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".zicheck-", dir=folder))
        for name, chunks in contents.items():
            with (staging / f"{name}.part").open("wb") as file:
                file.writelines(chunk.encode(errors="backslashreplace") for chunk in chunks)
        # Asked again, as another run may have finished here meanwhile.
        earlier = files_to_replace(folder, contents, force, inputs, keep_samples)
        moves = [(path, staging / f"{number}.old") for number, path in enumerate(earlier)]
        _move_all(moves + [(staging / f"{name}.part", folder / name) for name in contents])
        removable = list({path.parent for path in earlier} - {folder})
    except OSError as error:
        raise _unwritable(folder, error) from error
    finally:
        if staging:
            shutil.rmtree(staging, ignore_errors=True)
        for path in removable:
            with suppress(OSError):  # not empty
                path.rmdir()


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        raise


def _unwritable(folder: Path, error: OSError) -> InputError:
    problem = f"the results cannot be written ({error.strerror or error})"
    return InputError(str(folder), problem, "Make room, or give another folder with --out.")
