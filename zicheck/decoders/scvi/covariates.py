"""What a model needs to know of each cell beside its counts, coded as it was in training."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from zicheck.decoders.scvi.checkpoint import Checkpoint
from zicheck.errors import InputError

Annotation = Callable[[str], Any]


def read_covariates(model: Checkpoint, cells: int, annotation: Annotation) -> dict[str, np.ndarray]:
    """Arrays of cells × columns, under the names of scvi-tools' registry."""

    def read(key: str) -> Any:
        try:
            return annotation(key)
        except InputError as error:
            problem = f"the model needs {key}: {error.problem}"
            advice = f"Give the data that the model was set up with. {error.advice}"
            raise InputError(error.place, problem, advice) from error

    def factor(name: str, is_used: bool = True) -> np.ndarray:
        key = model.setup(f"{name}_key")
        if key is None or not is_used:
            return np.zeros((cells, 1), dtype=np.int64)
        return _codes(model, key, read(key), model.state(name)["categorical_mapping"])[:, None]

    found = {
        "batch": factor("batch"),
        "labels": factor("labels", model.arguments.get("dispersion") == "gene-label"),
    }
    if mappings := model.state("extra_categorical_covs").get("mappings"):
        keys = model.setup("categorical_covariate_keys")
        columns = [_codes(model, key, read(key), mappings[key]) for key in keys]
        found["extra_categorical_covs"] = np.column_stack(columns)
    if model.state("extra_continuous_covs"):
        keys = model.setup("continuous_covariate_keys")
        columns = [_numbers(model, key, read(key)) for key in keys]
        found["extra_continuous_covs"] = np.column_stack(columns)
    if key := model.setup("size_factor_key"):
        found["size_factor"] = _numbers(model, key, read(key), signed=False)[:, None]
    if model.kind == "TOTALVI":
        key = model.element("proteins")
        found["proteins"] = _proteins(model, key, read(key))
        # The panel selects only a prior of the proteins' background.
        found["panel"] = np.zeros((cells, 1), dtype=np.int64)
    return found


def _listed(names: Iterable[Any]) -> str:
    shown = [repr(str(name)) for name in names]
    return ", ".join(shown[:8]) + (f" and {len(shown) - 8} more" if len(shown) > 8 else "")


def _codes(model: Checkpoint, key: str, values: pd.Series, known: np.ndarray) -> np.ndarray:
    positions, seen = pd.factorize(np.asarray(values, dtype=object), use_na_sentinel=False)
    # A file may hold as text the categories that were numbers in training, or the reverse.
    code = {form: at for at, name in enumerate(known) for form in (str(name), name)}
    codes = np.array([code.get(name, code.get(str(name), -1)) for name in seen], dtype=np.int64)
    if (codes < 0).any():
        problem = f"{key} holds {_listed(seen[codes < 0])}, but the model knows {_listed(known)}"
        advice = "Leave those cells out, or extend the model to them with load_query_data."
        raise InputError(model.place, problem, advice)
    return codes[positions]


def _numbers(model: Checkpoint, key: str, values: Any, signed: bool = True) -> np.ndarray:
    try:
        numbers = np.asarray(values, dtype=np.float32)
    except (TypeError, ValueError):
        numbers = np.array(np.nan, dtype=np.float32)
    if not np.isfinite(numbers).all() or (not signed and (numbers < 0).any()):
        faults = "text or missing values" if signed else "text, missing or negative values"
        problem = f"the model needs numbers in {key}, which holds {faults}"
        raise InputError(model.place, problem, "Restore the values that it was trained with.")
    return numbers


def _proteins(model: Checkpoint, key: str, values: Any) -> np.ndarray:
    names = list(model.state("proteins")["column_names"])
    is_named = isinstance(values, pd.DataFrame) and values.columns.is_unique
    if is_named and set(names) <= set(values.columns):
        values = values[names]
    elif is_named and all(isinstance(name, str) for name in (*names, *values.columns)):
        missing = next(name for name in names if name not in values.columns)
        problem = f"the model has the protein {missing}, but {key} has not"
        raise InputError(model.place, problem, "Give the proteins that it was trained with.")
    if values.shape[1:] != (len(names),):
        problem = f"the model has {len(names)} proteins, but {key} has shape {values.shape}"
        raise InputError(model.place, problem, "Give the proteins that it was trained with.")
    return _numbers(model, key, values.toarray() if issparse(values) else values, signed=False)
