"""The settings of one run, shared by the command line and the Python API."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from zicheck import limits
from zicheck.errors import UsageError

# A path in the file, a bare name, another file or OTHER_FILE:path; in Python also an array.
Element = Any
# Called with a stage's name, the work done and the work in all.
Progress = Callable[[str, int, int], None]

_CHOICES = {
    "latent": (None, "fixed", "posterior"),
    "genes_in": (None, "rows", "columns"),
    "method": ("ml", "moments"),
}
_RANGES = {
    "replicates": (1, limits.MAX_REPLICATES),
    "bootstrap": (0, limits.MAX_REPLICATES),
    "seed": (0, 2**63 - 1),
    "threads": (1, limits.MAX_THREADS),
    "fdr": (1e-12, 0.5),
    "min_mean": (0, 1e9),
    "min_nonzero": (1, limits.MAX_CELLS),
    "min_pi": (0, 1),
    "min_extra_zeros": (0, limits.MAX_CELLS),
    "min_gain": (0, 1e3),
    "clear_pi": (0, 1),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _gene_choice(value: Any) -> tuple[Any, ...]:
    """A mask with the genes' names for an index becomes those names."""
    if value is None or isinstance(value, str):
        return () if value is None else (value,)
    masked = hasattr(value, "iloc") and value.dtype.kind == "b"
    if masked and value.index.is_unique and value.index.dtype.kind not in "iu":
        value = value[value].index
    genes = tuple(value)
    if not genes and not isinstance(value, tuple):
        raise UsageError("--genes", "leaves no gene", "Choose at least one, or leave it out.")
    return genes


def _annotation_names(option: str, value: Any) -> tuple[str, ...]:
    if value is None or isinstance(value, str):
        return () if value is None else (value,)
    if hasattr(value, "iloc") or not isinstance(value, Iterable):
        raise _not_a_name(option)
    names = tuple(value)
    if not all(isinstance(name, str) for name in names):
        raise _not_a_name(option)
    return names


def _not_a_name(option: str) -> UsageError:
    advice = "Put the values in a column of obs, and give its name."
    return UsageError(flag(option), "takes the name of an annotation", advice)


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Every option of docs/options.md, under the same name."""

    counts: Element = None
    mean: Element = None
    theta: Element = None
    alpha: Element = None
    log_theta: Element = None
    pi: Element = None
    pi_logit: Element = None
    scale_by_library: bool = False
    model: Any = None
    trust_model: bool = False
    latent: Literal["fixed", "posterior"] | None = None
    held_out: Element = None
    genes: str | Sequence[str] = ()
    genes_in: Literal["rows", "columns"] | None = None

    by: str | Sequence[str] = ()
    within: str | None = None
    covariates: str | Sequence[str] = ()
    replicates: int = 500
    bootstrap: int = 0
    seed: int = 0
    method: Literal["ml", "moments"] = "ml"
    offset: Element = None

    fdr: float = 0.01
    min_mean: float = 0.1
    min_nonzero: int = 5
    min_pi: float = 0.02
    min_extra_zeros: float = 3
    min_gain: float = 0.0005
    clear_pi: float = 0.1

    sample_name: str | None = None
    threads: int | None = None
    max_memory: int | str = limits.DEFAULT_MEMORY
    scheduler: Any = None
    progress: Progress | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "genes", _gene_choice(self.genes))
        for name in ("by", "covariates"):
            object.__setattr__(self, name, _annotation_names(name, getattr(self, name)))
        if self.within is not None and not isinstance(self.within, str):
            raise _not_a_name("within")
        self._at_most_one("theta", "alpha", "log_theta")
        self._at_most_one("pi", "pi_logit")
        for name in ("mean", "theta", "alpha", "log_theta", "pi", "pi_logit"):
            self._at_most_one("model", name)
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                allowed = " or ".join(filter(None, choices))
                raise UsageError(flag(name), f"{value!r} is not a choice", f"Give {allowed}.")
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                advice = f"Give a number from {low:,} to {high:,}."
                raise UsageError(flag(name), f"{value} is out of range", advice)
        if self.memory < limits.MIN_MEMORY:
            advice = "Give at least 64M, with a unit, such as 500M or 8G."
            raise UsageError("--max-memory", f"{self.max_memory} is too little", advice)

    def _at_most_one(self, *names: str) -> None:
        given = [flag(name) for name in names if getattr(self, name) is not None]
        if len(given) > 1:
            raise UsageError(" and ".join(given), "these exclude each other", "Give one of them.")

    @property
    def memory(self) -> int:
        """`max_memory` in bytes."""
        size = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])i?)?b?", str(self.max_memory).lower())
        if size is None:
            problem = f"{self.max_memory!r} is not a size"
            raise UsageError("--max-memory", problem, "Give one such as 500M or 8G.")
        return int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " "))

    @property
    def cores(self) -> int:
        """`threads`, or else the cores that this process may use."""
        if self.threads is not None:
            return self.threads
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
