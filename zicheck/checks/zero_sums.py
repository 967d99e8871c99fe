"""The accumulator of expected zeros, for genes, cells and groups."""

import math
from typing import Self

import numpy as np

from zicheck.execution import advance
from zicheck.maths.entries import zero_probabilities
from zicheck.maths.simd import aligned_zeros
from zicheck.maths.zero_tables import (
    BINS,
    add_probabilities,
    bin_means,
    tally_replicate,
    tally_zeros,
)
from zicheck.passes.groups import MEAN_BINS, Grouping, bins_between
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator
from zicheck.passes.strips import Block, Strip

HELD_OUT_PARTS = ("training", "held_out")


class ZeroSums(Accumulator):
    """Groups are numbered: library bins, annotations' groups, held-out parts, mean bins."""

    gene_tables: np.ndarray
    crossed_tables: np.ndarray  # library bins by mean bins
    other_tables: np.ndarray
    gene_groups: np.ndarray
    expected_counts: np.ndarray
    gene_replicates: np.ndarray
    group_replicates: np.ndarray

    def __init__(
        self,
        run: Run,
        annotations: tuple[Grouping, ...] = (),
        library_edges: np.ndarray | None = None,  # also asks for the bins of the predicted mean
        by_gene_and_group: bool = False,
        by_cell: bool = False,
        simulated: bool = False,
    ) -> None:
        self.annotations, self.library_edges = annotations, library_edges
        self.simulated, self._by_cell = simulated, by_cell
        self._draws, self._seed = run.draws, run.options.seed
        self._library_bins = bins_between(library_edges)
        firsts = np.cumsum([self._library_bins, *(len(each.names) for each in annotations)])
        self.cell_groups = int(firsts[-1])
        self.first_mean_bin = self.cell_groups + len(HELD_OUT_PARTS)
        codes = [each.codes + first for each, first in zip(annotations, firsts, strict=False)]
        if run.dataset.held_out.cells is not None:
            codes.append(run.dataset.held_out.cells + firsts[-1])
        self._codes = np.array(codes, dtype=np.int32).reshape(len(codes), run.cells).T
        genes, groups = len(run.genes), self.first_mean_bin + len(MEAN_BINS)
        # Only posterior replicates have to be drawn during the scan.
        replicates = run.options.replicates * (simulated and run.draws > 0)
        self._shapes = {
            "gene_tables": (genes, BINS, 4),
            "crossed_tables": (self._library_bins, len(MEAN_BINS), 2, BINS, 4),
            "other_tables": (groups, 2, BINS, 4),
            "gene_groups": (self.cell_groups * by_gene_and_group, 3, genes),
            "expected_counts": (genes,),
            "gene_replicates": (replicates, genes),
            "group_replicates": (replicates, groups),
        }

    @property
    def nbytes(self) -> int:
        rows_of_the_table = math.prod(self._shapes["gene_groups"]) // 3
        return 8 * sum(map(math.prod, self._shapes.values())) + 40 * rows_of_the_table

    def start(self) -> None:
        for name, shape in self._shapes.items():
            setattr(self, name, aligned_zeros(*shape))
        self.cell_blocks: list[np.ndarray] = []

    def merge(self, later: Self) -> None:
        for name in self._shapes:
            getattr(self, name).__iadd__(getattr(later, name))
        self.cell_blocks += later.cell_blocks

    @property
    def group_tables(self) -> np.ndarray:
        tables = self.other_tables.copy()
        tables[: self._library_bins] = self.crossed_tables.sum(axis=1)
        tables[self.first_mean_bin :] = self.crossed_tables.sum(axis=0)
        return tables

    def add_block(self, block: Block) -> None:
        self._groups = self._codes[block.span.cells]
        if self.library_edges is not None:
            bins = np.searchsorted(self.library_edges, block.library)
            self._groups = np.column_stack([bins.astype(np.int32), self._groups])
        firsts = [self.first_mean_bin] * (self.library_edges is not None)
        firsts += [self.cell_groups] * (block.held_out_entries is not None)
        self._label_groups = np.array(firsts, dtype=np.int64)
        self.cell_blocks.append(np.zeros((len(block.library) * self._by_cell, 2)))

    def add_strip(self, strip: Strip) -> None:
        mean = strip.mean
        # Sums per gene and cell need only the number of zeros, unless a count can be impossible.
        by_entry = self._groups.size or self._label_groups.size or mean.min() == 0
        counts = strip.counts if by_entry else np.zeros(mean.shape, np.uint16)
        labels = np.empty((len(self._label_groups), *mean.shape), dtype=np.uint8)
        mean_bins = np.empty((0, 0), np.uint8) if self.library_edges is None else labels[0]
        bin_means(mean, mean_bins, self.expected_counts[strip.columns])
        if strip.block.held_out_entries is not None:
            labels[-1] = strip.block.held_out_entries[:, strip.columns]
        folded = self._draw_posterior(strip.block, counts, labels) if self._draws else strip.folded
        tally_zeros(
            *(counts, folded, self._groups, labels, self._label_groups, strip.columns.start),
            *(self.gene_tables, self.crossed_tables, self.other_tables),
            *(self.cell_blocks[-1], self.gene_groups),
        )

    def _draw_posterior(self, block: Block, counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Adds the block's zeros to each replicate, and returns P(0) averaged over the draws."""
        rng = np.random.Generator(np.random.SFC64([self._seed, block.span.start]))
        uniform, cell_zeros = np.empty(counts.shape), np.empty(len(counts))
        zero, positive = probability_sums = np.zeros((2, *counts.shape))
        for number, draw in enumerate(block.draws(self._draws, self._seed)):
            folded = zero_probabilities(
                counts, draw.mean, draw.alpha, draw.pi, block.float32, loglik=False
            ).folded
            add_probabilities(folded, probability_sums)
            for replicate in range(number, len(self.gene_replicates), self._draws):
                group_zeros = self.group_replicates[replicate]
                tally_replicate(
                    *(folded, rng.random(out=uniform), labels, self._label_groups),
                    *(cell_zeros, self.gene_replicates[replicate], group_zeros),
                )
                np.add.at(group_zeros, self._groups, cell_zeros[:, None])
            advance(0)
        return np.where(zero <= positive, zero, -positive) / self._draws
