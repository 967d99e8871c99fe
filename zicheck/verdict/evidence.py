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
    """The ZINB against the NB, both refitted."""

    lr: np.ndarray
    pi: np.ndarray
    pi_low: np.ndarray
    pi_high: np.ndarray
    cells: np.ndarray
    set_aside: np.ndarray
    zinb_scale: np.ndarray  # of the ZINB on the offset alone, as is the next
    zinb_alpha: np.ndarray
    # With the scale refitted and theta as given: the change in expected zeros, and their variance.
    zeros_from_scale: np.ndarray  # per cell, as is the next
    zero_variance: np.ndarray
    zero_share: np.ndarray  # as observed
    zero_variance_explained: np.ndarray  # the share of it that lies in the refitted NB's P(0)

    @staticmethod
    def unknown(genes: int) -> "ZeroTest":
        return ZeroTest(*np.full((len(fields(ZeroTest)), genes), np.nan))


@dataclass(frozen=True)
class Evidence(ZeroTest):
    """The test that stands for each gene, and what the steps have added to it."""

    gene: np.ndarray  # its position in the file
    given_alpha: np.ndarray
    surplus: np.ndarray  # of zeros per cell, under the decoder as given
    too_many: np.ndarray  # whether that surplus is significant
    design: np.ndarray  # how many sets of covariates the test that stands was fitted on
    cause: np.ndarray
    bootstrap_p: np.ndarray

    @classmethod
    def first(cls, test: ZeroTest, **given: np.ndarray) -> "Evidence":
        genes = len(test.lr)
        return cls(
            **vars(test),
            **given,
            design=np.zeros(genes, int),
            cause=np.full(genes, None, object),
            bootstrap_p=np.full(genes, np.nan),
        )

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


def has_too_many(d0: np.ndarray, tail: np.ndarray | float, fdr: float) -> np.ndarray:
    """Of zeros, under the decoder as given. Where there is no exact tail, D0's stands in."""
    p = np.nan_to_num(np.where(np.isnan(tail), ndtr(-d0), tail), nan=1)
    return benjamini_hochberg(p) < fdr
