"""Runs an analysis by name, and makes a result of what it finds.

The verdict and the fits are imported when they are needed, which a quick `d0` gains from.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from zicheck.blocks import Dataset
from zicheck.catalogue import ANALYSES
from zicheck.commands import provenance
from zicheck.commands.decoder import with_complete_decoder
from zicheck.commands.outcome import Outcome
from zicheck.commands.zero_checks import check_zeros
from zicheck.execution import open_executor
from zicheck.findings import FINDING_CODES
from zicheck.maths.compiler import announcing_compilation
from zicheck.options import Options
from zicheck.passes.margins import count_margins
from zicheck.passes.run import Run
from zicheck.result import ResultData, make_table

if TYPE_CHECKING:
    from zicheck.location.extra_zeros import GeneFits

_COMPILING = "Compiling the kernels, which takes some seconds. Later runs read them from a cache."


def analyse(command: str, dataset: Dataset, options: Options) -> ResultData:
    with _open_run(dataset, options) as opened:
        outcome = _outcome(command, opened)
    run, order = outcome.run, list(FINDING_CODES)
    findings = sorted(
        [*run.dataset.findings, *outcome.findings], key=lambda found: order.index(found.code)
    )
    heading = provenance.input_and_decoder(command, run, outcome.margins)
    summary = heading | outcome.summary
    if "decoder" in outcome.summary:
        summary["decoder"] = heading["decoder"] | outcome.summary["decoder"]
    summary["findings"] = [asdict(found) for found in findings]
    summary |= provenance.options_and_versions(run)
    tables = {name: make_table(name, columns) for name, columns in outcome.tables.items()}
    return ResultData(
        provenance.json_ready(summary), tables, extra_zero_probabilities=outcome.extra_zeros
    )


@contextlib.contextmanager
def prepared(dataset: Dataset, options: Options) -> Iterator[Dataset]:
    """The dataset with a decoder that is complete, and has passed the checks for mistakes."""
    with _open_run(dataset, options) as run:
        yield with_complete_decoder(run)[0].dataset


@contextlib.contextmanager
def checked(dataset: Dataset, options: Options) -> Iterator[tuple[Dataset, "GeneFits"]]:
    """The dataset with a complete decoder, and the fits of its genes in excess."""
    from zicheck.location.extra_zeros import GeneFits

    with _open_run(dataset, options) as opened:
        outcome = _outcome("check", opened)
        yield outcome.run.dataset, GeneFits.in_excess(outcome.tables["genes"], outcome.run.genes)


@contextlib.contextmanager
def _open_run(dataset: Dataset, options: Options) -> Iterator[Run]:
    def announce() -> None:
        if options.progress:
            options.progress(_COMPILING, 0, 0)

    with announcing_compilation(announce), open_executor(options) as executor:
        yield Run(dataset, options, executor)


def _outcome(command: str, run: Run) -> Outcome:
    if command == "compare":
        return _compare(run)
    if not ANALYSES[command].judges:
        return check_zeros(run, ANALYSES[command])
    from zicheck.commands.check import check

    return check(run)


def _compare(run: Run) -> Outcome:
    from zicheck.comparison import per_gene

    per_gene.refuse_moments_with_predictors(run.options)
    margins = None
    if per_gene.needs_decoder(run):
        run, margins = with_complete_decoder(run, needs_dispersion=False)
    if run.options.held_out is not None:
        note = "Families are fitted on all cells, held out or not."
        run = run.with_dataset(notes=(*run.dataset.notes, note))
    margins = margins or count_margins(run)
    return Outcome(run, margins, *per_gene.compare(run, margins))
