"""One row for each sample: a batch's samples.tsv, MultiQC's table, and what gates compare."""

import html
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from zicheck.outputs.names import printable
from zicheck.outputs.wording import Summary


class SampleColumn(NamedTuple):
    dtype: str
    meaning: str
    read: Callable[[Summary], Any]  # raises KeyError where a summary lacks the value
    needs_verdict: bool = False  # whether only `check` computes it


def _at(*keys: str) -> Callable[[Summary], Any]:
    def read(value: Any) -> Any:
        for key in keys:
            value = (value or {})[key]
        return value

    return read


def _finding_codes(summary: Summary) -> str:
    return ", ".join(dict.fromkeys(finding["code"] for finding in summary["findings"]))


def _median_theta(summary: Summary) -> float:
    theta = summary["decoder"]["median_theta"]
    return math.inf if theta is None else theta  # JSON has no infinity for the Poisson limit


# New columns go last, so that scripts which count fields keep working.
SAMPLE_COLUMNS = {
    "sample": SampleColumn("object", "The sample's name, and its folder.", _at("sample")),
    "file": SampleColumn("object", "The input, as it was given.", _at("input", "file")),
    "status": SampleColumn(
        "object", "`ok` or `failed`.", lambda summary: "failed" if "error" in summary else "ok"
    ),
    "verdict": SampleColumn("object", "The verdict over all genes.", _at("verdict"), True),
    "cells": SampleColumn("Int64", "Cells checked.", _at("input", "cells")),
    "genes": SampleColumn("Int64", "Genes checked.", _at("input", "genes")),
    "genes_assessed": SampleColumn(
        "Int64", "Genes with enough counts for a verdict.", _at("assessment", "assessed"), True
    ),
    "genes_excess": SampleColumn(
        "Int64", "Genes with more zeros than an NB allows.", _at("gene_verdicts", "excess"), True
    ),
    "excess_points": SampleColumn(
        "float64",
        "Observed minus expected zeros, in percentage points.",
        _at("zeros", "excess_points"),
    ),
    "d0": SampleColumn(
        "float64", "The same in standard deviations: a diagnostic, not a test.", _at("zeros", "d0")
    ),
    "findings": SampleColumn("object", "What to repair, in order.", _finding_codes),
    "error": SampleColumn("object", "Why the file could not be checked.", _at("error")),
    "depth": SampleColumn(
        "float64",
        "The mean count per cell, summed over the checked genes.",
        lambda summary: summary["input"]["total_counts"] / summary["input"]["cells"],
    ),
    "zero_fraction": SampleColumn(
        "float64",
        "The share of counts that are zero.",
        lambda summary: summary["zeros"]["observed"] / summary["zeros"]["entries"],
    ),
    "median_theta": SampleColumn(
        "float64", "The median theta of the genes that are not sparse.", _median_theta, True
    ),
    "recommended_likelihood": SampleColumn(
        "object", "`poisson`, `nb` or `zinb`.", _at("likelihood", "recommended"), True
    ),
    "decoder_fit": SampleColumn("object", "`good` or `poor`.", _at("decoder_fit"), True),
    "cells_flagged": SampleColumn(
        "Int64", "Cells with extra zeros of their own.", _at("cell_verdicts", "excess"), True
    ),
}


def failure(sample: str, file: str, error: str) -> Summary:
    """Stands in a batch for the summary of a sample that could not be checked."""
    return {"sample": sample, "input": {"file": file}, "error": error}


def sample_value(summary: Summary, column: str) -> Any:
    """None where the summary has no such value: it failed, or an earlier version wrote it."""
    try:
        return SAMPLE_COLUMNS[column].read(summary)
    except KeyError:
        return None


def samples_table(summaries: Sequence[Summary]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.Series([sample_value(each, name) for each in summaries], dtype=column.dtype)
            for name, column in SAMPLE_COLUMNS.items()
        }
    )


def multiqc_table(summary: Summary) -> dict[str, Any]:
    """MultiQC's custom content. It merges the files that share this id into one table."""
    shown = [name for name in SAMPLE_COLUMNS if name not in ("sample", "file", "status", "error")]
    values = {name: sample_value(summary, name) for name in shown}
    formats = {"Int64": {"format": "{:,.0f}"}, "float64": {"format": "{:,.2f}"}, "object": {}}
    headers = {
        name: {"title": name.replace("_", " ").capitalize(), "description": column.meaning}
        | formats[column.dtype]
        for name, column in SAMPLE_COLUMNS.items()
        if name in shown
    }
    row = {name: value for name, value in values.items() if value not in (None, math.inf)}
    return {
        "id": "zicheck",
        "section_name": "zicheck",
        "description": "Each sample's likelihood, the fit of its model, and its extra zeros.",
        "plot_type": "table",
        "pconfig": {"id": "zicheck_table", "title": "zicheck: zero checks"},
        "headers": headers,
        # MultiQC puts the sample's name into its page as HTML.
        "data": {html.escape(printable(summary["sample"])): row},
    }
