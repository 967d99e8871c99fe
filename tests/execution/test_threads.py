import threading
import time

import pytest

from zicheck.execution import advance
from zicheck.execution.threads import ThreadExecutor
from zicheck.options import Options


def run(task, items, task_bytes=0, **options):
    executor = ThreadExecutor(Options(**options))
    return list(
        executor.map(task, None, items, stage="stage", work=len(items), task_bytes=task_bytes)
    )


def test_outcomes_keep_their_order_and_progress_adds_up():
    def task(_, item):
        time.sleep(0.002 * (item % 3))
        advance(1)
        return item

    reports = []
    assert run(task, range(20), threads=4, progress=lambda *report: reports.append(report)) == list(
        range(20)
    )
    assert reports == [("stage", done, 20) for done in range(21)]


@pytest.mark.parametrize(("task_bytes", "expected"), [(1, 4), (2**27, 3), (2**30, 1)])
def test_memory_limits_the_tasks_that_run_at_once(task_bytes, expected):
    together = threading.Barrier(expected, timeout=20)

    def task(_, item):
        together.wait()
        return threading.get_ident()

    assert len(set(run(task, range(12), task_bytes, threads=4, max_memory="1G"))) == expected


def test_a_failure_stops_the_running_tasks():
    started, ran_out = threading.Event(), []

    def task(_, item):
        if item == 0:
            started.wait(20)
            raise ValueError("first")
        started.set()
        for _ in range(2_000):
            advance(0)
            time.sleep(0.01)
        ran_out.append(item)

    with pytest.raises(ValueError, match="first"):
        run(task, range(2), threads=2)
    assert not ran_out
