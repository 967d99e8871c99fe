"""Opens the scvi-tools model that the options name, if they name one."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from zicheck.decoders.scvi import open_model
from zicheck.errors import InputError
from zicheck.options import Options


def scvi_model(options: Options) -> Any:
    model = options.model
    saved = isinstance(model, str | os.PathLike) and model != "builtin"
    if not saved and not hasattr(model, "module"):
        return None
    return open_model(model, options.trust_model)


def counts_beside_model(data: Any, options: Options) -> tuple[Any, Options]:
    """A model's folder, given as the data, stands for the counts saved in it and for the model."""
    if not isinstance(data, str | os.PathLike) or not any(Path(data).glob("*model.pt")):
        return data, options
    if options.model is None:
        options = replace(options, model=data)
    saved = scvi_model(replace(options, model=data)).saved_data
    if saved is None:
        advice = f"Name the counts first: zicheck COUNTS.h5ad --model {data}"
        raise InputError(os.fspath(data), "is a model, saved without its counts", advice)
    return saved, options
