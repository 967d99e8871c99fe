"""Errors that users can act on: each carries the place, the problem and the next step."""

from collections.abc import Iterable


class ZicheckError(Exception):
    """`place` names the file and element, or the option; `advice` is the next step."""

    exit_status = 1

    def __init__(self, place: str, problem: str, advice: str) -> None:
        super().__init__(place, problem, advice)
        self.place = place
        self.problem = problem
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}\n{self.advice}"


class UsageError(ZicheckError):
    """Options that are wrong whatever the file holds."""

    exit_status = 2


class InputError(ZicheckError):
    """Input that cannot be used, or a place where results cannot be written."""

    exit_status = 3


def listing(names: Iterable[str], most: int = 12) -> str:
    """Names for a message: the first few, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:80] for name in names[:most]) + more
