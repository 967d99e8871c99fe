"""The settings of one run, shared by the command line and the Python API."""

import numbers
import os
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from zicheck import limits
from zicheck.errors import UsageError

# A path in the file, a bare name, another file or OTHER_FILE:path; in Python also an array.
Element = Any
# Called with a stage's name, the work done and the work in all.
Progress = Callable[[str, int, int], None]

CHOICES: dict[str, tuple[str, ...]] = {
    "latent": ("fixed", "posterior"),
    "genes_in": ("rows", "columns"),
    "method": ("ml", "moments"),
}
# Words that an option takes in any letter case, in place of a path or an element.
KEYWORDS = {"model": ("builtin",), "offset": ("decoder", "library", "none")}
# How a mask or a sample sheet may spell true and false, in lower case.
TRUTH_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "0", "0.0"), False),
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


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise UsageError(
            flag(name), f"{_shown(value)} is not a choice", f"Give {' or '.join(choices)}."
        )
    return value.lower()


def require_switch(name: str, value: Any) -> bool:
    """Refuses anything but a boolean, since the text "false" would count as true."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise UsageError(flag(name), f"{_shown(value)} is not true or false", "Give True or False.")
    return bool(value)


def _number(name: str, value: Any) -> float:
    whole = OPTION_TYPES[name] is int
    low, high = _RANGES[name]
    advice = f"Give a {'whole ' * whole}number from {low:,} to {high:,}."
    if isinstance(value, bool) or not isinstance(
        value, numbers.Integral if whole else numbers.Real
    ):
        problem = f"{_shown(value)} is not {'an integer' if whole else 'a number'}"
        raise UsageError(flag(name), problem, advice)
    number: Any = value
    if not low <= number <= high:
        raise UsageError(flag(name), f"{value} is out of range", advice)
    return int(number) if isinstance(value, numbers.Integral) else float(number)


def _shown(value: Any) -> str:
    is_plain = value is None or isinstance(value, str | numbers.Number)
    return repr(value) if is_plain else f"a value of type {type(value).__name__}"


def _gene_choice(value: Any) -> tuple[Any, ...]:
    """Names, or a mask. A boolean Series indexed by gene names becomes the names that it marks."""
    if value is None or isinstance(value, str | os.PathLike):
        return () if value is None else (os.fspath(value),)
    if not isinstance(value, Iterable) or getattr(value, "ndim", 1) != 1:
        advice = "Give gene names, a boolean for each gene, or the name of such an annotation."
        raise UsageError("--genes", f"{_shown(value)} is not a list of genes", advice)
    return _listed_genes(value)


def _listed_genes(value: Any) -> tuple[Any, ...]:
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


def _checked(name: str, value: Any) -> Any:
    """One option's value in its usual form. Elements are checked later, against the data."""
    if isinstance(value, str) and not value:
        raise UsageError(flag(name), "is empty", "Give a value, or leave the option out.")
    if name in CHOICES:
        return choice(name, value, CHOICES[name])
    if OPTION_TYPES[name] is bool:
        return require_switch(name, value)
    if OPTION_TYPES[name] in (int, float):
        return _number(name, value)
    if OPTION_TYPES[name] is list:
        return _gene_choice(value) if name == "genes" else _annotation_names(name, value)
    if name == "within" and not isinstance(value, str):
        raise _not_a_name(name)
    if name == "sample_name" and not isinstance(value, str):
        raise UsageError(flag(name), f"{_shown(value)} is not text", "Give a string.")
    if name == "progress" and not callable(value):
        advice = "Give a function of a stage's name, the work done and the work in all."
        raise UsageError(name, f"{_shown(value)} is not a function", advice)
    if name == "model" and not _is_model(value):
        advice = "Give one: a saved model's folder, `builtin`, a scvi-tools model or a function."
        raise UsageError(flag(name), f"{_shown(value)} is not a model", advice)
    is_keyword = isinstance(value, str) and value.lower() in KEYWORDS.get(name, ())
    return value.lower() if is_keyword else value


def _is_model(value: Any) -> bool:
    is_object = hasattr(value, "module") or hasattr(value, "parameters")
    return isinstance(value, str | os.PathLike) or callable(value) or is_object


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
        for each in fields(self):
            if (value := getattr(self, each.name)) is not each.default:
                object.__setattr__(self, each.name, _checked(each.name, value))
        self._at_most_one("theta", "alpha", "log_theta")
        self._at_most_one("pi", "pi_logit")
        for name in ("mean", "theta", "alpha", "log_theta", "pi", "pi_logit"):
            self._at_most_one("model", name)
        if self.memory < limits.MIN_MEMORY:
            advice = "Give at least 64M, with a unit, such as 500M or 8G."
            raise UsageError("--max-memory", f"{self.max_memory} is too little", advice)

    def is_set(self, name: str) -> bool:
        """Whether an option differs from its default."""
        value, default = getattr(self, name), getattr(Options, name)
        return value is not None if default is None else value != default

    def notify(self, message: str) -> None:
        """Tells the user through `progress`, or else with a warning."""
        if self.progress:
            self.progress(message, 0, 0)
        else:
            warnings.warn(message, stacklevel=2)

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


_PLAIN_TYPES: dict[Any, type] = {
    bool: bool,
    int: int,
    int | None: int,
    float: float,
    float | None: float,
    str | Sequence[str]: list,
}
# How each option is read from text, on the command line or in a sample sheet.
OPTION_TYPES: dict[str, type] = {
    each.name: _PLAIN_TYPES.get(each.type, str) for each in fields(Options)
}
