"""The one pass over counts and parameters, into sums that merge."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array

from zicheck.analysis.groups import MEAN_BINS, Grouping
from zicheck.analysis.job import Job
from zicheck.analysis.margins import Margins
from zicheck.analysis.source import Source, Span
from zicheck.blocks import Parameters, PosteriorDecoder
from zicheck.execution import advance
from zicheck.fitting.offset_table import OffsetGrid, OffsetTable
from zicheck.maths.entries import positive_loglik, zero_probabilities
from zicheck.maths.simd import aligned_zeros
from zicheck.maths.zero_tables import (
    BINS,
    add_probabilities,
    bin_means,
    tally_replicate,
    tally_zeros,
)

HELD_OUT_PARTS = ("training", "held_out")


@dataclass(frozen=True)
class Wanted:
    """What a command needs beyond the zeros of each gene."""

    annotations: tuple[Grouping, ...] = ()
    library_edges: np.ndarray | None = None  # also asks for the bins of the predicted mean
    gene_groups: bool = False
    loglik: bool = False
    replicates: bool = False
    offsets: OffsetGrid | None = None


@dataclass(frozen=True)
class Plan:
    """Group tables are numbered: library bins, annotations' groups, held-out parts, mean bins."""

    source: Source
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
    def mean_bins(self) -> bool:
        return self.library_edges is not None

    @property
    def first_mean_bin(self) -> int:
        return self.cell_groups + len(HELD_OUT_PARTS)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        groups = self.first_mean_bin + len(MEAN_BINS)
        return {
            "gene_tables": (self.genes, BINS, 4),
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
        self.margins = Margins.empty(plan.source.counts.shape[1])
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


def scan(job: Job, wanted: Wanted) -> tuple[Plan, Sums]:
    source, options = job.source, job.options
    info = job.decoder.info
    posterior = info.latent == "posterior"
    library_bins = 0 if wanted.library_edges is None else len(wanted.library_edges) + 1
    firsts = np.cumsum([library_bins, *(len(grouping.names) for grouping in wanted.annotations)])
    codes = [each.codes + first for each, first in zip(wanted.annotations, firsts, strict=False)]
    if isinstance(source.held_out, np.ndarray):
        codes.append(source.held_out + firsts[-1])
        source = Source(source.counts, source.decoder)
    groups = np.array(codes, dtype=np.int32).reshape(len(codes), job.cells).T
    plan = Plan(
        source=source,
        chosen=job.dataset.chosen_genes,
        genes=len(job.genes),
        cell_groups=int(firsts[-1]),
        library_edges=wanted.library_edges,
        gene_groups=wanted.gene_groups,
        loglik=wanted.loglik,
        offsets=wanted.offsets,
        draws=(info.draws or options.replicates) * posterior,
        replicates=options.replicates * (posterior and wanted.replicates),
        seed=options.seed,
    )
    tasks = source.tasks()
    job.require_memory(
        plan.nbytes * min(len(tasks), 2)
        + 10 * plan.gene_groups * plan.cell_groups * plan.genes * 8,
        f"the sums for {plan.genes:,} genes and {plan.cell_groups:,} groups",
        "Use --genes, fewer groups in --by or fewer --replicates",
    )
    parts = job.executor.map(
        *(_scan, plan, ((task, groups[task.cells]) for task in tasks)),
        stage="Scanning",
        work=job.cells,
        task_bytes=plan.nbytes + source.block_bytes,
    )
    total = next(parts)
    for part in parts:
        total.merge(part)
        del part
    job.margins = total.margins
    return plan, total


def _scan(plan: Plan, item: tuple[Span, np.ndarray]) -> Sums:
    task, groups = item
    sums = Sums(plan)
    for span, counts in plan.source.blocks(task):
        rows = slice(span.start - task.start, span.stop - task.start)
        _add_block(plan, sums, span, counts, groups[rows])
    return sums


def _add_block(plan: Plan, sums: Sums, span: Span, whole: csr_array, groups: np.ndarray) -> None:
    library = sums.margins.add(whole)
    if plan.library_edges is not None:
        bins = np.searchsorted(plan.library_edges, library)
        groups = np.column_stack([bins.astype(np.int32), groups])
    given = _chosen(plan, plan.source.parameters(span, whole))
    counts = whole if plan.chosen is None else whole[:, plan.chosen]
    dense, mean = counts.toarray(), given.mixture_mean
    labels, label_groups = _label_entries(plan, sums, span, mean)
    for total, values in zip(sums.parameter_sums, (given.alpha, given.pi), strict=True):
        if values is not None:
            total += values.sum(axis=0) * (len(mean) / len(values))

    folded, loglik = zero_probabilities(dense, given.mean, given.alpha, given.pi)
    if plan.loglik:
        loglik += positive_loglik(counts, given.mean, given.alpha)
    if plan.draws:
        folded = _draw_posterior(plan, sums, span, whole, dense, groups, labels, label_groups)
    cell_sums = np.zeros((len(mean), 2))
    tally_zeros(
        *(dense, folded, groups, labels, label_groups),
        *(sums.gene_tables, sums.group_tables, cell_sums, sums.gene_groups),
    )
    sums.cell_blocks.append(
        CellSums(plan.genes - np.diff(counts.indptr), cell_sums[:, 0], cell_sums[:, 1], loglik)
    )
    if sums.offsets:
        sums.offsets.add(dense, mean)


def _chosen(plan: Plan, parameters: Parameters) -> Parameters:
    return parameters if plan.chosen is None else parameters.for_genes(plan.chosen)


def _label_entries(
    plan: Plan, sums: Sums, span: Span, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's groups, and the number of each labelling's first group."""
    held_out = plan.source.held_out
    firsts = [plan.first_mean_bin] * plan.mean_bins + [plan.cell_groups] * (held_out is not None)
    labels = np.empty((len(firsts), *mean.shape), dtype=np.uint8)
    bin_means(
        mean,
        labels[0] if plan.mean_bins else labels.reshape(-1, plan.genes)[:0],
        sums.expected_counts,
    )
    if held_out is not None and not isinstance(held_out, np.ndarray):
        mask = held_out.read(*span)
        labels[-1] = mask if plan.chosen is None else mask[:, plan.chosen]
    return labels, np.array(firsts, dtype=np.int64)


def _draw_posterior(
    plan: Plan,
    sums: Sums,
    span: Span,
    whole: csr_array,
    dense: np.ndarray,
    groups: np.ndarray,
    labels: np.ndarray,
    label_groups: np.ndarray,
) -> np.ndarray:
    """Adds the block's zeros to each replicate, and returns P(0) averaged over the draws."""
    decoder = cast(PosteriorDecoder, plan.source.decoder)
    rng = np.random.Generator(np.random.SFC64([plan.seed, span.start]))
    uniform, cell_zeros = np.empty(dense.shape), np.empty(len(dense))
    zero, positive = probability_sums = np.zeros((2, *dense.shape))
    for number, draw in enumerate(decoder.draws(*span, whole, plan.draws, plan.seed)):
        draw = _chosen(plan, draw)
        folded = zero_probabilities(dense, draw.mean, draw.alpha, draw.pi).folded
        add_probabilities(folded, probability_sums)
        for replicate in range(number, plan.replicates, plan.draws):
            group_zeros = sums.group_replicates[replicate]
            tally_replicate(
                *(folded, rng.random(out=uniform), labels, label_groups),
                *(cell_zeros, sums.gene_replicates[replicate], group_zeros),
            )
            np.add.at(group_zeros, groups, cell_zeros[:, None])
        advance(0)
    return np.where(zero <= positive, zero, -positive) / plan.draws
