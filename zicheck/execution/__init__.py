"""Runs a function over cell ranges or gene batches. Knows no statistics."""

import contextlib
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from zicheck.execution.executor import Executor, advance
from zicheck.execution.threads import ThreadExecutor
from zicheck.options import Options

__all__ = ["Executor", "advance", "open_executor"]


@contextlib.contextmanager
def open_executor(options: Options) -> Iterator[Executor]:
    # Once it has freed this much in one piece, glibc keeps blocks' memory for the next ones.
    # What it keeps counts towards --max-memory.
    np.empty(min(31 * 2**20, options.memory // 64), dtype=np.uint8)
    # Our tasks already fill the cores, and one BLAS thread gives the same sums everywhere.
    with threadpool_limits(1, user_api="blas"):
        if options.scheduler is None:
            yield ThreadExecutor(options)
        else:
            from zicheck.execution.cluster import connect

            with connect(options) as executor:
                yield executor
