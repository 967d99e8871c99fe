"""The accumulator of expected zeros, for genes, cells and groups."""

import copy
import math
from typing import Self

import numpy as np

from zicheck.checks.group_sums import GroupSums
from zicheck.execution import advance
from zicheck.maths import gene_zeros, zero_tables
from zicheck.maths.entries import zero_probabilities
from zicheck.maths.lanes import padded
from zicheck.maths.simd import aligned_zeros
from zicheck.maths.zero_tables import BINS, MEAN_EDGES
from zicheck.passes.groups import MEAN_BINS, Grouping, bins_between
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator
from zicheck.passes.strips import Block, Strip

HELD_OUT_PARTS = ("training", "held_out")

_BYTES_PER_GENE_GROUP = 100  # its sums, its row of the table, and what is needed in between


class ZeroSums(Accumulator):
    """Groups are numbered: library bins, annotations' groups, held-out parts, mean bins."""

    gene_replicates: np.ndarray
    group_replicates: np.ndarray
    _gene_tables: np.ndarray
    _gene_sums: np.ndarray
    _gene_groups: np.ndarray

    def __init__(
        self,
        run: Run,
        annotations: tuple[Grouping, ...],
        library_edges: np.ndarray | None,  # None: no bins of library size or of predicted mean
        by_gene_and_group: bool,
        by_cell: bool,
        simulated: bool,
    ) -> None:
        self.annotations, self.library_edges = annotations, library_edges
        self.simulated, self._by_cell = simulated, by_cell
        self._grouped = by_cell or library_edges is not None or bool(run.dataset.held_out.unit)
        self._genes, self._draws, self._seed = len(run.genes), run.draws, run.options.seed
        sizes = [bins_between(library_edges), *(len(each.names) for each in annotations)]
        firsts = np.cumsum(sizes)
        self.cell_groups = int(firsts[-1])
        self.first_mean_bin = self.cell_groups + len(HELD_OUT_PARTS)
        codes = [each.codes + first for each, first in zip(annotations, firsts, strict=False)]
        if run.dataset.held_out.cells is not None:
            codes.append(run.dataset.held_out.cells + firsts[-1])
        self._codes = np.array(codes, dtype=np.int32).reshape(len(codes), run.cells).T
        genes, groups = self._genes, self.first_mean_bin + len(MEAN_BINS)
        run.require_memory(
            _BYTES_PER_GENE_GROUP * genes * self.cell_groups * by_gene_and_group,
            f"the table of {genes:,} genes by {self.cell_groups:,} groups",
            "use --genes, or fewer groups in --by",
        )
        # Only posterior replicates have to be drawn during the scan.
        replicates = run.options.replicates * (simulated and run.draws > 0)
        self._shapes = {
            "_gene_tables": (genes, BINS, 3),
            "_gene_sums": (gene_zeros.ROWS, padded(genes)),
            "_gene_groups": (3, self.cell_groups * by_gene_and_group, padded(genes)),
            "gene_replicates": (replicates, genes),
            "group_replicates": (replicates, groups),
        }

    @property
    def nbytes(self) -> int:
        groups = GroupSums.nbytes(self.first_mean_bin + len(MEAN_BINS))
        return groups + 8 * sum(map(math.prod, self._shapes.values()))

    def start(self) -> None:
        for name, shape in self._shapes.items():
            setattr(self, name, aligned_zeros(*shape))
        by_mean = self.library_edges is not None
        self.groups = GroupSums(self.cell_groups, self.first_mean_bin, by_mean, self._by_cell)
        self.impossible_counts = 0  # positive where P(0) is 1

    def merge(self, later: Self) -> None:
        for name in self._shapes:
            getattr(self, name).__iadd__(getattr(later, name))
        self.groups.merge(later.groups)
        self.impossible_counts += later.impossible_counts

    def gene_tables(self, genes: slice) -> np.ndarray:
        sums = self._gene_sums[:, : self._genes]
        return gene_zeros.with_power_sums(self._gene_tables[genes], sums[:, genes])

    def without_gene_tables(self) -> Self:
        lighter = copy.copy(self)
        del lighter._gene_tables
        return lighter

    @property
    def expected_counts(self) -> np.ndarray:
        return self._gene_sums[gene_zeros.MEANS, : self._genes]

    @property
    def gene_groups(self) -> np.ndarray:
        """Observed zeros, expected zeros and variance, each [cell groups, genes]."""
        return self._gene_groups[..., : self._genes]

    def add_block(self, block: Block) -> None:
        self._groups = self._codes[block.span.cells]
        if self.library_edges is not None:
            bins = np.searchsorted(self.library_edges, block.library)
            self._groups = np.column_stack([bins.astype(np.int32), self._groups])
        self.groups.start_block(self._groups)
        cells, column = np.nonzero(self._groups < self._gene_groups.shape[1])
        order = np.argsort(groups := self._groups[cells, column], stable=True)
        self._members = cells[order], groups[order]

    def add_strip(self, strip: Strip) -> None:
        block, first = strip.block, strip.columns.start
        folded = self._draw_posterior(strip) if self._draws else strip.folded
        # On a small input every entry is binned, so that its tails do not depend on the blocks.
        if gene_zeros.tally_genes(
            strip.mean, folded, first, not block.float32, self._gene_sums, self._gene_tables
        ):
            certain_zero = (folded == 0) & np.signbit(folded)
            self.impossible_counts += int(np.count_nonzero(certain_zero & (strip.counts > 0)))
        if self._grouped:
            self.groups.add_strip(strip, folded)
        if self._gene_groups.size:
            zero_tables.tally_gene_groups(
                strip.counts, folded, *self._members, first, self._gene_groups
            )

    def _entry_labels(self, strip: Strip) -> tuple[np.ndarray, np.ndarray]:
        """For the groupings of entries: each entry's label, and the group of label 0."""
        labels = {}
        if self.library_edges is not None:
            mean = strip.mean.astype(np.float32)
            labels[self.first_mean_bin] = sum(mean >= np.float32(edge) for edge in MEAN_EDGES)
        if strip.block.held_out_entries is not None:
            labels[self.cell_groups] = strip.block.held_out_entries
        stacked = np.array([*labels.values()], np.uint8).reshape(len(labels), *strip.mean.shape)
        return stacked, np.array([*labels], np.int64)

    def _draw_posterior(self, strip: Strip) -> np.ndarray:
        """Adds the block's zeros to each replicate, and returns P(0) averaged over the draws."""
        block, shape, labels = strip.block, strip.mean.shape, self._entry_labels(strip)
        rng = np.random.Generator(np.random.SFC64([self._seed, block.span.start]))
        uniform, cell_zeros = np.empty(shape), np.empty(shape[0])
        sums = np.zeros((2, padded(uniform.size)))
        for number, draw in enumerate(block.draws(self._draws, self._seed)):
            folded = zero_probabilities(draw.mean, draw.alpha, draw.pi, block.float32).folded
            zero_tables.add_probabilities(folded, sums)
            for replicate in range(number, len(self.gene_replicates), self._draws):
                group_zeros = self.group_replicates[replicate]
                zero_tables.tally_replicate(
                    folded,
                    rng.random(out=uniform),
                    *labels,
                    cell_zeros,
                    self.gene_replicates[replicate],
                    group_zeros,
                )
                np.add.at(group_zeros, self._groups, cell_zeros[:, None])
            advance(0)
        zero, positive = sums[:, : uniform.size].reshape(2, *shape)
        return np.where(zero <= positive, zero, -positive) / self._draws
