"""Each zero's probability of being an extra one, for a finished check."""

import re
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from zicheck import inputs
from zicheck.blocks import Dataset
from zicheck.commands import analyses
from zicheck.errors import InputError, UsageError, listing
from zicheck.execution import open_executor
from zicheck.location.extra_zeros import GeneFits, from_data, widened
from zicheck.matching import match_names
from zicheck.options import Options
from zicheck.passes.run import Run
from zicheck.result import ResultData

# The options that the means depend on.
_REPEATED = (
    *("counts", "mean", "theta", "alpha", "log_theta", "pi", "pi_logit", "scale_by_library"),
    *("model", "latent", "held_out", "genes_in", "by", "within", "covariates", "seed"),
)
_SAME_DATA = "Give extra_zeros() the data that were checked, with their raw counts."


def has_genes_in_excess(result: ResultData) -> bool:
    return bool(result.summary.get("gene_verdicts", {}).get("excess"))


def extra_zeros(result: ResultData, data: Any, given: dict[str, Any]) -> csr_array:
    """The result's cells × its genes. `given` are options that replace those of the check."""
    if "verdict" not in result.summary:
        raise UsageError("extra_zeros", "this result has no verdict", "Use the result of check.")
    if result.extra_zero_probabilities is not None:
        return result.extra_zero_probabilities.copy()
    genes, cells = result.tables["genes"], result.tables["cells"]
    if not has_genes_in_excess(result):
        return csr_array((len(cells), len(genes)), dtype=np.float32)
    if "zinb_scale" not in genes:
        raise UsageError("extra_zeros", "the result is from an older zicheck", "Run check again.")
    if data is None:
        problem = "a result that was loaded, or is large, does not hold the counts and means"
        raise UsageError("extra_zeros", problem, _SAME_DATA)

    options = _options_of(result, given)
    dataset = inputs.open_dataset(data, options)
    rows = _positions(cells["cell"], dataset, "cells")
    fits = GeneFits.in_excess(genes, _positions(genes["gene"], dataset, "genes"))
    with analyses.prepared(dataset, options) as ready, open_executor(options) as executor:
        run = Run(ready, options, executor)
        if run.decoder.info.source != (source := result.summary["decoder"]["source"]):
            problem = f"gives {run.decoder.info.source} means, and the check used {source} ones"
            raise InputError(dataset.place, problem, _SAME_DATA)
        matrix, library = from_data(run, fits)
    if not np.array_equal(library[rows], cells["library"]):
        raise InputError(dataset.place, "its cells' totals are not those checked", _SAME_DATA)
    return widened(matrix[rows], np.flatnonzero(genes["verdict"] == "excess"), len(genes))


def _options_of(result: ResultData, given: dict[str, Any]) -> Options:
    recorded = {name: result.summary["options"][name] for name in _REPEATED if name not in given}
    if lost := [name for name, value in recorded.items() if re.fullmatch(r"<\w+>", str(value))]:
        problem = f"the check was given an object as {listing(lost)}, which a result cannot keep"
        raise UsageError("extra_zeros", problem, f"Call extra_zeros(data, {lost[0]}=...).")
    if result.summary["options"]["genes"]:  # the parameters of the other genes may be NaN
        recorded["genes"] = result.tables["genes"]["gene"].tolist()
    return Options(**recorded | given)


def _positions(names: Any, dataset: Dataset, kind: str) -> np.ndarray:
    positions = match_names(names, getattr(dataset, kind), dataset.place, kind)
    if missing := (positions < 0).sum():
        raise InputError(dataset.place, f"lacks {missing:,} of the result's {kind}", _SAME_DATA)
    return positions
