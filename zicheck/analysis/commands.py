"""The steps of each command."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from zicheck.analysis import check, compare, provenance
from zicheck.analysis.diagnosis import diagnose, median_total_error
from zicheck.analysis.groups import annotation_names, bin_edges, bin_numbers, group_cells
from zicheck.analysis.job import Job
from zicheck.analysis.mistakes import check_decoder
from zicheck.analysis.scan import Wanted, scan
from zicheck.analysis.training import fit_builtin, fit_dispersion
from zicheck.analysis.zero_checks import ZeroChecks
from zicheck.blocks import Dataset
from zicheck.execution import open_executor
from zicheck.findings import FINDING_CODES, Finding
from zicheck.maths.compiler import announcing_compilation
from zicheck.options import Options
from zicheck.result import Result, make_table

_COMPILING = "Compiling the kernels, which takes some seconds. Later runs read them from a cache."


def run(command: str, dataset: Dataset, options: Options) -> Result:
    with _open_job(dataset, options) as job:
        if command == "compare":
            compare.refuse_moments_with_predictors(options)
            if job.dataset.decoder is not None or options.model == "builtin":
                _complete_decoder(job, needs_dispersion=False)
            summary, tables, findings = compare.compare(job)
            if options.held_out is not None:
                note = "Families are fitted on all cells, held out or not."
                job.dataset = replace(job.dataset, notes=(*job.dataset.notes, note))
        else:
            summary, tables, findings = _check_zeros(command, job)
        order = list(FINDING_CODES)
        findings = sorted(
            [*job.dataset.findings, *findings], key=lambda found: order.index(found.code)
        )
        summary = provenance.heading(command, job) | summary
        summary |= {"findings": [asdict(found) for found in findings]} | provenance.closing(job)
    tables = {name: make_table(name, columns) for name, columns in tables.items()}
    return Result(provenance.plain(summary), tables)


@contextlib.contextmanager
def prepared(dataset: Dataset, options: Options) -> Iterator[Dataset]:
    """The dataset with a decoder that is complete, and has passed the checks for mistakes."""
    with _open_job(dataset, options) as job:
        _complete_decoder(job)
        yield job.dataset


@contextlib.contextmanager
def _open_job(dataset: Dataset, options: Options) -> Iterator[Job]:
    def announce() -> None:
        if options.progress:
            options.progress(_COMPILING, 0, 0)

    with announcing_compilation(announce), open_executor(options) as executor:
        yield Job(dataset, options, executor)


def _complete_decoder(job: Job, needs_dispersion: bool = True) -> None:
    decoder = job.dataset.decoder
    if decoder is None:
        job.dataset = replace(job.dataset, decoder=fit_builtin(job))
        return
    job.dataset = replace(job.dataset, findings=(*job.dataset.findings, *check_decoder(job)))
    if needs_dispersion and decoder.info.dispersion == "missing":
        job.dataset = replace(job.dataset, decoder=fit_dispersion(job, decoder))


def _check_zeros(command: str, job: Job) -> tuple[dict[str, Any], dict[str, Any], list[Finding]]:
    dataset, options = job.dataset, job.options
    judged, grouped = command == "check", command in ("check", "residuals", "simulate")
    # Annotations come first, so that a wrong name is refused before any long work.
    names = annotation_names(dataset, tuple(options.by)) if grouped else []
    annotations = [group_cells(dataset, name, "--by") for name in names]
    within = group_cells(dataset, options.within, "--within") if judged and options.within else None
    if within is not None:
        annotations = [grouping for grouping in annotations if grouping.by != within.by] + [within]
    _complete_decoder(job)

    wanted = Wanted(
        annotations=tuple(annotations),
        library_edges=bin_edges(job.preview.library) if grouped else None,
        gene_groups=command in ("check", "residuals"),
        loglik=command in ("check", "zeros"),
        replicates=command in ("check", "simulate"),
        offsets=check.offset_grid(job) if judged else None,
    )
    plan, sums = scan(job, wanted)
    edges = wanted.library_edges
    library = () if edges is None else (bin_numbers("library", job.margins.library, edges),)
    checks = ZeroChecks(job, plan, sums, (*library, *annotations), wanted.replicates)
    tables: dict[str, Any] = {"genes": checks.genes()}
    summary = checks.totals(tables["genes"])
    if grouped:
        tables["groups"] = checks.groups()
    if wanted.gene_groups:
        tables["gene_groups"] = checks.gene_groups()
    if wanted.loglik:
        tables["cells"] = checks.cells()
    if judged:
        verdict, leading = check.judge(checks, tables["genes"], annotations)
        verdict["assessment"]["median_total_error"] = median_total_error(checks, tables["genes"])[0]
        summary, tables = summary | verdict, tables | leading
    if within is not None:
        summary["within"], tables["within"] = check.judge_within(checks, within, annotations)
    return summary, tables, list(diagnose(checks, tables, summary))
