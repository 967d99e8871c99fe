"""The steps of each command."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from scipy.sparse import csr_array

from zicheck.blocks import Dataset
from zicheck.builtin.dispersion import fit_dispersion
from zicheck.builtin.fit import fit_builtin
from zicheck.catalogue import ANALYSES
from zicheck.checks.decoder_sums import AverageParameters, CellLikelihood
from zicheck.checks.diagnosis import diagnose
from zicheck.checks.mistakes import check_decoder
from zicheck.checks.shape import Shape
from zicheck.checks.shape_sums import ShapeSums
from zicheck.checks.zero_findings import median_total_error
from zicheck.checks.zero_sums import ZeroSums
from zicheck.checks.zeros import ZeroChecks
from zicheck.commands import provenance
from zicheck.commands.display_columns import add_display_columns
from zicheck.commands.leading_genes import leading_genes
from zicheck.comparison import per_gene
from zicheck.comparison.likelihood import recommend
from zicheck.execution import open_executor
from zicheck.findings import FINDING_CODES, Finding
from zicheck.location.cell_sums import CellTables
from zicheck.location.cells import judge_cells
from zicheck.location.extra_zeros import GeneFits
from zicheck.location.locate import locate
from zicheck.location.special_groups import special_groups
from zicheck.maths.compiler import announcing_compilation
from zicheck.options import Options
from zicheck.passes.counts_by_mean import CountsByMean
from zicheck.passes.groups import annotation_names, bin_edges, group_cells
from zicheck.passes.margins import Margins, count_margins
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator, scan
from zicheck.result import ResultData, make_table
from zicheck.verdict.whole import judge
from zicheck.verdict.within import judge_within

_COMPILING = "Compiling the kernels, which takes some seconds. Later runs read them from a cache."


class _Outcome(NamedTuple):
    run: Run  # with the decoder that was checked
    margins: Margins
    summary: dict[str, Any]
    tables: dict[str, Any]
    findings: list[Finding]
    extra_zeros: csr_array | None = None


def analyse(command: str, dataset: Dataset, options: Options) -> ResultData:
    with _open_run(dataset, options) as opened:
        outcome = _compare(opened) if command == "compare" else _check_zeros(command, opened)
    run, order = outcome.run, list(FINDING_CODES)
    findings = sorted(
        [*run.dataset.findings, *outcome.findings], key=lambda found: order.index(found.code)
    )
    heading = provenance.heading(command, run, outcome.margins)
    summary = heading | outcome.summary
    if "decoder" in outcome.summary:
        summary["decoder"] = heading["decoder"] | outcome.summary["decoder"]
    summary |= {"findings": [asdict(found) for found in findings]} | provenance.closing(run)
    tables = {name: make_table(name, columns) for name, columns in outcome.tables.items()}
    return ResultData(
        provenance.plain(summary), tables, extra_zero_probabilities=outcome.extra_zeros
    )


@contextlib.contextmanager
def prepared(dataset: Dataset, options: Options) -> Iterator[Dataset]:
    """The dataset with a decoder that is complete, and has passed the checks for mistakes."""
    with _open_run(dataset, options) as run:
        yield _with_complete_decoder(run)[0].dataset


@contextlib.contextmanager
def checked(dataset: Dataset, options: Options) -> Iterator[tuple[Dataset, GeneFits]]:
    """The dataset with a complete decoder, and the fits of its genes in excess."""
    with _open_run(dataset, options) as opened:
        outcome = _check_zeros("check", opened)
        yield outcome.run.dataset, GeneFits.in_excess(outcome.tables["genes"], outcome.run.genes)


@contextlib.contextmanager
def _open_run(dataset: Dataset, options: Options) -> Iterator[Run]:
    def announce() -> None:
        if options.progress:
            options.progress(_COMPILING, 0, 0)

    with announcing_compilation(announce), open_executor(options) as executor:
        yield Run(dataset, options, executor)


def _with_complete_decoder(run: Run, needs_dispersion: bool = True) -> tuple[Run, Margins | None]:
    """Also returns the margins of all cells, if a fit had to count them."""
    decoder = run.dataset.decoder
    if decoder is None:
        margins = count_margins(run)
        return run.with_dataset(decoder=fit_builtin(run, margins)), margins
    run = run.with_dataset(findings=(*run.dataset.findings, *check_decoder(run)))
    if needs_dispersion and decoder.info.dispersion == "missing":
        margins = count_margins(run)
        return run.with_dataset(decoder=fit_dispersion(run, margins, decoder)), margins
    return run, None


def _compare(run: Run) -> _Outcome:
    per_gene.refuse_moments_with_predictors(run.options)
    margins = None
    if per_gene.needs_decoder(run):
        run, margins = _with_complete_decoder(run, needs_dispersion=False)
    if run.options.held_out is not None:
        note = "Families are fitted on all cells, held out or not."
        run = run.with_dataset(notes=(*run.dataset.notes, note))
    margins = margins or count_margins(run)
    return _Outcome(run, margins, *per_gene.compare(run, margins))


def _check_zeros(command: str, run: Run) -> _Outcome:
    dataset, options = run.dataset, run.options
    analysis = ANALYSES[command]
    judged, grouped = analysis.judges, "groups" in analysis.tables
    # Annotations come first, so that a wrong name is refused before any long work.
    names = annotation_names(dataset, tuple(options.by)) if grouped else []
    annotations = [group_cells(dataset, name, "--by") for name in names]
    within = group_cells(dataset, options.within, "--within") if judged and options.within else None
    if within is not None:
        annotations = [grouping for grouping in annotations if grouping.by != within.by] + [within]
    run, counted = _with_complete_decoder(run)
    preview = (counted or count_margins(run, run.sample)) if grouped else None

    by_gene_and_group, by_cell = "gene_groups" in analysis.tables, "cells" in analysis.tables
    by_cell |= bool(annotations)  # a group must stand out cell by cell
    edges = bin_edges(preview.library) if preview else None
    simulated = analysis.simulates
    accumulators: list[Accumulator] = [
        AverageParameters(run),
        ZeroSums(run, tuple(annotations), edges, by_gene_and_group, by_cell, simulated),
    ]
    if by_cell:
        accumulators.append(CellLikelihood())
    if judged:
        accumulators.append(ShapeSums(run))
    if judged and preview:
        accumulators.append(CountsByMean(run, preview))
    if judged and preview:
        accumulators.append(CellTables(run, preview))
    scanned = scan(run, accumulators)
    likelihood = recommend(run, scanned) if judged else None
    cell_verdicts = judge_cells(run, scanned[CellTables]) if judged else {}
    checks = ZeroChecks(run, scanned := scanned.without(CellTables))
    tables: dict[str, Any] = {"genes": checks.genes()}
    summary = checks.totals(tables["genes"])
    if grouped:
        tables["groups"] = checks.groups()
    if by_gene_and_group:
        tables["gene_groups"] = checks.gene_groups()
    if "cells" in analysis.tables:
        tables["cells"] = checks.cells() | cell_verdicts
    findings, extra_zeros = [], None
    if judged:
        judgement = judge(checks, tables["genes"], annotations)
        genes = tables["genes"] | judgement.columns
        leading, family_tables = leading_genes(genes, judgement.subject)
        tables |= {"genes": genes} | family_tables
        summary |= judgement.verdicts
        summary["assessment"] = judgement.assessment | {
            "leading_genes": leading,
            "median_total_error": median_total_error(checks, genes),
        }
    if likelihood is not None:
        summary["likelihood"], tables["genes"]["zinb_gain"] = likelihood
    if judged:
        add_display_columns(run, summary, tables)
        location = locate(checks, judgement, tables["cells"])
        tables["genes"] |= location.genes
        summary |= location.summary
        findings, extra_zeros = location.findings, location.extra_zeros
    if within is not None:
        summary["within"], tables["within"] = judge_within(checks, judgement, within)
        groups = summary["within"]["groups"]
        summary["within"]["special"] = special_groups(tables["within"], tables["genes"], groups)
    shape = Shape(checks) if judged else None
    if shape:
        summary |= {"shape": shape.summary, "decoder": {"median_theta": shape.median_theta}}
        tables["genes"]["variance_ratio"] = shape.sums.variance_ratio
        tables["decoder_frequencies"] = shape.frequencies()
    diagnosis = diagnose(checks, shape, tables, summary)
    summary |= diagnosis.summary if judged else {}
    findings += diagnosis.findings
    return _Outcome(run, scanned.margins, summary, tables, findings, extra_zeros)
