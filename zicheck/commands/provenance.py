"""What a result says about its input, options and software."""

import hashlib
import math
import os
import platform
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from zicheck.passes.groups import annotation_roles
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run
from zicheck.result import SCHEMA_VERSION, sample_name
from zicheck.version import __version__

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "h5py")
_MODEL_LIBRARIES = ("scvi", "torch")


def input_and_decoder(command: str, run: Run, margins: Margins) -> dict[str, Any]:
    dataset = run.dataset
    summary: dict[str, Any] = {
        "schema_version": SCHEMA_VERSION,
        "command": command,
        "sample": run.options.sample_name or sample_name(Path(dataset.place).absolute()),
        "input": {
            "file": dataset.place,
            "counts": dataset.counts_element,
            "cells": run.cells,
            "genes": len(run.genes),
            "total_counts": int(margins.totals[run.genes].sum()),
            "fingerprint": _fingerprint(run, margins),
            "notes": dataset.notes,
        },
    }
    if roles := annotation_roles(run, command):
        summary["annotations"] = roles
    if dataset.decoder is not None:
        info = dataset.decoder.info
        names = ("source", "family", "latent", "draws", "description")
        summary["decoder"] = {name: getattr(info, name) for name in names}
        summary["decoder"]["trained_on"] = _trained_on(run)
    return summary


def _trained_on(run: Run) -> str:
    held_out = run.dataset.held_out
    if held_out.unit is None:
        return "all" if run.decoder.info.source == "builtin" else "unknown"
    training = held_out.training_cells(run.cells)
    if held_out.unit == "cells" and training.all():
        return "all"
    return "some" if training.any() else "none"


def options_and_versions(run: Run) -> dict[str, Any]:
    options, decoder = run.options, run.dataset.decoder
    libraries = _LIBRARIES + _MODEL_LIBRARIES * bool(decoder and decoder.info.source == "scvi")
    return {
        "options": {
            field.name: _shown(getattr(options, field.name))
            for field in fields(options)
            if field.repr
        },
        "versions": {
            "zicheck": __version__,
            "python": platform.python_version(),
            **{
                name: str(sys.modules[name].__version__)
                for name in libraries
                if name in sys.modules
            },
        },
    }


def _shown(option: Any) -> Any:
    if isinstance(option, float) and not math.isfinite(option):
        return str(option)
    if isinstance(option, os.PathLike):
        return os.fspath(option)
    if isinstance(option, tuple):
        return [_shown(value) for value in option]
    if option is None or isinstance(option, str | int | float | np.generic):
        return option
    return f"<{type(option).__name__}>"


def _fingerprint(run: Run, margins: Margins) -> str:
    """A hash of the cells' and genes' names and totals. The genes' order does not change it."""
    names = run.dataset.genes[run.genes].astype(str)
    totals, nonzeros = margins.totals[run.genes], margins.nonzeros[run.genes]
    order = np.lexsort((nonzeros, totals, names))
    digest = hashlib.sha256(
        "\n".join([*names[order], *run.dataset.cells.tolist()]).encode(errors="replace")
    )
    for values in (totals[order], nonzeros[order], margins.library):
        digest.update(values.tobytes())
    return digest.hexdigest()[:32]


def json_ready(value: Any) -> Any:
    """Strict JSON values: no NumPy types, and None for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
