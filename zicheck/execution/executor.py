"""What every executor offers, and how a task reports to it."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

listener: ContextVar[Callable[[int], None]] = ContextVar("listener", default=lambda work: None)


def advance(work: int) -> None:
    """Tasks call this between blocks. It raises if their run has been given up."""
    listener.get()(work)


class Executor(Protocol):
    def map(
        self,
        task: Callable[[Shared, Item], Outcome],
        shared: Shared,
        items: Iterable[Item],
        *,
        stage: str,
        work: int,
        task_bytes: int,
    ) -> Iterator[Outcome]:
        """Outcomes in the order of the items, so that sums are the same on any number of cores.

        Tasks `advance` by `work` in all. As many run at once as `task_bytes` each allows.
        """


def in_order(futures: Iterator[Any], ahead: int) -> Iterator[Any]:
    """The futures one by one, with at most `ahead` more of them submitted."""
    pending = deque(itertools.islice(futures, ahead))
    for future in futures:
        pending.append(future)
        del future
        yield pending.popleft()
    while pending:
        yield pending.popleft()
