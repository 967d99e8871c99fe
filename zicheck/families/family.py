"""What a count family must provide, and what a fit of one holds."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from zicheck.families.gene_arrays import GeneArrays
from zicheck.maths.newton import Derivatives, Maximum

if TYPE_CHECKING:
    from zicheck.families.predictions import Prediction
    from zicheck.families.regression import Regression

KAPPA = -1  # the last of the optimiser's parameters; the coefficients come first
LARGEST_KAPPA = 12.0  # pi = 0.999994


@dataclass(frozen=True)
class Fit(GeneArrays):
    """Estimates for a batch of genes."""

    coefficients: np.ndarray  # [genes, columns of the design]
    alpha: np.ndarray  # 1 / theta
    kappa: np.ndarray  # -log(1 - pi)
    loglik: np.ndarray  # without `Rows.constant`
    converged: np.ndarray

    @property
    def pi(self) -> np.ndarray:
        return -np.expm1(-self.kappa)

    @property
    def free_parameters(self) -> np.ndarray:
        """The number of shape parameters that are not on a boundary."""
        return np.count_nonzero([self.alpha, self.kappa], axis=0)

    def put(self, genes: np.ndarray, other: "Fit") -> None:
        """Overwrites the estimates of these genes, in place."""
        for values, new in zip(vars(self).values(), vars(other).values(), strict=True):
            values[genes] = new

    def or_better(self, other: "Fit", by: float = 0.0) -> "Fit":
        """For each gene, `other` if its log-likelihood is higher by more than `by`."""
        best = self.take(np.arange(len(self.alpha)))
        better = np.flatnonzero(other.loglik > self.loglik + by)
        best.put(better, other.take(better))
        return best

    def with_kappa(self, kappa: np.ndarray) -> "Fit":
        """Another share of extra zeros, at the same overall mean."""
        coefficients = self.coefficients.copy()
        coefficients[:, 0] += kappa - self.kappa
        return replace(self, coefficients=coefficients, kappa=kappa)


class Likelihood(Protocol):
    """What a regression maximises. A point holds each gene's parameters, on the optimiser's scale.

    `genes` are positions in the regression's rows.
    """

    def point(self, regression: "Regression", genes: np.ndarray, fit: Fit) -> np.ndarray: ...

    def as_fit(self, regression: "Regression", genes: np.ndarray, best: Maximum) -> Fit: ...

    def bounds(self, regression: "Regression", genes: np.ndarray) -> np.ndarray:
        """The lowest and the highest point. Equal bounds fix a parameter."""

    def loglik(self, regression: "Regression", genes: np.ndarray, point: np.ndarray) -> Derivatives:
        """The value, gradient and Hessian."""


class Family(Likelihood, Protocol):
    name: str
    dispersed: bool  # whether it estimates alpha
    inflated: bool  # whether it estimates pi

    def fit(self, fits: "Fits") -> "FamilyFit":
        """The maximum likelihood fit. It may start from other families' fits: `fits[NB]`."""

    def predict(
        self, regression: "Regression", fit: "FamilyFit", certain_zeros: np.ndarray | int = 0
    ) -> "Prediction": ...

    def upper_tail(self, count: np.ndarray, mean: np.ndarray, fit: Fit) -> np.ndarray:
        """P(at least `count`) under the count part. `fit` has an element for each count."""

    def draw(self, rng: np.random.Generator, mean: np.ndarray, fit: Fit) -> np.ndarray:
        """Counts from the count part, for means [genes or replicates of one gene, cells]."""


class Hurdle(NamedTuple):
    """A hurdle's zero part."""

    coefficients: np.ndarray  # of the design, then of the log offset
    positive: np.ndarray  # [genes, cells]: P(count > 0)
    loglik: np.ndarray
    converged: np.ndarray
    n_params: np.ndarray


@dataclass(frozen=True)
class FamilyFit:
    family: Family
    counts: Fit  # for a hurdle, its truncated count part
    hurdle: Hurdle | None = None
    valid: np.ndarray | bool = True  # False where moments have no solution

    @property
    def n_params(self) -> np.ndarray:
        family, genes = self.family, len(self.counts.alpha)
        zero_part = self.hurdle.n_params if self.hurdle else np.full(genes, family.inflated)
        return self.counts.coefficients.shape[1] + family.dispersed + zero_part


@dataclass(frozen=True)
class Fits:
    """The families' fits on one regression. Each is made once, when it is first asked for."""

    regression: "Regression"
    _made: dict[str, FamilyFit] = field(default_factory=dict)

    def __getitem__(self, family: Family) -> FamilyFit:
        if family.name not in self._made:
            self._made[family.name] = family.fit(self)
        return self._made[family.name]
