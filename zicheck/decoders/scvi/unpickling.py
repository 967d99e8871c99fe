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
# The training history's tables, as pandas 2 and 3 name their parts, and Pyro's parameter store.
_UNNEEDED = re.compile(
    r"builtins\.slice|torch\.distributions\.constraints\._[A-Z]\w*"
    r"|pandas\.(\w+\.)*(DataFrame|Series|\w*Index|\w*BlockManager|StringDtype|\w*StringArray)"
    r"|pandas\._libs\.(internals\._unpickle_block|arrays\.__pyx_unpickle_NDArrayBacked)"
    r"|pyarrow\.lib\.(_restore_array|py_buffer|type_for_alias)"
)
_TRUST = "If you trust whoever made the file, add --trust-model, which lets it run any code."


class _Ignored:
    """Stands in for an object that is not needed, so that its class is never touched."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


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
    allowed = _ALLOWED | ignored
    if refused := sorted(set(named) - set(allowed)):
        problem = f"opening it would run {', '.join(refused[:10])}, which zicheck does not allow"
        raise InputError(str(path), problem, _TRUST)
    with torch.serialization.safe_globals([(value, name) for name, value in allowed.items()]):
        return torch.load(path, map_location="cpu", weights_only=True)
