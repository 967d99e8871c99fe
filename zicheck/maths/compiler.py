"""Compiles kernels on first use, and keeps them on disk."""

import contextlib
import functools
import hashlib
import inspect
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

# Kernels never allocate, so reference counting is off: slices then cost nothing.
_FLAGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED = _FLAGS | {"forceinline": True, "no_cpython_wrapper": True}
_lock = threading.Lock()


def formula(function: Callable[..., Any]) -> Callable[..., Any]:
    """A scalar formula that is inlined into kernels, with its order of operations kept."""
    return numba.njit(fastmath={"contract"}, **_INLINED)(function)


def kernel(writes: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A loop over arrays and numbers. It writes to the C-contiguous arguments named."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        written = [name in writes.split() for name in inspect.signature(function).parameters]
        compiled: dict[tuple[Any, ...], Callable[..., Any]] = {}

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            key: list[Any] = []
            given = list(arguments)
            for at, each in enumerate(arguments):
                if isinstance(each, np.ndarray):
                    key.append((each.dtype, each.ndim))
                    given[at] = each if written[at] else np.ascontiguousarray(each)
                else:
                    key.append(type(each))
            if (found := compiled.get(tuple(key))) is None:
                with _lock:
                    signature = tuple(map(_type, arguments, written))
                    found = compiled.get(tuple(key)) or _compile(function, signature)
                    compiled[tuple(key)] = found
            return found(*given)

        return call

    return decorate


def _type(argument: Any, written: bool) -> Any:
    if isinstance(argument, np.ndarray):
        element = numba.from_dtype(argument.dtype)
        return numba.types.Array(element, argument.ndim, "C", readonly=not written)
    return numba.typeof(argument)


def _compile(function: Any, signature: tuple[Any, ...]) -> Callable[..., Any]:
    # numba's cache misses edits to callees in other files, and jobs that add different entries
    # to one index at once can mix them up. So each source, processor and signature has its own.
    variant = FunctionType(function.__code__, function.__globals__)
    digest = hashlib.sha256(_build() + repr(signature).encode()).hexdigest()[:12]
    variant.__qualname__ = f"{function.__name__}_{digest}"
    dispatcher = numba.njit(fastmath={"contract", "reassoc"}, **_FLAGS)(variant)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        dispatcher.enable_caching()
        # numba's own loading first imports all that a compilation needs, which is most of a
        # small run's time.
        with global_compiler_lock, contextlib.suppress(AttributeError, OSError):
            if cached := dispatcher._cache._load_overload(signature, dispatcher.targetctx):
                dispatcher.add_overload(cached)
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@functools.cache
def _build() -> bytes:
    processor = binding.get_host_cpu_name() + binding.get_host_cpu_features().flatten()
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return processor.encode() + b"".join(path.read_bytes() for path in sources)


class _FirstCompilation(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._pending = [announce]

    def on_start(self, event: event.Event) -> None:
        while self._pending:
            self._pending.pop()()

    def on_end(self, event: event.Event) -> None:
        pass


@contextlib.contextmanager
def announcing_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Calls `announce` once, if a kernel is not in the cache."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield
