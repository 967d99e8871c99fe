"""Which of the codes given to --fail-on a result trips."""

from collections.abc import Iterable
from typing import Any

from zicheck.errors import InputError, UsageError
from zicheck.findings import GATE_CODES


def gate_codes(given: str | Iterable[str]) -> list[str]:
    """The codes in their usual spelling; an unknown one is refused."""
    text = given if isinstance(given, str) else ",".join(given)
    codes = [word.strip().lower().replace("-", "_") for word in text.split(",") if text]
    for code in codes:
        if code not in GATE_CODES:
            advice = f"Give any of: {', '.join(GATE_CODES)}."
            raise UsageError("--fail-on", f"{code!r} is not a verdict or a finding", advice)
    return list(dict.fromkeys(codes))


def require_verdict(summary: dict[str, Any], place: str) -> None:
    if summary.get("verdict") is None:
        problem = f"holds a result of `{summary['command']}`, which gives no verdict"
        raise InputError(place, problem, "Run `zicheck check FILE --out DIR` first.")


def tripped(summary: dict[str, Any], codes: Iterable[str]) -> list[str]:
    present = {summary.get("verdict"), *(finding["code"] for finding in summary["findings"])}
    if "widespread_excess" in present:
        present.add("isolated_excess")
    return [code for code in codes if code in present]
