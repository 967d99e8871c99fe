"""Does the negative binomial explain the zeros in single-cell counts, and if not, why not?"""

import random
from importlib import import_module
from typing import TYPE_CHECKING, Any

from zicheck.errors import InputError, UsageError, ZicheckError
from zicheck.version import __version__

if TYPE_CHECKING:
    from zicheck import pl
    from zicheck.api import (
        Result,
        check,
        compare,
        d0,
        export,
        gate,
        inspect,
        load,
        residuals,
        simulate,
        versus,
        zeros,
    )

__all__ = [
    "InputError",
    "Result",
    "UsageError",
    "ZicheckError",
    "__version__",
    "check",
    "compare",
    "d0",
    "export",
    "gate",
    "inspect",
    "load",
    "pl",
    "residuals",
    "simulate",
    "versus",
    "zeros",
]


def __getattr__(name: str) -> Any:
    """Imports the API at its first use, so that `zicheck --help` loads no numeric library."""
    if name not in __all__:
        raise AttributeError(f"module 'zicheck' has no attribute {name!r}")
    state = random.getstate()  # importing rich draws from it, maybe after the caller's seed
    module = import_module("zicheck.pl" if name == "pl" else "zicheck.api")
    random.setstate(state)
    globals()[name] = module if name == "pl" else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
