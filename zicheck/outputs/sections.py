"""A result's summary as sections of plain text, which terminal, report and notebook lay out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from zicheck.outputs import wording
from zicheck.outputs.advice import Advice, advise
from zicheck.outputs.answers import Answer, Tone, by_question, finding_codes, three_answers
from zicheck.outputs.names import printable
from zicheck.outputs.wording import FAMILY_NAMES, Summary, amount, number, signed, tail
from zicheck.ranking import ranked_genes
from zicheck.result import ResultData

NEXT_STEP = "What to do next"
_SCREEN_WORDS = 188  # and 12 for the notice of where the results are
_ROWS = 5
_GAIN_COLUMNS = ("per_cell", "standard_error")
_SMALL_COUNTS = ("zeros", "ones", "twos", "threes")


@dataclass(frozen=True)
class Section:
    title: str = ""
    lines: Sequence[str] = ()
    header: Sequence[str] = ()  # a leading "<" marks a column of text, set flush left
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    items: Sequence[tuple[str, str]] = ()  # a label and its sentence
    command: str = ""  # for pasting, so never wrapped
    tone: Tone | None = None  # colours the title


def summary_sections(result: ResultData, verbose: bool = False) -> list[Section]:
    """A check gets one screen, unless `verbose`. The other commands always give all they have."""
    if result.summary["command"] != "check":
        return _command_sections(result)
    return _whole_check(result) if verbose else _one_screen(result)


def word_count(sections: Iterable[Section]) -> int:
    texts = (text for part in sections for text in (part.title, *part.lines, *part.notes))
    return sum(len(printable(text).split()) for text in texts)


def _one_screen(result: ResultData) -> list[Section]:
    summary, advice = result.summary, advise(result.summary)
    answers = three_answers(result, repair_first=bool(advice.code))
    notes = [*wording.input_notes(summary), *wording.annotations_used(summary)]
    codes = finding_codes(summary)
    for room in _shorter_screens(len(notes), len(codes)):
        opening = " ".join([wording.checked_in_brief(summary), *notes[: room.notes]])
        why = f"{advice.problem * room.problem} {advice.background * room.extras}".strip()
        cut = notes[room.notes :] or codes[room.findings :]
        hint = f"--verbose gives {'more notes and findings' if cut else 'the details'}."
        screen = [
            _headline(summary, advice, [opening]),
            *_questions(answers, codes[: room.findings], room.extras),
            Section(NEXT_STEP, [*filter(None, [why, advice.step])], notes=[hint]),
        ]
        if word_count(screen) <= _SCREEN_WORDS:
            break
    return screen


class _Room(NamedTuple):
    notes: int
    findings: int
    extras: bool = False
    problem: bool = False


def _shorter_screens(notes: int, findings: int) -> Iterator[_Room]:
    """What a crowded screen gives up, in order."""
    yield _Room(notes, findings, extras=True, problem=True)
    yield _Room(notes, findings, problem=True)
    yield from (_Room(most, findings) for most in range(notes, 2, -1))
    yield from (_Room(2, most) for most in range(findings, 1, -1))
    yield from (_Room(most, 1) for most in (2, 1, 0))


def _whole_check(result: ResultData) -> list[Section]:
    summary, advice = result.summary, advise(result.summary)
    answers = three_answers(result, repair_first=bool(advice.code))
    likelihood, fit, location = _questions(answers, [], extras=True)
    causes = wording.causes_in_words(summary)
    sections = [
        _headline(summary, advice, [wording.data_used(summary), wording.decoder_used(summary)]),
        likelihood,
        *gains_table(summary),
        fit,
        zeros_table(summary),
        *shape_table(summary),
        replace(location, lines=[*location.lines, *causes], notes=[wording.MEANING_OF_EXCESS]),
        *_leading_genes(summary, result.tables["genes"]),
    ]
    sections += [_within(summary["within"])] if "within" in summary else []
    return [*sections, *findings_list(summary), Section(NEXT_STEP, [advice.step])]


def _command_sections(result: ResultData) -> list[Section]:
    summary, tables = result.summary, result.tables
    used = [wording.data_used(summary)]
    used += [wording.decoder_used(summary)] if summary.get("decoder") else []
    sections = [Section(f"{summary['sample']}: zicheck {summary['command']}", used)]
    if summary["command"] == "compare":
        sections.append(_families(summary, tables["families"]))
    else:
        sections.append(zeros_table(summary))
        sections += [_groups(tables["groups"])] if "groups" in tables else []
        sections.append(_furthest_genes(tables["genes"]))
    step = "This alone does not show zero inflation. `zicheck check` gives a verdict."
    return [*sections, *findings_list(summary), Section(NEXT_STEP, [step])]


def _headline(summary: Summary, advice: Advice, lines: list[str]) -> Section:
    return Section(f"{summary['sample']}: {advice.headline}", lines, tone=advice.tone)


def _questions(answers: Sequence[Answer], codes: list[str], extras: bool) -> list[Section]:
    sections = []
    for place, (answer, found) in enumerate(zip(answers, by_question(codes), strict=True), 1):
        title = f"{place}. {answer.question} {answer.words}"
        title += f" ({answer.code})" if answer.code else ""
        lines = [" ".join([*answer.evidence, *(answer.extras if extras else ())])]
        lines += [f"{wording.finding_title(code)} ({code})." for code in found]
        sections.append(Section(title, lines, tone=answer.tone))
    return sections


def findings_list(summary: Summary) -> list[Section]:
    items = [
        (f"{wording.finding_title(finding['code'])} ({finding['code']})", finding["message"])
        for finding in summary["findings"]
    ]
    return [Section("Findings, in the order to repair them", items=items)] if items else []


def gains_table(summary: Summary) -> list[Section]:
    if not (likelihood := summary.get("likelihood")):
        return []
    rows = [
        [
            name,
            *(number(likelihood["gains"][step][key], "z,.3f") for key in _GAIN_COLUMNS),
            number(likelihood["gains"][step]["share"], "z.2%"),
        ]
        for step, name in wording.GAIN_STEPS.items()
    ]
    note = (
        "The share is the gain over the size of the NB's log-likelihood. A richer likelihood is "
        f"recommended from a share of {likelihood['threshold_share']:.1%}, beyond noise."
    )
    header = ["<step", "gain per cell", "standard error", "share"]
    return [Section("What each likelihood gains", header=header, rows=rows, notes=[note])]


def shape_table(summary: Summary) -> list[Section]:
    if not (shape := summary.get("shape")):
        return []
    rows = [
        [f"ratio of {name}", number(ratio, ",.2f")]
        for name, ratio in zip(_SMALL_COUNTS, shape["frequency_ratios"], strict=True)
    ]
    rows += [
        ["ratio of variance, median gene", number(shape["median_variance_ratio"], ",.2f")],
        ["extreme counts per million", number(shape["extreme_counts_per_million"])],
        ["log-likelihood per cell", number(summary["loglik_per_cell"], ",.2f")],
    ]
    note = (
        "Ratios are observed over expected. A count is extreme if the model gives less than one "
        "chance in a million of one so large."
    )
    return [Section("Beyond the zeros", header=["<measure", "value"], rows=rows, notes=[note])]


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


def zeros_table(summary: Summary) -> Section:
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
        "Zeros under the model as given",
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
    title = "Genes" if len(genes) <= _ROWS else "Genes furthest from the model, by D0"
    return _zero_table(title, ranked_genes(genes).head(_ROWS), ["gene"])


def _groups(groups: pd.DataFrame) -> Section:
    """The furthest groups of every grouping, so that none goes unmentioned."""
    ranked = groups.sort_values("d0", key=abs, ascending=False)
    furthest = ranked.groupby("by", sort=False).head(2).sort_index()
    return _zero_table("Groups furthest from the model, by D0", furthest, ["by", "group"])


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
            wording.GENE_VERDICT_WORDS[row["verdict"]],
        ]
        for row in _records(shown)
    ]
    title = "Genes" if few else "Genes with extra zeros"
    title += f": the clearest {_ROWS} of {excess:,}" if excess > _ROWS else ""
    header = ["<gene", "pi", "95% interval", "q", "<verdict"]
    return [Section(title, header=header, rows=rows, notes=[wording.MEANING_OF_PI])]


def _within(within: Summary) -> Section:
    rows = []
    for name, group in within["groups"].items():
        genes = group["gene_verdicts"]
        counts = (group["cells"], genes["excess"] + genes["no_excess"], genes["excess"])
        rows.append([name, *map(number, counts), wording.verdict_in_words(group["verdict"])])
    header = ["<group", "cells", "genes judged", "with extra zeros", "<verdict"]
    return Section(
        f"Within each group of {wording.annotation_title(within['by'])}", (), header, rows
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
