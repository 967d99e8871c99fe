"""What each richer family gains for each gene, with the pattern of its means held fixed."""

from dataclasses import replace

import numpy as np

from zicheck.families.family import Fit
from zicheck.families.heavy_tail import fit_heavy_tail, row_logliks
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows

LIKELIHOODS = {"poisson": 1, "nb": 2, "zinb": 3, "heavy_tail": 3}  # their numbers of parameters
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
        # The richer fit may use no more free parameters: a sparse gene often trades its dispersion
        # for extra zeros. Its rise then counts as chance, up to the usual amount.
        one_more = fits[richer].free_parameters > fits[simpler].free_parameters
        usual = _chance(richer, entries) - _chance(simpler, entries)
        step["chance"] = np.where(one_more, usual, rise.clip(0, usual))
        step["gain"] = rise - step["chance"]
        step["variance"] = np.vecdot(weights, differences**2) - rise**2 / entries
    return records


def _chance(likelihood: str, entries: np.ndarray) -> np.ndarray:
    """The log-likelihood that comes from fitting noise: a half for each parameter (Wilks).

    With few cells it is more, by the factor of Hurvich and Tsai's corrected AIC.
    """
    parameters = LIKELIHOODS[likelihood]
    return parameters / 2 * entries / np.maximum(entries - parameters - 1, 1)


def _fits(rows: Rows) -> dict[str, Fit]:
    regression = Regression(rows, tolerance=_TOLERANCE)
    guess = regression.first_guess()
    nb = regression.fit(guess)
    return {
        "poisson": replace(guess, alpha=np.zeros(len(rows))),
        "nb": nb,
        "zinb": regression.inflate(nb),
        "heavy_tail": fit_heavy_tail(regression, nb),
    }
