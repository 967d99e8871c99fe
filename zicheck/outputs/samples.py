"""One row for each sample: the table over a batch, and the same for MultiQC."""

import html
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from zicheck.columns import Column
from zicheck.outputs.folder import OWN_NAMES
from zicheck.outputs.names import printable
from zicheck.result import sample_name

SAMPLE_COLUMNS = {
    "sample": Column("object", "The sample's name, and its folder."),
    "file": Column("object", "The input, as it was given."),
    "status": Column("object", "`ok` or `failed`."),
    "verdict": Column("object", "The whole verdict."),
    "cells": Column("Int64", "Cells checked."),
    "genes": Column("Int64", "Genes checked."),
    "genes_assessed": Column("Int64", "Genes with enough counts for a verdict."),
    "genes_excess": Column("Int64", "Genes with more zeros than an NB allows."),
    "excess_points": Column("float64", "Observed minus expected zeros, in percentage points."),
    "d0": Column("float64", "The same in standard deviations: a diagnostic, not a test."),
    "findings": Column("object", "What to repair in the decoder, in order."),
    "error": Column("object", "Why the file could not be checked."),
}


def sample_names(files: Sequence[str]) -> list[str]:
    """Each file's stem, led by as many of its folders as tell it from the others."""
    paths = [Path(os.path.normpath(Path(file).absolute())) for file in files]
    parts = [
        ["stdin"] if file == "-" else [*path.parts[1:-1], sample_name(path)]
        for file, path in zip(files, paths, strict=True)
    ]
    names: list[str] = []
    taken = set(OWN_NAMES)
    for own in parts:
        others = [other for other in parts if other != own]
        depth = 1
        while depth < len(own) and any(other[-depth:] == own[-depth:] for other in others):
            depth += 1
        name = "_".join(own[-depth:])
        # Some file systems ignore letter case.
        numbered = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        names.append(next(free for free in numbered if free.casefold() not in taken))
        taken.add(names[-1].casefold())
    return names


def _measures(summary: dict[str, Any]) -> dict[str, Any]:
    return {
        "verdict": summary["verdict"],
        "cells": summary["input"]["cells"],
        "genes": summary["input"]["genes"],
        "genes_assessed": summary["assessment"]["assessed"],
        "genes_excess": summary["gene_verdicts"]["excess"],
        "excess_points": summary["zeros"]["excess_points"],
        "d0": summary["zeros"]["d0"],
        "findings": ", ".join(dict.fromkeys(finding["code"] for finding in summary["findings"])),
    }


def samples_table(summaries: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """A file that failed stands among the summaries as {sample, input: {file}, error}."""
    rows = [
        {"sample": summary["sample"], "file": summary["input"]["file"]}
        | (
            {"status": "failed", "error": summary["error"]}
            if "error" in summary
            else {"status": "ok", **_measures(summary)}
        )
        for summary in summaries
    ]
    types = {name: column.dtype for name, column in SAMPLE_COLUMNS.items()}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def multiqc_table(summary: dict[str, Any]) -> dict[str, Any]:
    """Custom content; MultiQC merges the files that share its id into one table."""
    measures = {name: value for name, value in _measures(summary).items() if value is not None}
    formats = {"Int64": {"format": "{:,.0f}"}, "float64": {"format": "{:,.2f}"}, "object": {}}
    headers = {
        name: {"title": name.replace("_", " ").capitalize(), "description": column.meaning}
        | formats[column.dtype]
        for name, column in SAMPLE_COLUMNS.items()
        if name not in ("sample", "file", "status", "error")
    }
    return {
        "id": "zicheck",
        "section_name": "zicheck",
        "description": "Whether the negative binomial explains each sample's zeros.",
        "plot_type": "table",
        "pconfig": {"id": "zicheck_table", "title": "zicheck: zero checks"},
        "headers": headers,
        # MultiQC puts the sample's name into its page as HTML.
        "data": {html.escape(printable(summary["sample"])): measures},
    }
