"""Step 5: the built-in model, which never sees a gene's own counts, checks the decoder's answer.

A trained decoder has seen those counts. That can inflate the likelihood ratio of a plain NB gene.
It can also hide extra zeros, since an autoencoder learns to give them low means.
"""

from functools import partial

import numpy as np

from zicheck.findings import DECODER_ALONE
from zicheck.maths.significance import boundary_p
from zicheck.verdict.corrections import Corrections
from zicheck.verdict.decision import is_excess
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.subject import GeneBatch, Subject
from zicheck.verdict.thresholds import Thresholds
from zicheck.verdict.zero_test import Refit


def ask_the_builtin_model(evidence: Evidence, subject: Subject) -> Evidence:
    calls = evidence.gene[_weak_calls(evidence, subject)]
    task = partial(_compare_opinions, calls=calls, tested=len(evidence.gene))
    return subject.on_cells(task, evidence, needs_second_opinion(evidence, subject))


def needs_second_opinion(evidence: Evidence, subject: Subject) -> np.ndarray:
    doubtful = _weak_calls(evidence, subject) | _may_be_memorised(evidence, subject.thresholds)
    return doubtful & (subject.run.decoder.info.saw_own_counts and subject.run.has_library)


def _weak_calls(evidence: Evidence, subject: Subject) -> np.ndarray:
    """Genes in excess whose likelihood ratio could come from the reuse of their counts."""
    thresholds, totals = subject.thresholds, subject.margins.totals
    strong = evidence.lr > max(thresholds.strong_lr, thresholds.strong_lr_per_cell * subject.size)
    abundant = totals[evidence.gene] > thresholds.abundant_share * totals.sum()
    return is_excess(evidence, thresholds) & (abundant | ~strong)


def _may_be_memorised(evidence: Evidence, thresholds: Thresholds) -> np.ndarray:
    """Genes about to be `no_excess`, whose many zeros the decoder predicts cell by cell."""
    return (
        (evidence.zero_share >= thresholds.clear_pi)
        & (evidence.zero_variance_explained >= thresholds.zero_variance_explained)
        & (evidence.pi_high < thresholds.clear_pi)
        & ~is_excess(evidence, thresholds)
    )


def _compare_opinions(
    batch: GeneBatch,
    corrections: Corrections,
    thresholds: Thresholds,
    calls: np.ndarray,
    tested: int,
) -> Evidence:
    """Where the two disagree, pi's interval covers both."""
    evidence = batch.evidence
    # A mean of exactly 0 says that the gene was not measured in that cell.
    means = corrections.builtin_means(batch.folds, batch.counts) * (batch.means > 0)
    refit = Refit.of_cells(batch.counts, means, thresholds)
    p, called = boundary_p(refit.lr), np.isin(evidence.gene, calls)
    lost = called & (p > thresholds.explained_p)
    hidden = ~called & (p < thresholds.fdr / tested) & (refit.zinb.pi >= thresholds.clear_pi)
    genes = np.flatnonzero(lost | hidden)
    if not len(genes):
        return evidence
    ours, theirs = evidence.take(genes), refit.test(genes)
    highs = ("pi_high", "pi_high_nb", "pi_high_heavy")
    evidence = evidence.updated(
        genes,
        unconfirmed=True,
        pi_low=np.minimum(ours.pi_low, theirs.pi_low),
        **{name: np.maximum(getattr(ours, name), getattr(theirs, name)) for name in highs},
    )
    evidence = evidence.updated(lost, lr=refit.lr[lost], pi=refit.zinb.pi[lost])
    return evidence.updated(hidden, cause=DECODER_ALONE)
