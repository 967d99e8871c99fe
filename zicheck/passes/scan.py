"""The one pass over counts and parameters, into sums that merge."""

from dataclasses import dataclass, replace

import numpy as np

from zicheck.blocks import HeldOut
from zicheck.families.offset_table import OffsetGrid
from zicheck.passes.block_reader import Span
from zicheck.passes.groups import Grouping, bins_between
from zicheck.passes.run import Run
from zicheck.passes.sums import Plan, Sums
from zicheck.passes.tally import Block


@dataclass(frozen=True)
class Wanted:
    """What a command needs beyond the zeros of each gene."""

    annotations: tuple[Grouping, ...] = ()
    library_edges: np.ndarray | None = None  # also asks for the bins of the predicted mean
    gene_groups: bool = False
    loglik: bool = False
    replicates: bool = False
    offsets: OffsetGrid | None = None


def scan(run: Run, wanted: Wanted) -> tuple[Plan, Sums]:
    reader, options = run.reader, run.options
    info = run.decoder.info
    posterior = info.latent == "posterior"
    sizes = (len(grouping.names) for grouping in wanted.annotations)
    firsts = np.cumsum([bins_between(wanted.library_edges), *sizes])
    codes = [each.codes + first for each, first in zip(wanted.annotations, firsts, strict=False)]
    if reader.held_out.cells is not None:
        codes.append(reader.held_out.cells + firsts[-1])
        reader = replace(reader, held_out=HeldOut())
    groups = np.array(codes, dtype=np.int32).reshape(len(codes), run.cells).T
    plan = Plan(
        reader=reader,
        chosen=run.dataset.chosen_genes,
        genes=len(run.genes),
        cell_groups=int(firsts[-1]),
        library_edges=wanted.library_edges,
        gene_groups=wanted.gene_groups,
        loglik=wanted.loglik,
        offsets=wanted.offsets,
        draws=(info.draws or options.replicates) * posterior,
        replicates=options.replicates * (posterior and wanted.replicates),
        seed=options.seed,
    )
    tasks = reader.tasks()
    run.require_memory(
        plan.nbytes * min(len(tasks), 2)
        + (plan.offsets.overflow_bytes(run.cells) if plan.offsets else 0)
        + 10 * plan.gene_groups * plan.cell_groups * plan.genes * 8,
        f"the sums for {plan.genes:,} genes and {plan.cell_groups:,} groups",
        "Use --genes, fewer groups in --by or fewer --replicates",
    )
    parts = run.executor.map(
        *(_scan, plan, ((task, groups[task.cells]) for task in tasks)),
        stage="Scanning",
        work=run.cells,
        task_bytes=plan.nbytes + reader.block_bytes,
    )
    total = next(parts)
    for part in parts:
        total.merge(part)
        del part
    total.group_tables[: plan.library_bins] = total.crossed_tables.sum(axis=1)
    total.group_tables[plan.first_mean_bin :] = total.crossed_tables.sum(axis=0)
    return plan, total


def _scan(plan: Plan, item: tuple[Span, np.ndarray]) -> Sums:
    task, groups = item
    sums = Sums(plan)
    for span, counts in plan.reader.blocks(task):
        rows = slice(span.start - task.start, span.stop - task.start)
        Block(plan, sums, span, counts, groups[rows]).add()
    return sums
