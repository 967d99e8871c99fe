"""The six count families of a batch of genes, by maximum likelihood or by moments."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from zicheck.families.hurdle import Hurdle, fit_hurdle
from zicheck.families.regression import Fit, Regression
from zicheck.families.rows import Rows
from zicheck.maths.likelihood import COUNTS, INFLATED, POSITIVES, ZEROS

_POISSON_LIMIT = 1e-8  # alphas below it, and above the next, are on a boundary
_LOG_SERIES_LIMIT = 1e4


@dataclass(frozen=True)
class FamilyFit:
    family: str
    counts: Fit  # for a hurdle, its truncated count part
    hurdle: Hurdle | None = None
    valid: np.ndarray | bool = True  # False where moments have no solution

    @property
    def dispersed(self) -> bool:
        return self.family.endswith("nb")

    @property
    def inflated(self) -> bool:
        return self.family.startswith("zi")

    @property
    def n_params(self) -> np.ndarray:
        zero_part = (
            self.hurdle.n_params if self.hurdle else np.full(len(self.counts.alpha), self.inflated)
        )
        return self.counts.coefficients.shape[1] + self.dispersed + zero_part

    def status(self, rows: Rows) -> np.ndarray:
        fit, zero_part = self.counts, self.inflated or self.hurdle is not None
        converged = fit.converged & (self.hurdle.converged if self.hurdle else True)
        reasons = {
            "all_zero": rows.total(POSITIVES) == 0,
            "variance_below_mean": ~np.asarray(self.valid),
            "not_converged": ~converged,
            "no_zeros": zero_part & (rows.total(ZEROS) == 0),
            "only_ones": (self.hurdle is not None) & (rows.total(COUNTS) == rows.total(POSITIVES)),
            "boundary_pi_zero": self.inflated & (fit.kappa == 0),
            "boundary_theta_infinite": self.dispersed & (fit.alpha < _POISSON_LIMIT),
            "boundary_theta_zero": fit.alpha > _LOG_SERIES_LIMIT,
        }
        return np.select(np.broadcast_arrays(*reasons.values()), list(reasons), "ok").astype(object)


def by_likelihood(regression: Regression) -> Iterator[FamilyFit]:
    assert regression.design is not None
    guess = regression.first_guess()
    poisson = regression.fit(guess, poisson=True)
    nb = regression.fit(guess).or_better(poisson)
    zip_ = regression.inflate(poisson, poisson=True)
    zinb = regression.inflate(nb)
    # Zeros can be put down to dispersion or to inflation, and each way may have its own maximum.
    rivals = np.flatnonzero((zip_.kappa > 0) & ((zinb.kappa == 0) | (zip_.loglik > zinb.loglik)))
    other = regression.fit(zip_.take(rivals), INFLATED, genes=rivals)
    zinb.put(rivals, zinb.take(rivals).or_better(other, by=regression.tolerance))
    hurdle = fit_hurdle(regression.rows, regression.design, regression.tolerance)
    truncated_poisson = regression.truncate(zip_, poisson=True)
    truncated_nb = regression.truncate(zinb).or_better(truncated_poisson)
    yield FamilyFit("poisson", poisson)
    yield FamilyFit("nb", nb)
    yield FamilyFit("zip", zip_)
    yield FamilyFit("zinb", zinb)
    yield FamilyFit("hurdle_poisson", truncated_poisson, hurdle)
    yield FamilyFit("hurdle_nb", truncated_nb, hurdle)


def by_moments(
    regression: Regression, mean: np.ndarray, variance: np.ndarray
) -> Iterator[FamilyFit]:
    """For cells with equal exposures. The variance has divisor n."""
    mean = np.maximum(mean, 1e-100)
    valid = variance >= mean * (1 - 1e-12)
    extra = np.maximum(variance - mean, 0) / mean**2  # the NB's alpha, and the ZIP's odds of pi
    none, genes = np.zeros(len(mean)), np.arange(len(mean))
    for family, alpha, kappa in (
        ("poisson", none, none),
        ("nb", extra, none),
        ("zip", none, np.log1p(extra)),
    ):
        fit = Fit((np.log(mean) + kappa)[:, None], alpha, kappa, none, np.ones(len(mean), bool))
        loglik = regression.objective(INFLATED, genes, regression.point(fit, genes))[0]
        yield FamilyFit(family, replace(fit, loglik=loglik), valid=valid | (family == "poisson"))
