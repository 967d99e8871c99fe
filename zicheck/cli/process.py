"""Process-wide settings. The command line may change them; the library must not."""

import gc
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


def prepare() -> None:
    # The work runs in our own threads, and starting BLAS's pool costs time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _stop(number: int, frame: FrameType | None) -> None:
    """Unwind as Ctrl-C does, so that temporary files are removed."""
    raise SystemExit(128 + number)


@contextmanager
def importing() -> Iterator[None]:
    """Turns garbage collection off during imports, which create many objects and free none."""
    loaded = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > loaded:
            gc.freeze()
        gc.enable()
