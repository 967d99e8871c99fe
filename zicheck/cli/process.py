"""Process-wide settings. The command line may change them; the library must not."""

import gc
import io
import os
import signal
import sys
from types import FrameType


def prepare() -> None:
    gc.disable()  # imports create many objects and free none
    # The work runs in our own threads, and starting BLAS's pool costs time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _stop(number: int, frame: FrameType | None) -> None:
    """Unwind as Ctrl-C does, so that temporary files are removed."""
    raise SystemExit(128 + number)


def imports_finished() -> None:
    """Garbage collection starts again, and from now on skips the imported modules."""
    gc.freeze()
    gc.enable()
