"""Memory limits, open files and temporary files, and the errors that reading can raise."""

import os
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np

from zicheck.errors import InputError, ZicheckError

T = TypeVar("T")
MIB = 2**20


@dataclass(frozen=True)
class Budget:
    """Shares of --max-memory. They are small, as several arrays and the analysis all need some."""

    memory: int
    threads: int = 1

    @property
    def keep(self) -> int:
        """An array of up to this many bytes stays in memory once it is decoded."""
        return min(self.memory // 16, 96 * MIB)

    @property
    def band(self) -> int:
        """The bytes of decoded chunks that one thread may hold for one array."""
        return min(self.memory // (8 * self.threads), 96 * MIB)

    @property
    def piece(self) -> int:
        """The bytes moved at a time while a matrix is rearranged."""
        return min(self.memory // 32, 32 * MIB)

    def require(self, place: str, what: str, size: int, advice: str = "") -> None:
        if size > self.memory:
            needed, allowed = -(-size // MIB), self.memory // MIB
            problem = f"{what} would take {needed:,} MB of memory; the limit is {allowed:,} MB"
            raise InputError(place, problem, f"Raise --max-memory{advice}.")


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Storage libraries raise nearly every type of exception on a damaged file."""
    try:
        yield
    except ZicheckError:
        raise
    except BlockingIOError as error:
        problem = "is locked by a program that has it open for writing"
        raise InputError(place, problem, "Close it there, or give a copy.") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        advice = "Check the path and its permissions."
        raise InputError(place, f"cannot be opened ({_brief(error)})", advice) from error
    except Exception as error:
        raise damaged(place, _brief(error)) from error


def damaged(place: str, cause: str) -> InputError:
    problem = f"is damaged, cut short or not of the expected format ({cause})"
    return InputError(place, problem, "Copy or write the file again.")


def _brief(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return " ".join(str(error).split())[:200] or type(error).__name__


class Once(Generic[T]):
    """A value that is built on first use and shared by threads.

    The value is not pickled. A Dask worker builds it again, once for all of its tasks.
    """

    def __init__(self, token: str | None = None) -> None:
        self._token = token or uuid.uuid4().hex
        self._lock = threading.Lock()
        self._built: list[T] = []

    def get(self, build: Callable[[], T]) -> T:
        if not self._built:
            with self._lock:
                if not self._built:
                    self._built.append(build())
        return self._built[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._token,)


@lru_cache(maxsize=32)
def _received(token: str) -> Once[Any]:
    return Once(token)


class File:
    """Reads at any offset from any thread, with neither a lock nor the GIL held."""

    def __init__(self, place: str, descriptor: int) -> None:
        self.place = place
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    @classmethod
    def open(cls, place: str, path: os.PathLike[str]) -> "File":
        with reading(place):
            return cls(place, os.open(path, os.O_RDONLY))

    def read(self, offset: int, count: int, dtype: Any = np.uint8) -> np.ndarray:
        values = np.empty(count, dtype)
        self.read_into(values, offset)
        return values

    def read_into(self, target: np.ndarray, offset: int) -> None:
        rest = target.reshape(-1).view(np.uint8).data
        while rest:
            done = os.preadv(self._descriptor, [rest], offset)
            if not done:
                raise damaged(self.place, "the file ends inside this element")
            rest, offset = rest[done:], offset + done
        if target.nbytes >= 2 * MIB and hasattr(os, "posix_fadvise"):
            # The disk fetches the next block while this one is worked on.
            os.posix_fadvise(self._descriptor, offset, target.nbytes, os.POSIX_FADV_WILLNEED)


class Scratch(File):
    """A temporary file without a name, so that it cannot outlive the process."""

    def __init__(self, place: str, purpose: str = "its layout") -> None:
        self.place, self._purpose = place, purpose
        self.size = 0
        with self._writing(), tempfile.TemporaryFile() as file:
            super().__init__(place, os.dup(file.fileno()))

    def write(self, values: np.ndarray, offset: int) -> None:
        rest = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
        with self._writing():
            while rest:
                done = os.pwrite(self._descriptor, rest, offset)
                rest, offset = rest[done:], offset + done
        self.size = max(self.size, offset)

    def append(self, values: np.ndarray) -> int:
        """Returns the offset at which the values start."""
        offset = self.size
        self.write(values, offset)
        return offset

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"{self._purpose} needs a temporary copy, which failed ({_brief(error)})"
            advice = "Set TMPDIR to a folder with room for the uncompressed matrix."
            raise InputError(self.place, problem, advice) from error
