"""Cells with a known law, drawn by NumPy alone and independently of zicheck's simulator."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

_DEPTH_SPREAD = 0.5  # of log library size


def log_uniform(rng: np.random.Generator, bounds: tuple[float, float], size: int) -> np.ndarray:
    return np.exp(rng.uniform(*np.log(bounds), size))


def zero_probability(mean: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return np.exp(-theta * np.log1p(mean / theta))


@dataclass
class Population:
    """Log-normal libraries, two batches, cell types and one continuous state.

    `mean` and `theta` are the truth; the decoder is given to `observed`.
    """

    rng: np.random.Generator
    depth: np.ndarray
    second_batch: np.ndarray
    cell_type: np.ndarray
    state: np.ndarray
    mean: np.ndarray
    theta: np.ndarray

    @classmethod
    def drawn(
        cls,
        rng: np.random.Generator,
        cells: int,
        levels: np.ndarray,
        thetas: tuple[float, float] = (1.0, 30.0),
        types: tuple[float, ...] = (0.25, 0.35, 0.4),
        marker_spread: float = 0.8,
    ) -> "Population":
        """`levels` are the genes' average counts, and `types` the shares of the cell types."""
        genes = len(levels)
        depth = rng.lognormal(0, _DEPTH_SPREAD, cells)
        cell_type, state = rng.choice(len(types), cells, p=types), rng.normal(size=cells)
        shape = len(types), genes
        markers = (rng.random(shape) < 0.3) * rng.normal(0, marker_spread, shape)
        structure = markers[cell_type] + np.outer(state, rng.normal(0, 0.25, genes))
        mean = depth[:, None] * np.exp(structure)
        mean *= levels / mean.mean(axis=0)
        second_batch, theta = rng.random(cells) < 0.4, log_uniform(rng, thetas, genes)
        return cls(rng, depth, second_batch, cell_type, state, mean, theta)

    def counts(self, factor: np.ndarray | float = 1.0) -> np.ndarray:
        """NB counts, with `factor` on the true means."""
        return self.rng.negative_binomial(
            self.theta, self.theta / (self.theta + self.mean * factor)
        )

    def kept(self, pi: np.ndarray) -> np.ndarray:
        """False for the entries that become extra zeros."""
        return self.rng.random(self.mean.shape) >= pi

    def noise(self, spread: float) -> np.ndarray:
        return self.rng.lognormal(-(spread**2) / 2, spread, self.mean.shape)

    def outliers(self, share: float) -> np.ndarray:
        return np.where(self.rng.random(self.mean.shape) < share, 30, 1)

    def observed(
        self,
        counts: np.ndarray,
        mean: np.ndarray | None = None,
        theta: np.ndarray | None = None,
        **truth: np.ndarray,
    ) -> AnnData:
        """The counts with a stored decoder: the true one unless given."""
        cells, genes = (np.arange(size).astype(str) for size in counts.shape)
        batch = pd.Categorical.from_codes(self.second_batch.astype(int), ["first", "second"])
        return AnnData(
            sparse.csr_matrix(counts, dtype=np.float32),
            pd.DataFrame({"batch": batch}, index=cells),
            pd.DataFrame({"theta": self.theta if theta is None else theta, **truth}, index=genes),
            layers={"mu": (self.mean if mean is None else mean).astype(np.float32)},
        )
