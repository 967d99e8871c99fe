"""Tasks on Dask workers, which open the files themselves."""

import contextlib
import logging
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from threadpoolctl import threadpool_limits

from zicheck.errors import InputError
from zicheck.execution.executor import Item, Outcome, Shared, in_order, listener
from zicheck.options import Options
from zicheck.version import __version__

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 600  # a batch queue may take a while to start the first one


@contextlib.contextmanager
def connect(options: Options) -> Iterator["DaskExecutor"]:
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        advice = 'Install zicheck[dask]: in its checkout, run pip install ".[dask]"'
        raise InputError("--scheduler", "Dask is not installed", advice) from None

    with contextlib.ExitStack() as stack:
        client = address = options.scheduler
        if address == "local":
            # Workers listen on loopback only, and there is no dashboard.
            cluster = LocalCluster(
                n_workers=options.cores,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(cluster)
        if not isinstance(client, Client):
            try:
                client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                advice = "Give the address that `dask scheduler` prints, or `local`."
                problem = f"no Dask scheduler answers there ({error})"
                raise InputError(f"--scheduler {address}", problem, advice) from None
            stack.callback(client.close)
        _require_workers(client, options)
        yield DaskExecutor(client, options)


def _require_workers(client: Any, options: Options) -> None:
    place = f"--scheduler {client.scheduler.address}"
    if not client.nthreads() and options.progress:
        options.progress("Waiting for a Dask worker.", 0, 0)
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        problem = f"no worker joined in {_WORKER_SECONDS} s"
        raise InputError(place, problem, "Start workers with `dask worker ADDRESS`.") from None

    def installed() -> str | None:  # a local function travels by value, so it runs anywhere
        try:
            from zicheck.version import __version__
        except ImportError:
            return None
        return __version__

    for worker, version in client.run(installed, on_error="ignore").items():
        if version != __version__:
            problem = f"worker {worker} has {f'zicheck {version}' if version else 'no zicheck'}"
            raise InputError(place, problem, f"Install zicheck {__version__} on every worker.")


class _Parcel:
    """Keeps Dask from looking inside a value. As a task, it is what a lost worker's copy of the
    shared value is made again from."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> "_Parcel":
        return self


def _on_worker(task: Callable[[Any, Any], Any], shared: _Parcel, item: _Parcel) -> tuple[Any, int]:
    work: list[int] = []
    listener.set(work.append)
    with threadpool_limits(1, user_api="blas"):
        return task(shared.value, item.value), sum(work)


class DaskExecutor:
    def __init__(self, client: Any, options: Options) -> None:
        self._client, self._options = client, options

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
        from distributed import KilledWorker

        def submit(*call: Any) -> Any:
            with warnings.catch_warnings():  # batches of genes travel with their tasks by design
                warnings.filterwarnings("ignore", "Sending large graph")
                return self._client.submit(*call, key=f"zicheck-{uuid.uuid4().hex}")

        parcel, done = submit(_Parcel(shared)), 0
        futures = (submit(_on_worker, task, parcel, _Parcel(item)) for item in items)
        for future in in_order(futures, 2 * max(sum(self._client.nthreads().values()), 1)):
            try:
                outcome, amount = future.result()
            except KilledWorker:
                advice = (
                    f"Give each worker thread {task_bytes / 2**30 + 1:.1f} GB, and see its log."
                )
                raise InputError("--scheduler", "a task killed several workers", advice) from None
            except InputError as error:
                if not error.problem.startswith("cannot be opened"):
                    raise
                advice = "Every Dask worker must see the file at this same path."
                raise InputError(error.place, error.problem, advice) from None
            done += amount
            if self._options.progress and work:
                self._options.progress(stage, done, work)
            yield outcome
