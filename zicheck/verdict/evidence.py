"""What is known of the tested genes. Each step of the verdict returns a new copy."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtr


@dataclass(frozen=True)
class PerGene:
    """Arrays with one value for each gene."""

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, genes: np.ndarray) -> Self:
        return type(self)(*(values[genes] for values in vars(self).values()))

    def updated(self, genes: np.ndarray, /, **values: Any) -> Self:
        """A copy with new values for a mask of the genes, or for their positions."""
        changed = {name: getattr(self, name).copy() for name in values}
        for name, new in values.items():
            changed[name][genes] = new
        return replace(self, **changed)


@dataclass(frozen=True)
class ZeroTest(PerGene):
    """The ZINB against the NB, both refitted on one set of means."""

    lr: np.ndarray
    pi: np.ndarray
    pi_low: np.ndarray
    pi_high: np.ndarray
    pi_high_nb: np.ndarray  # the interval's upper end if the counts have the NB's tail, ...
    pi_high_heavy: np.ndarray  # ... and if they may have a heavier one
    set_aside: np.ndarray


@dataclass(frozen=True)
class Evidence(ZeroTest):
    """The test that stands for each gene, and what else the steps know of it."""

    gene: np.ndarray  # its position in the file
    # For the size limits. A sparse gene counts as many as its counts would fill at `min_mean`.
    cells: np.ndarray

    # Under the decoder as given. Zeros are per cell.
    given_alpha: np.ndarray
    surplus: np.ndarray  # of zeros
    surplus_p: np.ndarray

    # From the refits on the decoder's means.
    surplus_after_scale: np.ndarray  # with the scale refitted, and theta as given
    zero_variance: np.ndarray  # under that same NB
    zero_share: np.ndarray
    zero_variance_explained: np.ndarray  # the share that lies in the refitted NB's P(0)
    zinb_scale: np.ndarray
    zinb_alpha: np.ndarray

    corrections: np.ndarray  # how many of them were made to the means of the test that stands
    unconfirmed: np.ndarray  # whether the built-in model disagrees with the decoder
    cause: np.ndarray
    bootstrap_p: np.ndarray

    @classmethod
    def blank(cls, gene: np.ndarray, **known: np.ndarray) -> "Evidence":
        values = {field.name: np.full(len(gene), np.nan) for field in fields(cls)}
        values["corrections"], values["unconfirmed"] = (np.zeros(len(gene), t) for t in (int, bool))
        return cls(**values | known | {"gene": gene, "cause": np.full(len(gene), None)})

    @property
    def q(self) -> np.ndarray:
        return benjamini_hochberg(boundary_p(self.lr))


def boundary_p(lr: np.ndarray) -> np.ndarray:
    """From the equal mixture of 0 and chi-square(1), since pi = 0 is a boundary."""
    return np.where(lr > 0, ndtr(-np.sqrt(lr)), 1.0)


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)[::-1]
    q = np.empty(len(p))
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q
