"""A reference for a flagged gene's likelihood ratio: refits of counts drawn from its NB."""

from functools import partial

import numpy as np

from zicheck.execution import advance
from zicheck.families import NB
from zicheck.verdict.corrections import Corrections
from zicheck.verdict.decision import gene_verdicts
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.subject import GeneBatch, Subject
from zicheck.verdict.thresholds import Thresholds
from zicheck.verdict.zero_test import Refit

_ENTRIES_AT_ONCE = 2**18


def bootstrap(evidence: Evidence, subject: Subject) -> Evidence:
    """Fills `bootstrap_p` if --bootstrap asks for it. The verdict does not depend on it."""
    options = subject.run.options
    task = partial(_upper_tails, replicates=options.bootstrap, seed=options.seed)
    flagged = gene_verdicts(evidence, subject) == "excess"
    return subject.on_cells(task, evidence, flagged & bool(options.bootstrap))


def _upper_tails(
    batch: GeneBatch, corrections: Corrections, thresholds: Thresholds, replicates: int, seed: int
) -> Evidence:
    """Each gene is simulated on the means that gave its smallest likelihood ratio."""
    evidence, tails = batch.evidence, []
    means = corrections.in_turn(batch.folds, batch.counts, batch.means)
    for row, (gene, number) in enumerate(zip(evidence.gene, evidence.corrections, strict=True)):
        rng = np.random.default_rng([seed, gene])
        counts, own = batch.counts[[row]], means[number][[row]]
        tails.append(_upper_tail(counts, own, thresholds, replicates, rng))
    return evidence.updated(np.arange(len(tails)), bootstrap_p=tails)


def _upper_tail(
    counts: np.ndarray,
    means: np.ndarray,
    thresholds: Thresholds,
    replicates: int,
    rng: np.random.Generator,
) -> float:
    observed = Refit.of_cells(counts, means, thresholds)
    as_large, step = 0, max(1, _ENTRIES_AT_ONCE // counts.size)
    for start in range(0, replicates, step):
        repeated = means.repeat(min(step, replicates - start), axis=0)
        drawn = NB.draw(rng, repeated * observed.nb_scale, observed.nb)
        as_large += int((Refit.of_cells(drawn, repeated, thresholds).lr >= observed.lr[0]).sum())
        advance(0)  # so that Ctrl-C can stop the task
    return (1 + as_large) / (1 + replicates)
