"""A result's summary as sections of plain text, which terminal, report and notebook lay out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from zicheck.outputs import wording
from zicheck.outputs.wording import FAMILY_NAMES, Summary, amount, number, signed, tail
from zicheck.ranking import ranked_genes
from zicheck.result import Result

_ROWS = 5


@dataclass(frozen=True)
class Section:
    title: str = ""
    lines: Sequence[str] = ()
    header: Sequence[str] = ()  # a leading "<" marks a column of text, set flush left
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    items: Sequence[tuple[str, str]] = ()  # a code and its sentence
    command: str = ""  # for pasting, so never wrapped
    verdict: str = ""


def summary_sections(result: Result) -> list[Section]:
    summary, tables = result.summary, result.tables
    command = summary["command"]
    used = [wording.data_used(summary)]
    if summary.get("decoder"):
        used.append(wording.decoder_used(summary))
    if command == "check":
        verdict = summary["verdict"]
        title = f"{summary['sample']}: {wording.headline(summary)}"
        sections = [Section(title, wording.answer(summary), verdict=verdict), Section(lines=used)]
    else:
        sections = [Section(f"{summary['sample']}: zicheck {command}", used)]
    if "zeros" in summary:
        sections.append(_zeros(summary))
    if "within" in summary:
        sections.append(_within(summary["within"]))
    if command == "compare":
        sections.append(_families(summary, tables["families"]))
    elif command == "check":
        sections += _leading_genes(summary, tables["genes"])
    else:
        sections += [_groups(tables["groups"])] if "groups" in tables else []
        sections.append(_furthest_genes(tables["genes"]))
    if findings := [(finding["code"], finding["message"]) for finding in summary["findings"]]:
        sections.append(Section("Findings, in the order to see to them", items=findings))
    return [*sections, Section("What to do next", [wording.next_step(summary)])]


ZERO_HEADER = ("gap (points)", "observed", "expected", "D0")


def zero_fields(zeros: Summary) -> list[str]:
    observed, expected = number(zeros["observed"]), amount(zeros["expected"])
    return [signed(zeros["excess_points"]), observed, expected, signed(zeros["d0"])]


def zero_parts(summary: Summary) -> dict[str, Summary]:
    """The zeros of all cells and, with a mask, of its two parts."""
    if not (split := summary.get("held_out")):
        return {"all cells": summary["zeros"]}
    parts = {"all": summary["zeros"], "training": split["training"], "held-out": split["held_out"]}
    return {f"{name} {split['unit']}": zeros for name, zeros in parts.items() if zeros}


def _zeros(summary: Summary) -> Section:
    tails = [side for side in ("upper", "lower") if f"exact_{side}_tail" in summary["zeros"]]
    rows = [
        [name, *zero_fields(zeros), *(tail(zeros.get(f"exact_{side}_tail")) for side in tails)]
        for name, zeros in zero_parts(summary).items()
    ]
    notes = [wording.replicates_in_words(summary)] if "simulation" in summary else []
    if summary["command"] == "zeros":
        shortcut = amount(summary["zeros"]["expected_from_average"])
        notes.append(f"Each gene's average mean would wrongly predict {shortcut} zeros.")
    return Section(
        "Zeros under the decoder as given",
        [wording.zeros_in_words(summary)],
        ["<", *ZERO_HEADER, *(f"{side} tail" for side in tails)],
        rows,
        [*notes, wording.DIAGNOSTIC],
    )


def _records(table: pd.DataFrame) -> Iterable[dict[Any, Any]]:
    return table.to_dict("records")


def _zero_table(title: str, table: pd.DataFrame, names: Sequence[str]) -> Section:
    header = [*(f"<{name}" for name in names), *ZERO_HEADER]
    header += ["95% of replicates"] if "sim_low" in table else []
    rows = []
    for row in _records(table):
        zeros = row | {"observed": row["observed_zeros"], "expected": row["expected_zeros"]}
        rows.append([*(row[name] for name in names), *zero_fields(zeros)])
        if "sim_low" in row:
            rows[-1].append(f"{number(row['sim_low'])} to {number(row['sim_high'])}")
    return Section(title, header=header, rows=rows)


def _furthest_genes(genes: pd.DataFrame) -> Section:
    title = "Genes" if len(genes) <= _ROWS else "Genes furthest from the decoder, by D0"
    return _zero_table(title, ranked_genes(genes).head(_ROWS), ["gene"])


def _groups(groups: pd.DataFrame) -> Section:
    """The furthest groups of every grouping, so that none goes unmentioned."""
    ranked = groups.sort_values("d0", key=abs, ascending=False)
    furthest = ranked.groupby("by", sort=False).head(2).sort_index()
    return _zero_table("Groups furthest from the decoder, by D0", furthest, ["by", "group"])


def _leading_genes(summary: Summary, genes: pd.DataFrame) -> list[Section]:
    """Genes with an excess; all genes, where they are few."""
    excess = summary["gene_verdicts"]["excess"]
    few = len(genes) <= _ROWS
    if not excess and not few:
        return []
    shown = ranked_genes(genes).head(_ROWS if few else min(excess, _ROWS))
    rows = [
        [
            row["gene"],
            number(row["pi"], ".1%"),
            "-" if pd.isna(row["pi_low"]) else f"{row['pi_low']:.1%} to {row['pi_high']:.1%}",
            tail(row["q"]),
            row["verdict"],
        ]
        for row in _records(shown)
    ]
    title = "Genes" if few else "Genes with an excess"
    title += f": the clearest {_ROWS} of {excess:,}" if excess > _ROWS else ""
    header = ["<gene", "extra zeros (pi)", "95% interval", "q", "<verdict"]
    return [Section(title, header=header, rows=rows)]


def _within(within: Summary) -> Section:
    groups = sorted(within["groups"].items(), key=lambda pair: -pair[1]["gene_verdicts"]["excess"])
    rows = []
    for name, group in groups[: 2 * _ROWS]:
        genes = group["gene_verdicts"]
        counts = (group["cells"], genes["excess"] + genes["no_excess"], genes["excess"])
        rows.append([name, group["verdict"], *map(number, counts)])
    rest = len(groups) - len(rows)
    return Section(
        f"Within each group of {within['by']}",
        header=["<group", "<verdict", "cells", "genes assessed", "with an excess"],
        rows=rows,
        notes=[f"summary.json has {wording.counted(rest, 'more group')}."] if rest else [],
    )


def _families(summary: Summary, fits: pd.DataFrame) -> Section:
    compare = summary["compare"]
    method = "maximum likelihood" if compare["method"] == "ml" else "moments"
    covariates = ", ".join(compare["covariates"]) or "none"
    lines = [f"Fitted by {method}. Offset: {compare['offset']}. Covariates: {covariates}."]
    notes = [
        f"Status of the fits: {wording.tally(compare['statuses'].items())}.",
        "Lower AIC and BIC are better. The best family describes the counts; it does not show "
        "what made the zeros.",
    ]
    if summary["input"]["genes"] > 2:
        best = [compare["best_by_aic"], compare["best_by_bic"]]
        rows = [
            [FAMILY_NAMES[family], *(number(genes.get(family, 0)) for genes in best)]
            for family in fits["family"].unique()
        ]
        header = ["<family", "genes best by AIC", "by BIC"]
        return Section("Count families", lines, header, rows, notes)
    rows = []
    for position, fit in enumerate(_records(fits)):
        if fit["family"] == fits["family"].iloc[0]:
            observed = (fit["observed_mean"], fit["observed_variance"], fit["observed_zeros"])
            rows += [[""]] if position else []
            rows.append([f"{fit['gene']}, observed", *map(_short, observed)])
        values = (fit[key] for key in ("mean", "variance", "expected_zeros", "alpha", "pi"))
        scores = (number(fit.get("aic"), ",.1f"), number(fit.get("bic"), ",.1f"), fit["status"])
        rows.append([FAMILY_NAMES[fit["family"]], *map(_short, values), *scores])
    header = ["<", "mean", "variance", "zeros", "alpha", "pi", "AIC", "BIC", "<status"]
    return Section("Count families", lines, header, rows, notes[1:])


def _short(value: Any) -> str:
    return number(value, ".4g" if pd.isna(value) or value < 1000 else ",.0f")
