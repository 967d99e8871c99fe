"""report.html of one sample: one page that needs no network."""

from typing import Any

import numpy as np
import pandas as pd

from zicheck.outputs import answers, sections, wording
from zicheck.outputs.advice import advise
from zicheck.outputs.names import printable
from zicheck.ranking import rank_genes
from zicheck.report import gene_details, plots
from zicheck.report.group_tables import genes_within, group_tables
from zicheck.report.html import render
from zicheck.report.labels import path_hider
from zicheck.report.parts import Figure, Table
from zicheck.result import ResultData

_CARRIERS = 8  # genes named as carrying the ZINB's gain
_MOST_CELLS = 5_000  # drawn of each kind, flagged or not
_LEAST_PICTURED = 2_000  # every tested gene has plots of its own, and at least this many genes do
_GENE_NUMBERS = (
    *("total_counts", "observed_zeros", "expected_zeros", "d0"),
    *("pi", "pi_low", "pi_high", "q"),
)


def report_html(result: ResultData) -> str:
    summary, advice = result.summary, advise(result.summary)
    order = rank_genes(result.tables["genes"])
    genes = result.tables["genes"].iloc[order].reset_index(drop=True)
    within = genes_within(result, genes)
    figures = {
        "likelihood": _likelihood_figures(summary),
        "fit": _fit_figures(result),
        "location": _location_figures(result, genes),
    }
    carriers = (
        genes.nlargest(_CARRIERS, "zinb_gain").query("zinb_gain > 0")
        if answers.recommended(summary) == "zinb"
        else genes[:0]
    )
    return render(
        "report.html",
        path_hider([summary]),
        summary=summary,
        wording=wording,
        advice=advice,
        answers=answers.three_answers(result, repair_first=bool(advice.code)),
        findings=answers.by_question(answers.finding_codes(summary)),
        figures=figures,
        gains=[*map(Table.of, sections.gains_table(summary))],
        carriers=[*zip(carriers.index, answers.familiar_names(carriers), strict=True)],
        fit_tables=[
            Table.of(sections.zeros_table(summary), minor=("upper tail", "lower tail")),
            *map(Table.of, sections.shape_table(summary)),
        ],
        groups=group_tables(result, genes, order, within),
        data={
            "sample": printable(summary["sample"]),
            "figures": [figure for part in figures.values() for figure in part],
            "cells": summary["input"]["cells"],
            "genes": _gene_columns(genes),
            "within": [{"name": printable(name), "rows": rows} for name, rows in within.items()],
            **_gene_pictures(result, order),
        },
    )


def _likelihood_figures(summary: wording.Summary) -> list[Figure]:
    if "likelihood" not in summary:
        return []
    caption = (
        "Every gene was refitted under each likelihood, on the same means. A gain right of the "
        "dashed line is worth having; dark lines span two standard errors each way. A heavier "
        "tail means more very large counts, which a ZINB does not help with."
    )
    charts = [plots.likelihood_gains(summary)]
    return [Figure("gains", "How much better each likelihood fits", caption, charts, 220)]


def _fit_figures(result: ResultData) -> list[Figure]:
    figures, groups = [], result.tables["groups"]
    if result.summary.get("shape", {}).get("genes"):
        caption = (
            "How often each count occurs, over how often the model expects it, over all but the "
            "sparsest genes. A model that fits stays near 1. The first point is the zeros."
        )
        charts = [plots.count_frequencies(result.summary)]
        figures.append(Figure("frequencies", "Count frequencies", caption, charts))
    charts, menu = [], []
    for by, total in groups[groups["entries"] > 0]["by"].value_counts(sort=False).items():
        rows, title = plots.shown_groups(groups, str(by)), wording.annotation_title(str(by))
        some = f": the {len(rows)} furthest of {total:,}" * (total > len(rows))
        charts.append(plots.residuals(rows))
        menu.append(printable(title + some))
    caption = (
        "A dot right of the line has more zeros than the model expects. With many cells even a "
        "trivial gap leaves the band, so read its size: a point or so seldom matters."
    )
    return [*figures, Figure("surplus", "Surplus zeros by", caption, charts, menu=menu)]


def _location_figures(result: ResultData, genes: pd.DataFrame) -> list[Figure]:
    summary, figures = result.summary, []
    if genes["pi"].notna().any():
        caption = (
            "Each point is a tested gene; click one to open it. Lines are 95% intervals. At low "
            "counts pi is poorly known, so a high grey point is no evidence of extra zeros."
        )
        charts = [plots.pi_by_expression(genes, summary["input"]["cells"])]
        figures.append(Figure("pi", "Extra zeros against expression", caption, charts, 380))
    if "cells" in result.tables and (flagged := answers.flagged_cells(summary)):
        cells = summary["input"]["cells"]
        caption = (
            f"{flagged:,} of {cells:,} cells have clearly more zeros than the other cells, given "
            "their depth and state. cells.tsv names them."
        )
        if max(flagged, cells - flagged) > _MOST_CELLS:
            caption += f" At most {_MOST_CELLS:,} of each kind are drawn."
        charts = [plots.flagged_cells(result.tables["cells"], summary, _MOST_CELLS)]
        figures.append(Figure("cells", "Cells with extra zeros", caption, charts, 380))
    return figures


def _names(column: pd.Series) -> list[str]:
    names = column.fillna("").tolist()
    return names if "".join(names).isprintable() else [printable(name) for name in names]


def _gene_columns(genes: pd.DataFrame) -> dict[str, Any]:
    """Columns of few different words are sent as numbers into a list of them."""
    words = {
        "verdict": wording.GENE_VERDICT_WORDS.get,
        "cause": wording.cause_words,
        "reason": wording.reason_words,
    }
    columns: dict[str, Any] = {key: genes[key].to_numpy(float) for key in _GENE_NUMBERS}
    columns |= {key: _names(genes[key]) for key in ("gene", "alias") if key in genes}
    for key, in_words in words.items():
        places, codes = pd.factorize(genes[key] if key in genes else np.full(len(genes), None))
        columns[key] = {
            "places": places,
            "codes": [printable(code) for code in codes],
            "words": [printable(in_words(code)) for code in codes],  # type: ignore[operator]
        }
    return columns


def _gene_pictures(result: ResultData, order: np.ndarray) -> dict[str, Any]:
    """The numbers of the leading genes, and two empty charts for the page's script to fill."""
    tested = np.flatnonzero(result.tables["genes"]["pi"].notna().to_numpy()[order])
    rows, empty = order[: max(tested.max(initial=0) + 1, _LEAST_PICTURED)], np.empty(0)
    has_counts = "decoder_frequencies" in result.tables
    return {
        "pictured": len(rows),
        "counts": gene_details.gene_counts(result, rows) if has_counts else None,
        "groupings": [*gene_details.group_zeros(result, rows).values()],
        "count_chart": plots.gene_counts([], empty, empty),
        "group_chart": plots.gene_zeros_by_group([], empty, empty),
    }
