"""Sections and tables for what is not one run's result: `inspect` and batches."""

from typing import Any

import pandas as pd

from zicheck.errors import listing
from zicheck.outputs import wording
from zicheck.outputs.sections import Section
from zicheck.outputs.wording import number, signed


def _shape(matrix: dict[str, Any]) -> str:
    return " × ".join(map(number, matrix["shape"]))


def inspection_table(found: dict[str, Any]) -> pd.DataFrame:
    rows = [
        *({**row, "kind": "matrix", "shape": _shape(row)} for row in found["matrices"]),
        *({**row, "kind": "parameter"} for row in found["parameters"]),
        *(
            {**row, "element": row["name"], "kind": "annotation", "dtype": row["kind"]}
            for row in found["annotations"]
        ),
    ]
    columns = ["element", "kind", "role", "shape", "dtype", "layout", "groups"]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def inspection_sections(found: dict[str, Any]) -> list[Section]:
    matrices = [
        [row["element"], row["role"] or "", _shape(row), row["dtype"], row["layout"]]
        for row in found["matrices"]
    ]
    matrices += [[row["element"], row["role"] or ""] for row in found["parameters"]]
    header = ["<element", "<likely role", "<shape", "<type", "<layout"]
    sections = [Section(f"{found['file']}: {found['format']}", header=header, rows=matrices)]
    if rows := [[row["name"], row["kind"], number(row["groups"])] for row in found["annotations"]]:
        sections.append(Section("Cell annotations", header=["<name", "<kind", "groups"], rows=rows))
    if found["problems"]:
        lines = [line for problem in found["problems"] for line in problem.split("\n")]
        sections.append(Section("Problems", lines))
    if found["command"]:
        sections.append(Section("To check it", command=found["command"]))
    return sections


SAMPLE_HEADER = (
    *("<Sample", "<Likelihood", "<Fit", "<Extra zeros", "Genes flagged", "Genes judged"),
    *("Cells flagged", "Cells", "Depth", "Zeros (%)", "Surplus (points)", "Theta"),
)
_TERMINAL_FIELDS = 7  # of those


def sample_fields(row: dict[Any, Any]) -> list[str]:
    """A checked sample's row of samples.tsv, under all of `SAMPLE_HEADER` but the first."""
    counts = ("genes_excess", "genes_assessed", "cells_flagged", "cells", "depth")
    return [
        wording.FAMILY_NAMES.get(row["recommended_likelihood"], "-"),
        row["decoder_fit"] or "-",
        wording.VERDICT_WORDS[row["verdict"]],
        *(number(row[key]) for key in counts),
        number(100 * row["zero_fraction"], ".1f"),
        signed(row["excess_points"]),
        number(row["median_theta"], ",.1f"),
    ]


def batch_headline(samples: pd.DataFrame) -> str:
    news = {
        "failed": samples["status"] != "ok",
        "with a poor fit": samples["decoder_fit"] == "poor",
        "with extra zeros": samples["verdict"].isin(["isolated_excess", "widespread_excess"])
        | (samples["recommended_likelihood"] == "zinb")
        | (samples["cells_flagged"] > 0).fillna(False),
        "with too few counts to tell": samples["verdict"] == "cannot_tell",
    }
    listed = ", ".join(f"{found.sum():,} {words}" for words, found in news.items() if found.any())
    return f"{wording.counted(len(samples), 'sample')}: {listed or 'no extra zeros found'}"


def batch_sections(samples: pd.DataFrame) -> list[Section]:
    rows = []
    findings: dict[str, list[str]] = {}
    for row in samples.to_dict("records"):
        if row["status"] != "ok":
            rows.append([row["sample"], "failed"])
            continue
        row_fields = [row["sample"], *sample_fields(row)][:_TERMINAL_FIELDS]
        row_fields[3] = wording.verdict_in_words(row["verdict"])
        rows.append(row_fields)
        for code in filter(None, row["findings"].split(", ")):
            findings.setdefault(code, []).append(row["sample"])
    header = [name.lower() for name in SAMPLE_HEADER[:_TERMINAL_FIELDS]]
    items = [
        (f"{wording.finding_title(code)} ({code})", listing(names))
        for code, names in findings.items()
    ]
    return [
        Section(batch_headline(samples), (), header, rows),
        *[Section("Findings", items=items)] * bool(items),
    ]
