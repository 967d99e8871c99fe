"""A decoder whose parameters the user's own object returns."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from zicheck.blocks import DecoderInfo, Parameters
from zicheck.decoders.stored import (
    DISPERSIONS,
    INFLATIONS,
    ROLES,
    Labels,
    block_parameters,
    checked_values,
    family_of,
)
from zicheck.errors import InputError
from zicheck.matching import match_names
from zicheck.readers.objects import as_array
from zicheck.readers.source import describe_shape
from zicheck.storage.resources import Once


class CustomDecoder:
    """The user's `parameters(start, stop)`, called by one thread at a time."""

    def __init__(self, model: Any, labels: Labels, cells: int, scale: bool) -> None:
        name = getattr(model, "__name__", type(model).__name__)
        self._place = f"model {name}"
        self._call = getattr(model, "parameters", model)
        self._labels = labels
        self._scale = scale
        self._lock: Once[threading.Lock] = Once()
        first = self._request(0, min(cells, 2))
        self._roles = set(first)
        dispersion: Any = next((role for role in DISPERSIONS if role in first), "missing")
        is_per_gene = dispersion in first and len(first[dispersion]) == 1
        self.info = DecoderInfo(
            source="custom",
            family=family_of(
                not (is_per_gene and not first[dispersion].any()),
                any(role in first for role in INFLATIONS),
            ),
            description=f"{', '.join(first)} from {name}",
            dispersion=dispersion,
            per_cell_means=scale or len(first["mean"]) == min(cells, 2),
        )

    def _request(self, start: int, stop: int) -> dict[str, np.ndarray]:
        """Calls the user's model, and checks all that it returns."""
        advice = (
            "parameters(start, stop) must return a mapping with `mean`, at most one of `theta`,"
            " `alpha` and `log_theta`, and at most one of `pi` and `pi_logit`: each a number,"
            " one value per gene, or cells × genes."
        )
        with self._lock.get(threading.Lock):
            try:
                given = self._call(start, stop)
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next:
                    raise  # from inside the user's code, where the traceback helps
                raise InputError(self._place, f"cannot be called ({error})", advice) from error
            if not isinstance(given, Mapping):
                raise InputError(self._place, f"returned a {type(given).__name__}", advice)
            # Copies, since a model may fill the same buffers at its next call.
            arrays = {
                role: np.array(as_array(self._matched_by_name(role, values, start, stop)), ndmin=2)
                for role, values in given.items()
                if values is not None
            }
        clash = any(len(arrays.keys() & roles) > 1 for roles in (DISPERSIONS, INFLATIONS))
        if clash or "mean" not in arrays or arrays.keys() - ROLES:
            raise InputError(self._place, f"returned {', '.join(map(str, arrays))}", advice)
        cells, genes = stop - start, len(self._labels.genes)
        for role, values in arrays.items():
            shapes = ((cells, genes), (1, genes), (1, 1))
            if values.shape not in shapes or values.dtype.kind not in "iuf":
                problem = (
                    f"returned {role} as {describe_shape(values.shape)} of {values.dtype}"
                    f" for {cells:,} cells and {genes:,} genes"
                )
                raise InputError(self._place, problem, advice)
            values = np.broadcast_to(values, (len(values), genes)) if values.size == 1 else values
            first = start if len(values) == cells else None
            arrays[role] = checked_values(
                role, values, f"{self._place}:{role}", self._labels, first
            )
        return arrays

    def _matched_by_name(self, role: str, values: Any, start: int, stop: int) -> Any:
        """Puts a labelled Series or DataFrame in the order of the counts."""
        if not isinstance(values, pd.Series | pd.DataFrame):
            return values
        wanted = {values.ndim - 1: ("gene", self._labels.genes)}
        if values.ndim == 2 and len(values) > 1 and self._labels.cells is not None:
            wanted[0] = "cell", self._labels.cells[start:stop]
        for axis, (kind, names) in wanted.items():
            labels = values.axes[axis]
            if pd.api.types.is_integer_dtype(labels) or np.array_equal(labels, names):
                continue
            positions = match_names(names, labels, f"{self._place}:{role}", f"{kind}s")
            if positions.min() < 0:
                advice = "Label them as the counts are, or return arrays in the counts' order."
                problem = f"returned {role} without {kind} {names[positions.argmin()]}"
                raise InputError(self._place, problem, advice)
            values = values.take(positions, axis=axis)
        return values

    def parameters(self, start: int, stop: int, counts: csr_array) -> Parameters:
        arrays = self._request(start, stop)
        if arrays.keys() != self._roles:
            problem = f"returned other parameters for cells {start:,} to {stop:,} than at first"
            raise InputError(self._place, problem, "Return the same keys for every range.")
        alpha = arrays.get(self.info.dispersion, np.zeros((1, counts.shape[1])))
        pi = arrays.get("pi", arrays.get("pi_logit"))
        return block_parameters(arrays["mean"], alpha, pi, counts, self._scale)
