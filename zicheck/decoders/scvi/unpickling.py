"""Reads model.pt, which is a pickle, without running code that it names."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy._core import multiarray

from zicheck.errors import InputError

_ALLOWED: dict[str, Any] = {
    "builtins.bytes": bytes,
    "builtins.dict": dict,
    "builtins.list": list,
    "numpy.dtype": np.dtype,
    "numpy.ndarray": np.ndarray,
    "collections.defaultdict": lambda *factory: {},
    **{
        f"numpy.{core}.multiarray.{name}": getattr(multiarray, name)
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    },
    **{f"numpy.dtypes.{name}": getattr(np.dtypes, name) for name in np.dtypes.__all__},
}
# The parts of the training history's tables, in any version of pandas, and Pyro's parameter store.
_UNNEEDED = re.compile(
    r"builtins\.slice|functools\.partial|torch\.distributions\.constraints\._[A-Z]\w*"
    r"|pandas\.(\w+\.)*(DataFrame|Series|\w*Index|StringDtype|\w*StringArray)"
    r"|pandas\.(core\.internals|_libs)\.[\w.]+"
    r"|pyarrow\.lib\.(_restore_array|py_buffer|type_for_alias)"
)
_TRUST = "If you trust whoever made the file, add --trust-model, which lets it run any code."


class _Ignored:
    """Stands in for an object that is not needed, so that its class is never touched."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass

    def __call__(self, *arguments: object) -> "_Ignored":
        return self


# pandas 1.3 pickles a `partial` and then calls it. PyTorch calls only the very objects that it was
# told to allow, so every `partial` becomes this one.
_IGNORED_CALL = _Ignored()


def unpickle(path: Path, trust: bool) -> Any:
    try:
        if trust:
            return torch.load(path, map_location="cpu", weights_only=False)
        return _restricted(path)
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        # PyTorch's own text goes on to recommend unrestricted loading.
        cause = str(error.__context__ or error).strip().split("\n")[0].split(". ")[0][:200]
        advice = "Give a folder written by model.save(), or copy it again if it was cut short."
        raise InputError(
            str(path), f"cannot be read as a saved scvi-tools model ({cause})", advice
        ) from error


def _restricted(path: Path) -> Any:
    named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    ignored = {name: _Ignored for name in named if _UNNEEDED.fullmatch(name)}
    allowed = _ALLOWED | ignored | {"functools.partial": lambda *arguments: _IGNORED_CALL}
    if refused := sorted(set(named) - set(allowed)):
        problem = f"opening it would run {', '.join(refused[:10])}, which zicheck does not allow"
        raise InputError(str(path), problem, _TRUST)
    allowed |= {"zicheck.ignored": _Ignored, "zicheck.ignored_call": _IGNORED_CALL}
    with torch.serialization.safe_globals([(value, name) for name, value in allowed.items()]):
        saved = torch.load(path, map_location="cpu", weights_only=True)
    if _holds_stand_in(saved["attr_dict"]["init_params_"] if "attr_dict" in saved else ()):
        problem = "the model was built with a function or table, which zicheck does not unpickle"
        raise InputError(str(path), problem, _TRUST)
    return saved


def _holds_stand_in(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_stand_in, value.values() if isinstance(value, dict) else value))
    return isinstance(value, _Ignored)
