"""`zeros`, `d0`, `residuals` and `simulate`, and the first part of `check`."""

from typing import Any

from zicheck.catalogue import Analysis
from zicheck.checks.decoder_sums import AverageParameters, CellLikelihood
from zicheck.checks.diagnosis import diagnose
from zicheck.checks.zero_sums import ZeroSums
from zicheck.checks.zeros import ZeroChecks
from zicheck.commands.decoder import with_complete_decoder
from zicheck.commands.outcome import Outcome
from zicheck.passes.groups import Grouping, annotation_names, bin_edges, group_cells
from zicheck.passes.margins import Margins, count_margins
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator, scan


def check_zeros(run: Run, analysis: Analysis) -> Outcome:
    grouped = "groups" in analysis.tables
    annotations = groupings_by(run) if grouped else []
    run, margins = with_complete_decoder(run)
    preview = (margins or count_margins(run, run.sample)) if grouped else None
    accumulators = zero_accumulators(run, analysis, annotations, preview)
    checks = ZeroChecks.of(run, scan(run, accumulators, short_blocks=True))
    tables = zero_tables(checks, analysis)
    summary = checks.totals(tables["genes"])
    findings = diagnose(checks, None, tables, summary).findings
    return Outcome(run, checks.margins, summary, tables, findings)


def groupings_by(run: Run) -> list[Grouping]:
    """Those of --by. Commands read them first, so that a wrong name is refused at once."""
    names = annotation_names(run.dataset, tuple(run.options.by))
    return [group_cells(run.dataset, name, "--by") for name in names]


def zero_accumulators(
    run: Run, analysis: Analysis, annotations: list[Grouping], preview: Margins | None
) -> list[Accumulator]:
    """`preview` holds the margins of a sample of the cells, for the bins of library size."""
    by_gene_and_group = "gene_groups" in analysis.tables
    by_cell = "cells" in analysis.tables or bool(annotations)  # a group is tested cell by cell
    edges = bin_edges(preview.library) if preview else None
    zeros = ZeroSums(run, tuple(annotations), edges, by_gene_and_group, by_cell, analysis.simulates)
    return [AverageParameters(run), zeros, *([CellLikelihood()] if by_cell else [])]


def zero_tables(checks: ZeroChecks, analysis: Analysis) -> dict[str, Any]:
    makers = {
        "genes": checks.genes,
        "groups": checks.groups,
        "gene_groups": checks.gene_groups,
        "cells": checks.cells,
    }
    return {name: make() for name, make in makers.items() if name in analysis.tables}
