"""What the scan does with one block of cells."""

from functools import partial
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from zicheck.blocks import Parameters, PosteriorDecoder
from zicheck.execution import advance
from zicheck.maths.entries import positive_loglik, zero_probabilities
from zicheck.maths.strips import DenseStrips, strip_of
from zicheck.maths.zero_tables import add_probabilities, bin_means, tally_replicate, tally_zeros
from zicheck.passes.block_reader import Span
from zicheck.passes.sums import CellSums, Plan, Sums

# A block is tall and worked through in strips of genes, whose tables then stay in the cache.
_STRIP_ENTRIES, _STRIP_STEP = 2**18, 128


class Block:
    def __init__(self, plan: Plan, sums: Sums, span: Span, whole: csr_array, groups: np.ndarray):
        self._plan, self._sums, self._span, self._whole = plan, sums, span, whole
        library = sums.margins.add(whole)
        if plan.library_edges is not None:
            bins = np.searchsorted(plan.library_edges, library)
            groups = np.column_stack([bins.astype(np.int32), groups])
        self._groups = groups
        self._counts = whole if plan.chosen is None else whole[:, plan.chosen]
        self._given = self._chosen(plan.reader.parameters(span, whole))
        self._dense = DenseStrips(self._counts, sums.margins.largest)
        self._held_out = None
        if plan.reader.held_out.unit == "entries":
            mask = plan.reader.held_out.read(*span)
            self._held_out = mask if plan.chosen is None else mask[:, plan.chosen]
        firsts = [plan.first_mean_bin] * plan.mean_bins
        firsts += [plan.cell_groups] * (self._held_out is not None)
        self._label_groups = np.array(firsts, dtype=np.int64)

    def _chosen(self, parameters: Parameters) -> Parameters:
        return parameters if self._plan.chosen is None else parameters.for_genes(self._plan.chosen)

    def add(self) -> None:
        plan, sums, given, counts = self._plan, self._sums, self._given, self._counts
        cells, genes = counts.shape
        for total, values in zip(sums.parameter_sums, (given.alpha, given.pi), strict=True):
            if values is not None:
                total += values.sum(axis=0, dtype=float) * (cells / len(values))
        loglik = positive_loglik(counts, given.mean, given.alpha) if plan.loglik else np.zeros(0)
        step = max(_STRIP_ENTRIES // cells // _STRIP_STEP, 1) * _STRIP_STEP
        step = genes if plan.draws else step
        moments = np.zeros((len(loglik), 2))
        for start in range(0, genes, step):
            strip = slice(start, min(start + step, genes))
            loglik += self._add_strip(strip, moments)
        if plan.loglik:
            sums.cell_blocks.append(
                CellSums(genes - np.diff(counts.indptr), moments[:, 0], moments[:, 1], loglik)
            )

    def _add_strip(self, strip: slice, moments: np.ndarray) -> np.ndarray:
        """Returns the strip's part of each cell's log-likelihood."""
        plan, sums, given = (
            self._plan,
            self._sums,
            self._given.each(partial(strip_of, columns=strip)),
        )
        mean = given.mixture_mean
        # Sums per gene and cell need only the number of zeros, unless a count can be impossible.
        by_entry = (
            self._groups.size or self._label_groups.size or (plan.loglik and given.pi is not None)
        )
        counts = (
            self._dense.take(strip)
            if by_entry or mean.min() == 0
            else np.zeros(mean.shape, np.uint16)
        )
        labels = np.empty((len(self._label_groups), *mean.shape), dtype=np.uint8)
        mean_bins = labels[0] if plan.mean_bins else np.empty((0, 0), np.uint8)
        bin_means(mean, mean_bins, sums.expected_counts[strip])
        if self._held_out is not None:
            labels[-1] = self._held_out[:, strip]
        folded, loglik = zero_probabilities(
            counts, given.mean, given.alpha, given.pi, plan.quick, plan.loglik
        )
        if plan.draws:
            folded = self._draw_posterior(counts, labels)
        tally_zeros(
            *(counts, folded, self._groups, labels, self._label_groups, strip.start),
            *(sums.gene_tables, sums.crossed_tables, sums.group_tables, moments, sums.gene_groups),
        )
        if sums.offsets:
            sums.offsets.add(counts, mean, strip)
        return loglik

    def _draw_posterior(self, counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Adds the block's zeros to each replicate, and returns P(0) averaged over the draws."""
        plan, sums = self._plan, self._sums
        decoder = cast(PosteriorDecoder, plan.reader.decoder)
        rng = np.random.Generator(np.random.SFC64([plan.seed, self._span.start]))
        uniform, cell_zeros = np.empty(counts.shape), np.empty(len(counts))
        zero, positive = probability_sums = np.zeros((2, *counts.shape))
        draws = decoder.draws(*self._span, self._whole, plan.draws, plan.seed)
        for number, draw in enumerate(map(self._chosen, draws)):
            folded = zero_probabilities(
                counts, draw.mean, draw.alpha, draw.pi, plan.quick, loglik=False
            ).folded
            add_probabilities(folded, probability_sums)
            for replicate in range(number, plan.replicates, plan.draws):
                group_zeros = sums.group_replicates[replicate]
                tally_replicate(
                    *(folded, rng.random(out=uniform), labels, self._label_groups),
                    *(cell_zeros, sums.gene_replicates[replicate], group_zeros),
                )
                np.add.at(group_zeros, self._groups, cell_zeros[:, None])
            advance(0)
        return np.where(zero <= positive, zero, -positive) / plan.draws
