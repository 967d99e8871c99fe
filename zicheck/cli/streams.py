"""Results to standard output; errors, notices and progress to standard error."""

import os
import shutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

from zicheck.errors import InputError, ZicheckError
from zicheck.options import Progress
from zicheck.outputs.names import printable


def _write(stream: TextIO, chunks: Iterable[str]) -> None:
    try:
        stream.writelines(chunks)
        stream.flush()
    except OSError:
        # What is left in the buffer would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def emit(chunks: Iterable[str]) -> None:
    """Control codes in names are spelled out: even a pipe may end at a terminal, as in `| head`."""
    _emit(printable(chunk, keep="\t\n") for chunk in chunks)


def _emit(chunks: Iterable[str]) -> None:
    """A reader that stops early, as `head` does, is no error and does not change the status."""
    try:
        _write(sys.stdout, chunks)
    except BrokenPipeError:
        pass
    except OSError as error:
        problem = f"cannot be written ({error.strerror})"
        raise InputError("standard output", problem, "Make room, or send it elsewhere.") from error


def show(form: str, sections: Callable[[], Any], document: Any, table: Callable[[], Any]) -> None:
    """Print what --format asks for. `sections` and `table` are called only if they are needed."""
    from zicheck.outputs import files, terminal, tsv

    if form == "json":
        emit([files.json_text(document)])
    elif form == "tsv":
        emit(chunk.decode() for chunk in tsv.tsv_chunks(table()))
    else:
        colour = _is_screen(sys.stdout) and not os.environ.get("NO_COLOR")
        width = shutil.get_terminal_size((100, 24)).columns
        _emit([terminal.terminal_text(sections(), width, colour)])


def say(message: object) -> None:
    with suppress(OSError):
        _write(sys.stderr, ["zicheck: ", printable(message, keep="\n"), "\n"])


def say_error(error: Exception) -> None:
    if isinstance(error, ZicheckError):
        say(f"error: {error}")
    else:
        trace = "".join(traceback.format_exception(error))
        say(f"{trace}This is a bug in zicheck. Please report it with the text above.")


def _is_screen(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


@contextmanager
def working(quiet: bool) -> Iterator[Progress]:
    """Gives the progress callback, and keeps what libraries print out of the results."""
    with redirect_stdout(sys.stderr):
        if quiet:
            yield lambda stage, done, total: None
        elif _is_screen(sys.stderr):
            with _bar() as report:
                yield report
        else:
            yield _notices


def _notices(stage: str, done: int, total: int) -> None:
    if total == 0:
        say(stage)


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True, color_system=None if os.environ.get("NO_COLOR") else "auto")
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("reading", total=None)

        def report(stage: str, done: int, total: int) -> None:
            _notices(stage, done, total)
            if total:
                bar.update(task, description=printable(stage), completed=done, total=total)

        yield report
