"""Does the negative binomial explain the zeros in single-cell counts, and if not, why not?"""

import random
from importlib import import_module
from typing import TYPE_CHECKING, Any

from zicheck.catalogue import ANALYSES
from zicheck.errors import InputError, UsageError, ZicheckError
from zicheck.version import __version__

if TYPE_CHECKING:
    from zicheck import pl
    from zicheck.api import *  # noqa: F403

_FUNCTIONS = (*ANALYSES, "batch", "export", "gate", "inspect", "load", "versus")
__all__ = ["InputError", "UsageError", "ZicheckError", "__version__", "pl"]
__all__ += ["Batch", "Result", *_FUNCTIONS]  # noqa: F405


def __getattr__(name: str) -> Any:
    """Imports the API at its first use, so that `zicheck --help` loads no numeric library."""
    if name not in __all__:
        raise AttributeError(f"module 'zicheck' has no attribute {name!r}")
    state = random.getstate()  # importing rich draws random numbers; keep the caller's sequence
    module = import_module("zicheck.pl" if name == "pl" else "zicheck.api")
    random.setstate(state)
    globals()[name] = module if name == "pl" else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
