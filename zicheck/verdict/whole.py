"""The verdict on all cells, starting from the table that the scan has filled."""

from functools import cache

import numpy as np
from scipy.special import ndtr

from zicheck.builtin.state_fit import state_model
from zicheck.checks.zeros import Columns, ZeroChecks
from zicheck.passes.counts_by_mean import CountsByMean
from zicheck.passes.groups import Grouping
from zicheck.passes.sampling import sample_cells
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.steps import Judgement, run_steps
from zicheck.verdict.subject import SampledCells, Subject
from zicheck.verdict.thresholds import Thresholds

# In so many cells, an excess at the default --min-gain has a likelihood ratio of 40.
_MOST_SAMPLED_CELLS = 40_000


def judge(checks: ZeroChecks, genes: Columns, annotations: list[Grouping]) -> Judgement:
    """`genes` holds the checks of the decoder as given."""
    run, margins, tail = checks.run, checks.margins, genes["exact_upper_tail"]
    evidence = Evidence.blank(
        run.genes,
        given_alpha=checks.average.nb_alpha,
        surplus=(genes["observed_zeros"] - genes["expected_zeros"]) / run.cells,
        # Posterior draws have no exact tail.
        surplus_p=np.nan_to_num(np.where(np.isnan(tail), ndtr(-genes["d0"]), tail), nan=1),
    )
    sample = sample_cells(run.sample, run.options.seed, _MOST_SAMPLED_CELLS)
    subject = Subject(
        run=run,
        margins=margins,
        thresholds=Thresholds.of(run.options),
        annotations=annotations,
        size=run.cells,
        sampled=SampledCells(run, [sample], cache(lambda: state_model(run, margins, sample))),
        table=checks.scanned[CountsByMean].table,
    )
    return run_steps(evidence, subject)
