"""Seeded counts with cell types, a stored decoder, and known causes of zeros."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

CAUSES = {
    "excess": "extra zeros, with probability pi",
    "mean": "the decoder's means are twice too high",
    "dispersion": "the counts vary more than the decoder's theta says",
    "library_size": "the gene falls with depth faster than the decoder says",
    "group:batch": "the gene is nearly off in one batch, and the decoder does not know",
    "cell_structure": "the gene is nearly off in one cell type, and the decoder does not know",
}
CELL_TYPES = ("B", "Monocyte", "NK", "T")
_CELLS_PER_BLOCK = 5_000
_ENTRIES_PER_BLOCK = 2**22
_LINEAGES = 4  # the types of one lineage are alike


@dataclass(frozen=True)
class Scenario:
    """A population to draw cells from. `causes` gives the number of genes with each cause."""

    genes: int = 100
    seed: int = 0
    causes: Mapping[str, int] = field(default_factory=dict)
    pi: float = 0.25
    means: tuple[float, float] = (0.05, 10.0)  # log-uniform over genes
    planted_means: tuple[float, float] = (3.0, 10.0)  # of the genes with a cause
    thetas: tuple[float, float] = (2.0, 20.0)
    noise: float = 0.0  # standard deviation of log-normal noise that the decoder lacks
    outliers: float = 0.0  # share of entries whose mean is 30 times the decoder's

    def gene_table(self) -> pd.DataFrame:
        rng = np.random.default_rng([self.seed, 0])
        cause = np.full(self.genes, "none", dtype=object)
        planted = [name for name, number in self.causes.items() for _ in range(number)]
        if unknown := set(planted) - set(CAUSES):
            raise ValueError(f"unknown causes {sorted(unknown)}; choose from {list(CAUSES)}")
        cause[rng.permutation(self.genes)[: len(planted)]] = planted

        def log_uniform(bounds: tuple[float, float]) -> np.ndarray:
            return np.exp(rng.uniform(np.log(bounds[0]), np.log(bounds[1]), self.genes))

        level = np.where(cause == "none", log_uniform(self.means), log_uniform(self.planted_means))
        columns = {
            "theta": log_uniform(self.thetas).astype(np.float32),
            "true_level": level,
            "true_pi": np.where(cause == "excess", self.pi, 0.0),
            "true_cause": cause,
        }
        return pd.DataFrame(columns, index=[f"gene{number}" for number in range(self.genes)])

    def blocks(self, cells: int) -> Iterator[AnnData]:
        """The cells in blocks, so that a file of any size can be written."""
        var = self.gene_table()
        rng = np.random.default_rng([self.seed, 1])
        marks = rng.random((len(CELL_TYPES), self.genes)) < 0.3
        type_effect = marks * rng.normal(0, 0.8, marks.shape)
        programmes = rng.normal(0, 0.15, (2, self.genes))
        for start in range(0, cells, _CELLS_PER_BLOCK):
            size = min(_CELLS_PER_BLOCK, cells - start)
            cell_type = rng.integers(len(CELL_TYPES), size=size)
            second_batch = rng.random(size) < 0.3
            shallow = rng.random(size) < 0.15
            depth = np.exp(rng.normal(0, 0.25, size) - shallow)
            structure = type_effect[cell_type] + rng.normal(size=(size, 2)) @ programmes
            truth = depth[:, None] * np.exp(structure) * var.true_level.to_numpy()
            mean = truth.astype(np.float32)
            for cause, factor in {
                "mean": np.full(size, 0.5),
                "library_size": depth**2,
                "group:batch": np.where(second_batch, 0.02, 1),
                "cell_structure": np.where(cell_type == 0, 0.02, 1),
            }.items():
                hit = (var.true_cause == cause).to_numpy()
                truth[:, hit] *= factor[:, None]
                if cause != "mean":  # a decoder that misses a pattern still gets the total right
                    mean[:, hit] *= factor.mean()
            obs = {
                "cell_type": pd.Categorical.from_codes(cell_type, CELL_TYPES),
                "batch": pd.Categorical.from_codes(second_batch.astype(int), ["first", "second"]),
                "held_out": rng.random(size) < 0.2,
            }
            names = [f"cell{number}" for number in range(start, start + size)]
            counts = sparse.csr_matrix(self._draw(truth, var, rng))
            yield AnnData(counts, pd.DataFrame(obs, index=names), var, layers={"mu": mean})

    def _draw(self, mean: np.ndarray, var: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        theta = np.where(var.true_cause == "dispersion", 0.7, var.theta)
        rate = mean * rng.standard_gamma(theta, mean.shape) / theta
        if self.noise:
            rate *= rng.lognormal(-(self.noise**2) / 2, self.noise, mean.shape)
        if self.outliers:
            rate[rng.random(mean.shape) < self.outliers] *= 30
        inflated = np.flatnonzero(var.true_pi)
        rate[:, inflated] *= rng.random((len(mean), len(inflated))) >= self.pi
        return rng.poisson(rate).astype(np.float32)


def simulate(cells: int = 500, genes: int = 100, seed: int = 0, **scenario: Any) -> AnnData:
    """Counts in `X`, a decoder in `layers/mu` and `var/theta`, and the truth in `var/true_*`."""
    return _joined(list(Scenario(genes, seed, **scenario).blocks(cells)))


@dataclass(frozen=True)
class Tissue:
    """Counts like a tissue's: many cell types of unequal size, with markers and gradients."""

    genes: int = 300
    seed: int = 0
    types: int = 20  # the k-th holds a share of the cells in proportion to 1 / k
    rare_markers: int = 0  # genes with a mean of 5 in one more type, and of 0.005 elsewhere
    rare_share: float = 0.01  # of the cells, in that type
    gradients: int = 3  # the first runs along the tissue, and the others within each type
    means: tuple[float, float] = (0.02, 5.0)  # log-uniform over genes
    thetas: tuple[float, float] = (2.0, 20.0)
    noise: float = 0.0  # standard deviation of log-normal noise, which gives a heavy tail
    planted: int = 0  # genes with extra zeros, among those with a mean of 0.5 or more
    pi: float = 0.15
    ordered: bool = True  # cells come in small patches of one type, as along a tissue section

    def blocks(self, cells: int) -> Iterator[AnnData]:
        """The cells in blocks, so that a file of any size can be written."""
        rng = np.random.default_rng([self.seed, 2])
        shares = 1 / np.arange(1, self.types + 1)
        rare_share = self.rare_share if self.rare_markers else 0
        shares = np.append(shares / shares.sum() * (1 - rare_share), rare_share)
        profiles, var = self._profiles(shares, rng)
        slopes = rng.normal(0, 0.4, (self.gradients, self.genes))
        slopes *= rng.random(slopes.shape) < 0.3
        cell_type = rng.choice(len(shares), cells, p=shares)
        position = rng.random(cells)
        if self.ordered:
            order = np.lexsort((cell_type, (position * cells / 1_000).astype(int)))
            cell_type, position = cell_type[order], position[order]
        names = [f"type{number}" for number in range(self.types)] + ["rare"]
        theta, step = var.theta.to_numpy(), max(_ENTRIES_PER_BLOCK // self.genes, 1)
        for start in range(0, cells, step):
            types, along = cell_type[start : start + step], position[start : start + step]
            gradients = rng.normal(size=(len(types), self.gradients))
            gradients[:, :1] = (along[:, None] - 0.5) * np.sqrt(12)
            depth = rng.normal(0, 0.4, (len(types), 1))
            mean = profiles[types] * np.exp(depth + gradients @ slopes)
            rate = mean * rng.standard_gamma(theta, mean.shape) / theta
            if self.noise:
                rate *= rng.lognormal(-(self.noise**2) / 2, self.noise, mean.shape)
            inflated = np.flatnonzero(var.true_pi)
            rate[:, inflated] *= rng.random((len(mean), len(inflated))) >= self.pi
            obs = {
                "cell_type": pd.Categorical.from_codes(types, names),
                "position": along,
                "held_out": rng.random(len(types)) < 0.2,
            }
            index = [f"cell{number}" for number in range(start, start + len(types))]
            counts = sparse.csr_matrix(rng.poisson(rate).astype(np.float32))
            yield AnnData(counts, pd.DataFrame(obs, index), var, layers={"mu": mean.astype("f4")})

    def _profiles(
        self, shares: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """Each type's means [types, genes], and the table of the genes."""
        level, theta = (
            np.exp(rng.uniform(np.log(low), np.log(high), self.genes))
            for low, high in (self.means, self.thetas)
        )
        shape, lineage = (len(shares), self.genes), np.arange(len(shares)) % _LINEAGES
        effect = rng.normal(0, 0.7, (_LINEAGES, self.genes))[lineage] + rng.normal(0, 0.3, shape)
        effect += (rng.random(shape) < 0.03) * rng.uniform(1.5, 3.5, shape)  # markers
        profiles = np.exp(effect) * level / (shares @ np.exp(effect))
        is_marker = np.arange(self.genes) < self.rare_markers
        profiles[:, is_marker], profiles[-1, is_marker] = 0.005, 5
        level = shares @ profiles
        chosen = rng.permutation(np.flatnonzero(level >= 0.5))[: self.planted]
        planted = np.isin(np.arange(self.genes), chosen)
        columns = {
            "theta": theta.astype(np.float32),
            "true_level": level,
            "true_pi": np.where(planted, self.pi, 0.0),
            "true_cause": np.where(planted, "excess", "none"),
            "rare_marker": is_marker,
        }
        return profiles, pd.DataFrame(columns, [f"gene{number}" for number in range(self.genes)])


def simulate_tissue(cells: int = 3_000, genes: int = 300, seed: int = 0, **tissue: Any) -> AnnData:
    """As `simulate`, from a `Tissue`. The stored means are the true ones."""
    return _joined(list(Tissue(genes, seed, **tissue).blocks(cells)))


def _joined(blocks: list[AnnData]) -> AnnData:
    return AnnData(
        sparse.vstack([block.X for block in blocks], format="csr"),
        pd.concat([block.obs for block in blocks]),
        blocks[0].var,
        layers={"mu": np.concatenate([block.layers["mu"] for block in blocks])},
    )
