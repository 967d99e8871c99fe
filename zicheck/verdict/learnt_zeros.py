"""An autoencoder can read a gene's extra zeros off the gene itself, and so hide them."""

import numpy as np

from zicheck.findings import DECODER_ALONE
from zicheck.passes.gather import batches
from zicheck.verdict.coexpression import coexpressed
from zicheck.verdict.decision import gene_verdicts
from zicheck.verdict.evidence import Evidence, boundary_p
from zicheck.verdict.fits import NestedFits, trimmed_cells
from zicheck.verdict.subject import Batch, Explanation, Subject


def doubt_learnt_zeros(evidence: Evidence, subject: Subject) -> Evidence:
    """A gene is not cleared if only the decoder's means explain its zeros."""
    thresholds, margins, run = subject.thresholds, subject.margins, subject.run
    doubted = evidence.zero_share >= thresholds.clear_pi
    doubted &= evidence.zero_variance_explained >= thresholds.zero_variance_explained
    with_zeros = margins.nonzeros <= (1 - thresholds.clear_pi) * run.cells
    most = 2 * doubted.sum() > (with_zeros & margins.testable(run.options)).sum()
    doubted &= (gene_verdicts(evidence, subject) == "no_excess") & run.decoder.info.saw_own_counts
    too_many_to_learn = most and doubted.sum() > thresholds.most_learnt_genes
    if not doubted.any() or too_many_to_learn or not subject.has_components:
        return evidence
    unaided = subject.fit(_without_offset, evidence.take(doubted))
    significant = boundary_p(unaided.lr) < thresholds.fdr / len(doubted)
    doubted[doubted] = significant & (unaided.pi >= thresholds.clear_pi)
    doubted[doubted] = ~_coexpressed(evidence.gene[doubted], subject)
    return evidence.updated(doubted, cause=DECODER_ALONE)


def _without_offset(batch: Batch, explanations: list[Explanation], _: object) -> Evidence:
    rows = trimmed_cells(batch.counts, batch.means)[0].regression.rows
    free = NestedFits.without_offset(rows, explanations[-1].design)
    return batch.evidence.updated(np.arange(len(rows)), lr=free.lr, pi=free.zinb.pi)


def _coexpressed(genes: np.ndarray, subject: Subject) -> np.ndarray:
    gathered, found = subject.sampled.holding(genes), np.zeros(len(genes), bool)
    library, folds = subject.margins.library[subject.sample], subject.folds[genes]
    for fold in np.unique(folds):
        some, design = genes[folds == fold], subject.explanations[fold][-1].design
        others = (
            (batch, gathered.counts(batch, subject.part))
            for batch in batches(subject.sampled.features, len(library))
        )
        counts = gathered.counts(some, subject.part)
        found[folds == fold] = coexpressed(design, library, some, counts, others)
    return found
