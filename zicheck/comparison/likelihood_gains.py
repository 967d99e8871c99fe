"""What each richer family gains for each gene, with the pattern of its means held fixed."""

from dataclasses import replace

import numpy as np

from zicheck.families.family import Fit
from zicheck.families.heavy_tail import HeavyTailFit, fit_heavy_tail, row_logliks
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows

LIKELIHOODS = ("poisson", "nb", "zinb", "heavy_tail")
STEPS = {
    "nb_over_poisson": ("nb", "poisson"),
    "zinb_over_nb": ("zinb", "nb"),
    "heavy_tail_over_nb": ("heavy_tail", "nb"),
}
# All are sums over the cells. `gain` is the rise in log-likelihood less `chance`, the part that
# comes from fitting noise. `variance` is that of the rise, from its spread over the entries.
_STEP = np.dtype([(name, float) for name in ("gain", "chance", "variance")])
GENE_GAINS = np.dtype([(name, float) for name in LIKELIHOODS] + [(name, _STEP) for name in STEPS])

_TOLERANCE = 1e-3  # in log-likelihood


def gene_gains(rows: Rows) -> np.ndarray:
    """A GENE_GAINS record for each gene: the families' log-likelihoods, and the steps between."""
    fits, weights, constant = _fits(rows), rows.weights, rows.constant()
    logliks = {name: row_logliks(rows, fit) for name, fit in fits.items()}
    records, entries = np.zeros(len(rows), GENE_GAINS), np.maximum(weights.sum(axis=1), 1)
    for name in LIKELIHOODS:
        records[name] = np.vecdot(weights, logliks[name]) + constant
    for name, (richer, simpler) in STEPS.items():
        differences, step = logliks[richer] - logliks[simpler], records[name]
        rise = np.vecdot(weights, differences)
        # A parameter that is free to follow the noise gains a half on average (Wilks). One that
        # ends on its boundary, as it mostly does for a sparse gene, has gained nothing.
        step["chance"] = np.maximum(_free(fits[richer]) - _free(fits[simpler]), 0) / 2
        step["gain"] = rise - step["chance"]
        step["variance"] = np.vecdot(weights, differences**2) - rise**2 / entries
    return records


def _fits(rows: Rows) -> dict[str, Fit]:
    regression = Regression(rows, tolerance=_TOLERANCE)
    guess = regression.first_guess()
    nb = regression.fit(guess)
    return {
        "poisson": replace(guess, alpha=np.zeros(len(rows))),
        "nb": nb,
        "zinb": regression.inflate(nb),
        "heavy_tail": fit_heavy_tail(rows, nb),
    }


def _free(fit: Fit) -> np.ndarray:
    """The number of shape parameters that are not 0."""
    noise = [fit.log_variance] if isinstance(fit, HeavyTailFit) else []
    return np.count_nonzero([fit.alpha, fit.kappa, *noise], axis=0)
