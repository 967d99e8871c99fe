"""The rows of families.tsv and frequencies.tsv for a batch of genes."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from zicheck.execution import advance
from zicheck.families import FAMILIES, FAMILIES_ON_MEANS
from zicheck.families.design import Design
from zicheck.families.family import FamilyFit, Fits
from zicheck.families.moments import by_moments
from zicheck.families.pooled import pooled_batches
from zicheck.families.predictions import CLASS_STARTS, Prediction, count_classes
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows
from zicheck.maths.likelihood import COUNTS, POSITIVES, ZEROS
from zicheck.passes.gather import BATCH_ENTRIES

Tables = dict[str, dict[str, np.ndarray]]
Model = Design | Literal["moments"] | None  # None: by likelihood, without covariates

_TOLERANCE = 1e-7
_POISSON_LIMIT, _LOG_SERIES_LIMIT = 1e-8, 1e4  # an alpha outside them is on a boundary


class Genes(NamedTuple):
    numbers: np.ndarray  # their positions among the checked genes
    counts: np.ndarray  # [genes, cells]
    exposure: np.ndarray
    exposure_is_mean: bool = True  # of a decoder or the built-in model; else a size factor

    @property
    def certain_zeros(self) -> np.ndarray:
        """Zeros where the offset is 0. They are counted in the tables, but not fitted."""
        certain = (self.counts == 0) & (self.exposure == 0)
        return certain.view(np.uint8).sum(axis=1, dtype=np.int32)


def fit_cells(model: Model, genes: Genes) -> list[Tables]:
    rows = Rows.of_cells(genes.counts, genes.exposure)
    return [_tables(model, genes.numbers, rows, genes.certain_zeros, genes.exposure_is_mean)]


def fit_pooled(model: Model, genes: Genes) -> list[Tables]:
    certain = genes.certain_zeros
    return [
        _tables(model, genes.numbers[some], rows, certain[some], genes.exposure_is_mean)
        for some, rows in pooled_batches(genes.counts, genes.exposure, BATCH_ENTRIES)
    ]


def _tables(
    model: Model, genes: np.ndarray, rows: Rows, certain: np.ndarray, on_means: bool
) -> Tables:
    values, numbers = rows.histogram[:, 0], rows.histogram[:, 1]
    zeros = rows.total(ZEROS) + certain
    entries = zeros + rows.total(POSITIVES)
    cells = np.maximum(entries, 1)
    mean = rows.total(COUNTS) / cells
    squares = np.vecdot(numbers, (values - mean[:, None]) ** 2) + zeros * mean**2
    observed = {
        "gene": genes,
        "method": np.array(["moments" if model == "moments" else "ml"], object).repeat(len(rows)),
        "cells": entries.round(),
        "observed_mean": mean,
        "observed_variance": squares / cells,
        "observed_zeros": zeros,
    }
    if isinstance(model, str):
        regression = Regression(rows)
        fits = by_moments(regression, mean, observed["observed_variance"])
    else:
        design = model or Design(np.empty((rows.data.shape[2], 0)))
        regression = Regression(rows, design, tolerance=_TOLERANCE)
        fitted = Fits(regression)
        fits = (fitted[family] for family in (FAMILIES_ON_MEANS if on_means else FAMILIES))

    largest, constant = values.max(axis=1).astype(np.int64), rows.constant()
    gene, place = listed = np.nonzero(
        np.arange(len(CLASS_STARTS)) < count_classes(largest)[:, None]
    )
    frequencies, families = {"gene": genes[gene], **_observed(rows, zeros, gene, place)}, []
    for fit in fits:
        prediction = fit.family.predict(regression, fit, certain)
        families.append(observed | _describe(fit, prediction, rows, constant))
        valid = np.broadcast_to(fit.valid, len(rows))[gene]
        expected = prediction.frequencies(largest)[listed]
        frequencies[fit.family.name] = np.where(valid, expected, np.nan)
    advance(len(rows))
    interleaved = {
        name: np.column_stack([family[name] for family in families]).ravel() for name in families[0]
    }
    return {"families": interleaved, "frequencies": frequencies}


def _describe(
    fit: FamilyFit, prediction: Prediction, rows: Rows, constant: np.ndarray
) -> dict[str, np.ndarray]:
    status, unknown = _status(fit, rows), np.full(len(rows), np.nan)
    loglik = fit.counts.loglik + constant + (fit.hurdle.loglik if fit.hurdle else 0)
    alpha = fit.counts.alpha if fit.family.dispersed else unknown
    parameters = {
        "theta": 1 / np.where(alpha > 0, alpha, np.nan),
        "alpha": alpha,
        "pi": fit.counts.pi if fit.family.inflated else unknown,
        "aic": 2 * fit.n_params - 2 * loglik,
        "bic": np.log(np.maximum(rows.weights.sum(axis=1), 1)) * fit.n_params - 2 * loglik,
    }
    predicted = {
        "mean": prediction.mean,
        "component_mean": prediction.component_mean,
        "variance": prediction.variance,
        "loglik": loglik,
    }
    zeros = {
        "zero_fraction": prediction.zeros / prediction.cells,
        "expected_zeros": prediction.zeros,
    }
    empty = status == "all_zero"
    values = {name: np.where(empty, np.nan, value) for name, value in parameters.items()}
    values |= {name: np.where(empty, 0, value) for name, value in predicted.items()}
    values |= {name: np.where(empty, value.round(), value) for name, value in zeros.items()}
    return {
        "family": np.array([fit.family.name], object).repeat(len(rows)),
        **{name: np.where(fit.valid, value, np.nan) for name, value in values.items()},
        "n_params": fit.n_params,
        "status": status,
    }


def _status(fit: FamilyFit, rows: Rows) -> np.ndarray:
    family, counts, hurdle = fit.family, fit.counts, fit.hurdle is not None
    converged = counts.converged & (fit.hurdle.converged if fit.hurdle else True)
    reasons = {
        "all_zero": rows.total(POSITIVES) == 0,
        "variance_below_mean": ~np.asarray(fit.valid),
        "not_converged": ~converged,
        "no_zeros": (family.inflated or hurdle) & (rows.total(ZEROS) == 0),
        "only_ones": hurdle & (rows.total(COUNTS) == rows.total(POSITIVES)),
        "boundary_pi_zero": family.inflated & (counts.kappa == 0),
        "boundary_theta_infinite": family.dispersed & (counts.alpha < _POISSON_LIMIT),
        "boundary_theta_zero": counts.alpha > _LOG_SERIES_LIMIT,
    }
    applies = np.ones((len(reasons) + 1, len(rows)), bool)
    for row, reason in zip(applies, reasons.values(), strict=False):
        row[:] = reason
    return np.array([*reasons, "ok"], object)[applies.argmax(axis=0)]


def _observed(
    rows: Rows, zeros: np.ndarray, gene: np.ndarray, place: np.ndarray
) -> dict[str, np.ndarray]:
    """The cells in class `place` of each `gene`. A gene's last class has no upper end."""
    values, numbers = rows.histogram[:, 0], rows.histogram[:, 1]
    observed = np.zeros((len(rows), len(CLASS_STARTS)))
    classes = np.searchsorted(CLASS_STARTS, values, side="right") - 1
    np.add.at(observed, (np.arange(len(rows))[:, None], classes), numbers)
    observed[:, 0] = zeros
    following = CLASS_STARTS[np.roll(place, -1)]
    return {
        "count": CLASS_STARTS[place],
        "count_to": np.where(following > 0, following - 1, np.nan),
        "observed": observed[gene, place],
    }


def concatenated(
    parts: Iterable[Tables], names: np.ndarray, twins: np.ndarray | None = None
) -> Tables:
    """The batches' tables as one, in the order of the genes and with their names.

    `twins` gives the fitted gene whose rows each gene gets; by default itself.
    """
    parts, tables = list(parts), {}
    twins = np.arange(len(names)) if twins is None else twins
    for name, first in parts[0].items():
        fitted = np.concatenate([part[name]["gene"] for part in parts])
        numbers = np.bincount(fitted, minlength=len(names))
        ends, sizes = numbers.cumsum()[twins], numbers[twins]
        places = np.arange(sizes.sum()) + np.repeat(ends - sizes.cumsum(), sizes)
        order = np.argsort(fitted, kind="stable")[places]
        tables[name] = {
            column: np.concatenate([part[name].pop(column) for part in parts])[order]
            for column in list(first)
        }
        tables[name]["gene"] = np.repeat(names, sizes)
    return tables
