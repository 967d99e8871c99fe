"""What a scan computes, and the sums that it computes them into."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zicheck.families.offset_table import OffsetGrid, OffsetTable
from zicheck.maths.simd import aligned_zeros
from zicheck.maths.zero_tables import BINS
from zicheck.passes.block_reader import BlockReader
from zicheck.passes.groups import MEAN_BINS, bins_between
from zicheck.passes.margins import Margins

HELD_OUT_PARTS = ("training", "held_out")

_LEAST_QUICK_ENTRIES = 2**24


@dataclass(frozen=True)
class Plan:
    """Group tables are numbered: library bins, annotations' groups, held-out parts, mean bins."""

    reader: BlockReader
    chosen: np.ndarray | None
    genes: int
    cell_groups: int
    library_edges: np.ndarray | None
    gene_groups: bool
    loglik: bool
    offsets: OffsetGrid | None
    draws: int  # 0 at fixed latent states
    replicates: int  # drawn during the scan, as posterior ones have to be
    seed: int

    @property
    def quick(self) -> bool:
        """Whether float32 saves time that anyone would notice."""
        return self.reader.counts.shape[0] * self.genes * max(self.draws, 1) > _LEAST_QUICK_ENTRIES

    @property
    def mean_bins(self) -> bool:
        return self.library_edges is not None

    @property
    def library_bins(self) -> int:
        return bins_between(self.library_edges)

    @property
    def first_mean_bin(self) -> int:
        return self.cell_groups + len(HELD_OUT_PARTS)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        groups = self.first_mean_bin + len(MEAN_BINS)
        return {
            "gene_tables": (self.genes, BINS, 4),
            "crossed_tables": (self.library_bins, len(MEAN_BINS), 2, BINS, 4),
            "group_tables": (groups, 2, BINS, 4),
            "gene_groups": (self.cell_groups * self.gene_groups, 3, self.genes),
            "expected_counts": (self.genes,),
            "parameter_sums": (2, self.genes),
            "gene_replicates": (self.replicates, self.genes),
            "group_replicates": (self.replicates, groups),
        }

    @property
    def nbytes(self) -> int:
        tables = self.offsets.nbytes if self.offsets else 0
        return tables + 8 * sum(int(np.prod(shape)) for shape in self.shapes.values())


class CellSums(NamedTuple):
    observed_zeros: np.ndarray
    expected_zeros: np.ndarray
    variance: np.ndarray
    loglik: np.ndarray


class Sums:
    gene_tables: np.ndarray
    crossed_tables: np.ndarray  # library bins by mean bins
    group_tables: np.ndarray
    gene_groups: np.ndarray
    expected_counts: np.ndarray
    parameter_sums: np.ndarray  # of alpha and pi over the cells
    gene_replicates: np.ndarray
    group_replicates: np.ndarray

    def __init__(self, plan: Plan) -> None:
        self._additive = list(plan.shapes)
        for name, shape in plan.shapes.items():
            setattr(self, name, aligned_zeros(*shape))
        self.margins = Margins.empty(plan.reader.counts.shape[1])
        self.offsets = plan.offsets and OffsetTable(plan.offsets, plan.genes)
        self.cell_blocks: list[CellSums] = []

    def merge(self, later: "Sums") -> None:
        for name in self._additive:
            getattr(self, name).__iadd__(getattr(later, name))
        self.margins.merge(later.margins)
        self.cell_blocks += later.cell_blocks
        if self.offsets and later.offsets:
            self.offsets.merge(later.offsets)

    def cells(self) -> CellSums:
        return CellSums(*map(np.concatenate, zip(*self.cell_blocks, strict=True)))
