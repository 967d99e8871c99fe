"""A second process for the report.

Imports keep one core busy for most of a small run. A child imports matplotlib on another
meanwhile, and later draws the report while the tables are written.
"""

import atexit
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import TYPE_CHECKING

from zicheck.cli import process

if TYPE_CHECKING:
    from zicheck.result import Result

Draw = Callable[["Result"], Iterator[str]]


@contextmanager
def report_process(wanted: bool) -> Iterator[Draw | None]:
    """Gives a function that draws one report; None where forking is not known to be safe."""
    if not wanted or sys.platform != "linux" or "numpy" in sys.modules:
        yield None
        return
    with process.importing():
        import zicheck.result  # noqa: F401  (pandas, once for both)

    ours, theirs = Pipe()
    try:
        child = os.fork()
    except OSError:
        yield None
        return
    if not child:
        try:
            ours.close()
            atexit._clear()
            _serve(theirs)
        finally:
            # Silently: the parent does again whatever failed here, and reports it.
            atexit._run_exitfuncs()  # matplotlib may have made a temporary folder
            os._exit(0)
    theirs.close()
    try:
        yield partial(_request, ours)
    finally:
        ours.close()
        os.waitpid(child, 0)


def _serve(parent: Connection) -> None:
    with parent:
        with process.importing():
            from zicheck.outputs.report import report_html

        parent.send(report_html(parent.recv()))


def _request(child: Connection, result: "Result") -> Iterator[str]:
    from zicheck.outputs.files import report_chunks
    from zicheck.result import Result

    def page() -> Iterator[str]:
        try:
            yield child.recv()
        except (EOFError, OSError):
            yield from report_chunks(result)

    drawn = result.tables.keys() & {"genes", "groups", "frequencies"}
    with suppress(OSError):
        child.send(Result(result.summary, {name: result.tables[name] for name in drawn}))
    return page()
