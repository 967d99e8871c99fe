"""The conditions of --fail-on, and which of them a result trips."""

import math
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from zicheck.catalogue import ANALYSES, Analysis
from zicheck.errors import InputError, UsageError
from zicheck.findings import GATE_CODES, VERDICTS
from zicheck.outputs.samples import SAMPLE_COLUMNS, sample_value
from zicheck.outputs.wording import Summary

_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_COMPARISON = re.compile(rf"(.*?)\s*({'|'.join(_OPERATORS)})\s*(.*)")
_NUMERIC_COLUMNS = [name for name, column in SAMPLE_COLUMNS.items() if column.dtype != "object"]
_FOUND_BY_CHECK_ALONE = (
    *("corrected_counts", "frequency_misfit", "cells_with_extra_zeros", "unused_annotation"),
    *("unconfirmed_zeros", "dispersion_misfit", "structure_misfit", "heavy_tail"),
)
_FOUND_IN_TABLE = {
    "genes": ("empty_droplets", "means_misfit", "too_many_zeros", "too_few_zeros", "held_out_gap"),
    "groups": ("library_misfit", "group_misfit", "range_misfit"),
}
# Version 0.1 looked for no other finding, so its results cannot show that one is absent.
_FINDINGS_OF_0_1 = (
    *("dispersion_convention", "unused_pi", "pi_sigmoid_twice", "pi_above_zero_rate"),
    *("total_misfit", "impossible_counts", "unconfirmed_zeros", "means_misfit"),
    *("dispersion_misfit", "library_misfit", "group_misfit", "structure_misfit"),
    *("too_many_zeros", "too_few_zeros", "held_out_gap", "unequal_exposure"),
)


@dataclass(frozen=True)
class _Code:
    """A verdict, a finding or `poor_fit`."""

    text: str

    def can_trip(self, analysis: Analysis) -> bool:
        if self.text in (*VERDICTS, "poor_fit", *_FOUND_BY_CHECK_ALONE):
            return analysis.judges
        sources = (table for table, codes in _FOUND_IN_TABLE.items() if self.text in codes)
        return all(table in analysis.tables for table in sources)

    def holds(self, summary: Summary) -> bool | None:
        if self.text == "poor_fit":
            fit = summary.get("decoder_fit")
            return None if fit is None else fit == "poor"
        if self.text in VERDICTS:
            worse = self.text == "isolated_excess" and summary["verdict"] == "widespread_excess"
            return worse or summary["verdict"] == self.text
        if any(finding["code"] == self.text for finding in summary["findings"]):
            return True
        is_old = summary["versions"]["zicheck"].startswith("0.1.")
        return None if is_old and self.text not in _FINDINGS_OF_0_1 else False


@dataclass(frozen=True)
class _Comparison:
    """Such as `genes_excess>10`, on a numeric column of samples.tsv."""

    text: str
    column: str
    sign: str
    limit: float

    def can_trip(self, analysis: Analysis) -> bool:
        return analysis.judges or not SAMPLE_COLUMNS[self.column].needs_verdict

    def holds(self, summary: Summary) -> bool | None:
        value = sample_value(summary, self.column)
        return None if value is None else _OPERATORS[self.sign](value, self.limit)


class Gate:
    """Each of `fail_on` is a condition, or a comma list of them."""

    def __init__(self, fail_on: str | Iterable[str]) -> None:
        is_list = isinstance(fail_on, Iterable) and not isinstance(fail_on, str)
        given: list[Any] = list(fail_on) if is_list else [fail_on]
        advice = "Give what to stop on, such as --fail-on poor_fit."
        if not all(isinstance(text, str) for text in given):
            raise UsageError("--fail-on", f"{fail_on!r} is not text, or a list of texts", advice)
        words = [word.strip().lower() for word in ",".join(given).split(",")]
        self.conditions = list(dict.fromkeys(_condition(word) for word in words if word))
        if not self.conditions:
            raise UsageError("--fail-on", "is missing, so the gate could never trip", advice)

    def require_command(self, command: str) -> None:
        """Refuses a condition that no result of this command could trip."""
        for condition in self.conditions:
            if not condition.can_trip(ANALYSES[command]):
                problem = f"`{command}` gives no verdict, and does not look for {condition.text}"
                raise UsageError("--fail-on", problem, "Use `zicheck check`.")

    def tripped(self, summary: Summary) -> list[str]:
        """The conditions that hold. Raises if the summary cannot answer one of them."""
        answers = {condition.text: condition.holds(summary) for condition in self.conditions}
        if unanswered := [text for text, holds in answers.items() if holds is None]:
            source = f"`{summary['command']}` of zicheck {summary['versions']['zicheck']}"
            problem = f"this result ({source}) holds no answer to {', '.join(unanswered)}"
            advice = "Run `zicheck check` on the data again, or leave that out of --fail-on."
            raise InputError(summary["sample"], problem, advice)
        return [text for text, holds in answers.items() if holds]

    def tripped_by_check(self, summary: Summary) -> list[str]:
        """The same for a stored result, which must be of a check that finished."""
        if "error" in summary:
            raise InputError(summary["sample"], "its check failed", summary["error"])
        if summary.get("verdict") is None:
            problem = f"is a result of `{summary['command']}`, which gives no verdict"
            raise InputError(summary["sample"], problem, "Run `zicheck check FILE --out DIR`.")
        return self.tripped(summary)

    def compared_values(self, summary: Summary) -> dict[str, float]:
        """The value of each column that a comparison reads."""
        columns = (each.column for each in self.conditions if isinstance(each, _Comparison))
        return {column: sample_value(summary, column) for column in columns}


def _condition(word: str) -> _Code | _Comparison:
    if match := _COMPARISON.fullmatch(word):
        return _comparison(match[1].replace("-", "_"), match[2], match[3])
    code = word.replace("-", "_")
    if code in _NUMERIC_COLUMNS:  # as when the shell took an unquoted > for a redirection
        advice = f'Give a comparison, in quotes: --fail-on "{code}>10".'
        raise UsageError("--fail-on", f"{code} needs a limit", advice)
    if code not in GATE_CODES:
        advice = f'Give a comparison such as "genes_excess>10", or any of: {", ".join(GATE_CODES)}.'
        raise UsageError("--fail-on", f"{code!r} is not a verdict or a finding", advice)
    return _Code(code)


def _comparison(column: str, sign: str, number: str) -> _Comparison:
    if column not in _NUMERIC_COLUMNS:
        problem = f"{column!r} is not a numeric column of samples.tsv"
        raise UsageError("--fail-on", problem, f"Compare any of: {', '.join(_NUMERIC_COLUMNS)}.")
    try:
        limit = float(number)
    except ValueError:
        limit = math.nan
    if not math.isfinite(limit):
        advice = f'Give a plain number, such as "{column}>0.5".'
        raise UsageError("--fail-on", f"{number!r} is not a number", advice)
    return _Comparison(f"{column}{sign}{number}", column, sign, limit)
