"""A reference for a flagged gene's likelihood ratio: refits of counts drawn from its NB."""

from typing import NamedTuple

import numpy as np

from zicheck.execution import advance
from zicheck.families import NB
from zicheck.families.design import Design
from zicheck.passes.gather import batch_bytes
from zicheck.verdict.decision import gene_verdicts
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.fits import NestedFits, trimmed_cells
from zicheck.verdict.subject import Batch, Subject

_ENTRIES_AT_ONCE = 2**18


class _Gene(NamedTuple):
    batch: Batch
    design: Design | None  # of the test that stands; None is the offset alone
    seed: tuple[int, int]


def bootstrap(evidence: Evidence, subject: Subject) -> Evidence:
    """It does not change the verdict."""
    options = subject.run.options
    flagged = np.flatnonzero(gene_verdicts(evidence, subject) == "excess")
    if not options.bootstrap or not len(flagged):
        return evidence

    def describe(position: int) -> _Gene:
        gene, number = evidence.gene[position], evidence.design[position]
        design = subject.explanations[subject.folds[gene]][number - 1].design if number else None
        batch = subject.batch(evidence.take(np.array([position])))
        return _Gene(batch, design, (options.seed, int(gene)))

    tails = subject.run.executor.map(
        _upper_tail,
        options.bootstrap,
        map(describe, flagged.tolist()),
        stage="Bootstrapping",
        work=len(flagged) * options.bootstrap,
        task_bytes=batch_bytes(len(subject.sample)),
    )
    return evidence.updated(flagged, bootstrap_p=list(tails))


def _upper_tail(replicates: int, gene: _Gene) -> float:
    offset = gene.batch.means

    def refit(counts: np.ndarray) -> NestedFits:
        (regression, nb, _), _ = trimmed_cells(counts, np.repeat(offset, len(counts), axis=0))
        if gene.design is None:
            return NestedFits(regression, nb, regression.inflate(nb))
        return NestedFits.fitted(regression.rows, gene.design, nb)

    observed = refit(gene.batch.counts)
    mean = offset * np.exp(observed.regression.linear(observed.nb.coefficients))
    rng = np.random.default_rng(gene.seed)
    as_large, step = 0, max(1, _ENTRIES_AT_ONCE // offset.size)
    for start in range(0, replicates, step):
        number = min(step, replicates - start)
        counts = NB.draw(rng, mean.repeat(number, axis=0), observed.nb)
        as_large += int((refit(counts).lr >= observed.lr[0]).sum())
        advance(number)
    return (1 + as_large) / (1 + replicates)
