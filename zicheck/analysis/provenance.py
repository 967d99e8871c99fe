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

from zicheck.analysis.job import Job
from zicheck.result import SCHEMA_VERSION, sample_name
from zicheck.version import __version__

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "h5py")
_MODEL_LIBRARIES = ("scvi", "torch")


def heading(command: str, job: Job) -> dict[str, Any]:
    dataset = job.dataset
    summary: dict[str, Any] = {
        "schema_version": SCHEMA_VERSION,
        "command": command,
        "sample": job.options.sample_name or sample_name(Path(dataset.place).absolute()),
        "input": {
            "file": dataset.place,
            "counts": dataset.counts_element,
            "cells": job.cells,
            "genes": len(job.genes),
            "total_counts": int(job.margins.totals[job.genes].sum()),
            "fingerprint": _fingerprint(job),
            "notes": dataset.notes,
        },
    }
    if dataset.decoder is not None:
        info = dataset.decoder.info
        summary["decoder"] = {
            **{
                name: getattr(info, name)
                for name in ("source", "family", "latent", "draws", "description")
            },
            "trained_on": _trained_on(job),
        }
    return summary


def _trained_on(job: Job) -> str:
    held_out = job.dataset.held_out
    if held_out is None:
        return "all" if job.decoder.info.source == "builtin" else "unknown"
    if isinstance(held_out, np.ndarray) and (held_out.all() or not held_out.any()):
        return "none" if held_out[0] else "all"
    return "some"


def closing(job: Job) -> dict[str, Any]:
    options, decoder = job.options, job.dataset.decoder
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


def _fingerprint(job: Job) -> str:
    """Of the names and the totals of cells and genes, whatever the genes' order."""
    names = job.dataset.genes[job.genes].astype(str)
    totals, nonzeros = job.margins.totals[job.genes], job.margins.nonzeros[job.genes]
    order = np.lexsort((nonzeros, totals, names))
    digest = hashlib.sha256("\n".join([*names[order], *job.dataset.cells]).encode(errors="replace"))
    for values in (totals[order], nonzeros[order], job.margins.library):
        digest.update(values.tobytes())
    return digest.hexdigest()[:32]


def plain(value: Any) -> Any:
    """Strict JSON values: no NumPy types, and None for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
