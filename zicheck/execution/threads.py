"""Tasks on this machine's cores. The kernels and the readers release the GIL."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor

from zicheck.execution.executor import Item, Outcome, Shared, in_order, listener
from zicheck.options import Options


class ThreadExecutor:
    def __init__(self, options: Options) -> None:
        self._options = options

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
        # Half of the memory is for the tasks, a waiting outcome and the total that they join.
        room = self._options.memory // 2 // max(task_bytes, 1)
        threads = max(1, min(self._options.cores, room - 1))
        given_up, lock, done = threading.Event(), threading.Lock(), 0

        def report(amount: int) -> None:
            nonlocal done
            if given_up.is_set():
                raise CancelledError
            with lock:
                done += amount
                if self._options.progress and work:
                    self._options.progress(stage, done, work)

        report(0)
        pool = ThreadPoolExecutor(threads, initializer=listener.set, initargs=(report,))
        try:
            futures = (pool.submit(task, shared, item) for item in items)
            yield from map(lambda future: future.result(), in_order(futures, threads * (room > 2)))  # noqa: C417
        finally:
            given_up.set()
            pool.shutdown(cancel_futures=True)
