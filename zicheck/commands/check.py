"""`check`: one scan, and from it the answers to the three questions."""

from typing import Any

import numpy as np

from zicheck.catalogue import ANALYSES
from zicheck.checks.diagnosis import diagnose
from zicheck.checks.shape import Shape
from zicheck.checks.shape_sums import ShapeSums
from zicheck.checks.zero_findings import median_total_error
from zicheck.checks.zeros import Columns, ZeroChecks
from zicheck.commands.decoder import with_complete_decoder
from zicheck.commands.outcome import Outcome
from zicheck.commands.zero_checks import groupings_by, zero_accumulators, zero_tables
from zicheck.comparison.family_tables import Genes, Tables, concatenated, fit_cells
from zicheck.comparison.likelihood import recommend
from zicheck.location.cell_sums import CellTables
from zicheck.location.cells import judge_cells
from zicheck.location.locate import locate
from zicheck.location.special_groups import special_groups
from zicheck.passes.counts_by_mean import CountsByMean
from zicheck.passes.groups import Grouping, group_cells
from zicheck.passes.margins import count_margins
from zicheck.passes.run import Run
from zicheck.passes.scan import scan
from zicheck.ranking import rank_genes
from zicheck.verdict.subject import Subject
from zicheck.verdict.whole import judge
from zicheck.verdict.within import judge_within

_LEADING_GENES = 6


def check(run: Run) -> Outcome:
    annotations, within = _groupings(run)
    checks, cell_verdicts = _scan(run, annotations)
    run, tables = checks.run, zero_tables(checks, ANALYSES["check"])
    genes, cells = tables["genes"], tables["cells"]
    summary = checks.totals(genes)

    # Which likelihood should be used?
    summary["likelihood"], genes["zinb_gain"] = recommend(run, checks.scanned)

    # Where are the extra zeros: in which genes, which cells, which group?
    judgement = judge(checks, genes, annotations)
    genes |= judgement.columns
    cells |= cell_verdicts
    leading, family_tables = _leading_genes(genes, judgement.subject)
    tables |= family_tables
    summary |= judgement.verdicts
    summary["assessment"] = judgement.assessment | {
        "leading_genes": leading,
        "median_total_error": median_total_error(checks, genes),
    }
    location = locate(checks, judgement, cells)
    summary |= location.summary
    if within is not None:
        by_group, tables["within"] = judge_within(checks, judgement, within)
        special = special_groups(tables["within"], genes, by_group["groups"])
        summary["within"] = by_group | {"special": special}

    # Does the model fit? This comes last, since the verdict's causes say what to repair.
    shape = Shape(checks)
    summary |= {"shape": shape.summary, "decoder": {"median_theta": shape.median_theta}}
    genes["variance_ratio"] = shape.sums.variance_ratio
    tables["decoder_frequencies"] = shape.frequencies()
    diagnosis = diagnose(checks, shape, tables, summary)
    summary |= diagnosis.summary

    # So that a saved result draws and searches as a new one does.
    if (aliases := run.dataset.gene_aliases()) is not None:
        genes["alias"] = aliases[run.genes]
    if (coordinates := run.dataset.coordinates()) is not None:
        summary["coordinates"] = coordinates.element
        cells["plot_x"], cells["plot_y"] = coordinates.xy.T
    findings = [*location.findings, *diagnosis.findings]
    return Outcome(run, checks.margins, summary, tables, findings, location.extra_zeros)


def _groupings(run: Run) -> tuple[list[Grouping], Grouping | None]:
    """All annotations that group the cells, and the one of --within among them."""
    annotations = groupings_by(run)
    if not run.options.within:
        return annotations, None
    within = group_cells(run.dataset, run.options.within, "--within")
    return [*(each for each in annotations if each.by != within.by), within], within


def _scan(run: Run, annotations: list[Grouping]) -> tuple[ZeroChecks, dict[str, Any]]:
    """Also judges the cells, so that their sums, the largest of all, can be freed."""
    run, margins = with_complete_decoder(run)
    preview = margins or count_margins(run, run.sample)
    accumulators = [
        *zero_accumulators(run, ANALYSES["check"], annotations, preview),
        ShapeSums(run),
        CountsByMean(run, preview),
        CellTables(run, preview),
    ]
    scanned = scan(run, accumulators)
    return ZeroChecks.of(run, scanned.without(CellTables)), judge_cells(run, scanned[CellTables])


def _leading_genes(genes: Columns, subject: Subject) -> tuple[list[str], Tables]:
    """The genes that users will look at first, and every count family's fit to them."""
    order = rank_genes(genes)
    leading = subject.run.genes[order[genes["total_counts"][order] > 0][:_LEADING_GENES]]
    gathered, names = subject.sampled.gathered(leading), subject.run.dataset.genes[leading]
    batch = Genes(np.arange(len(leading)), gathered.counts(leading), gathered.exposure(leading))
    return names.tolist(), concatenated(fit_cells(None, batch), names)
