"""The verdict on all cells, starting from the bins that the scan has filled."""

import numpy as np

from zicheck.checks.decoder_sums import AverageParameters
from zicheck.checks.zeros import Columns, ZeroChecks
from zicheck.families.offset_table import OffsetGrid
from zicheck.passes.groups import Grouping
from zicheck.passes.margins import Margins
from zicheck.passes.offset_bins import OffsetBins
from zicheck.passes.run import Run
from zicheck.passes.scan import Scanned
from zicheck.verdict.evidence import Evidence, ZeroTest, has_too_many
from zicheck.verdict.offset_test import LEAST_BINNED_CELLS, fit_bins
from zicheck.verdict.steps import Judgement, weigh
from zicheck.verdict.subject import SampledGenes, Subject
from zicheck.verdict.thresholds import Thresholds


def offset_grid(run: Run, preview: Margins) -> OffsetGrid | None:
    """For the scan: all genes that may prove testable, numbered among the chosen ones."""
    complete = preview.cells == run.cells
    means = preview.means[run.genes]
    likely = (
        preview.testable(run.options)[run.genes] if complete else means > 0.7 * run.options.min_mean
    )
    if run.cells < LEAST_BINNED_CELLS or not likely.any():
        return None
    largest = preview.largest if complete else 256 * preview.largest
    grid = OffsetGrid(np.flatnonzero(likely), means[likely], largest)
    # Where the sample is all the cells, fits on it give the same answer, in less memory.
    spared = len(run.sample) == run.cells and 4 * grid.nbytes > run.options.memory
    return None if spared else grid


def fit_scanned(run: Run, scanned: Scanned) -> ZeroTest:
    """For all of the run's genes. One without bins is left to be fitted on its cells."""
    unknown = ZeroTest.unknown(len(run.genes))
    if not (bins := scanned.get(OffsetBins)):
        return unknown
    table = bins.table
    alpha = scanned[AverageParameters].nb_alpha[table.grid.genes]
    tests = run.local(lambda some: fit_bins(table.binned(some), alpha[some]), table.batches())
    return unknown.updated(table.grid.genes, **vars(ZeroTest.joined(tests)))


def judge(
    checks: ZeroChecks, on_bins: ZeroTest, genes: Columns, annotations: list[Grouping]
) -> Judgement:
    run, margins = checks.run, checks.margins
    tested = margins.testable(run.options)[run.genes]
    evidence = Evidence.first(
        on_bins.take(tested),
        gene=run.genes[tested],
        given_alpha=checks.average.nb_alpha[tested],
        surplus=(genes["observed_zeros"] - genes["expected_zeros"])[tested] / run.cells,
        too_many=has_too_many(
            genes["d0"][tested], genes["exact_upper_tail"][tested], run.options.fdr
        ),
    )
    sampled, thresholds = SampledGenes(run, margins, [run.sample]), Thresholds.of(run.options)
    return weigh(evidence, Subject(run, margins, thresholds, annotations, run.cells, sampled))
