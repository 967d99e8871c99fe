"""What is known of the tested genes. Each step of the verdict returns a new copy."""

from dataclasses import dataclass, fields

import numpy as np

from zicheck.families.gene_arrays import GeneArrays
from zicheck.maths.significance import benjamini_hochberg, boundary_p


@dataclass(frozen=True)
class ZeroTest(GeneArrays):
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
    """Each gene's current test, which a step may replace, and what else is known of the gene."""

    gene: np.ndarray  # its position in the file
    # For `min_extra_zeros` and `min_gain`: the cells, but at most the total count / `min_mean`.
    effective_cells: np.ndarray

    # Under the decoder as given.
    given_alpha: np.ndarray
    surplus: np.ndarray  # observed minus expected zeros, per cell
    surplus_p: np.ndarray

    # From the refits on the decoder's means.
    surplus_after_scale: np.ndarray  # with the scale refitted, and theta as given
    zero_variance: np.ndarray  # of the number of zeros under that NB, per cell
    zero_share: np.ndarray  # observed
    zero_variance_explained: np.ndarray  # R² of being zero, by the refitted NB's P(0)
    zinb_scale: np.ndarray
    zinb_alpha: np.ndarray

    corrections: np.ndarray  # how many corrections the means of the current test have had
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
