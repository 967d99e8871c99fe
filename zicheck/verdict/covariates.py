"""Step 3: an excess must survive the annotations, library size and other genes' cell states."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from zicheck.maths.significance import boundary_p
from zicheck.passes.gather import batches
from zicheck.verdict.corrections import Corrections
from zicheck.verdict.decision import is_large_enough, is_significant
from zicheck.verdict.evidence import Evidence, ZeroTest
from zicheck.verdict.subject import MOST_BATCH_ENTRIES, GeneBatch, Subject
from zicheck.verdict.thresholds import Thresholds
from zicheck.verdict.zero_test import Refit


def correct_the_means(evidence: Evidence, subject: Subject) -> Evidence:
    task = partial(refit_in_turn, _keep_smallest_ratio)
    return subject.on_cells(task, evidence, needs_corrections(evidence, subject))


def needs_corrections(evidence: Evidence, subject: Subject) -> np.ndarray:
    thresholds = subject.thresholds
    # With very many cells, a significant likelihood ratio can be too small to show in the sample.
    in_sample = evidence.lr * (len(subject.sample) / subject.size)
    shows = boundary_p(in_sample) <= thresholds.explained_p
    return is_significant(evidence, thresholds) & (shows | is_large_enough(evidence, thresholds))


def refit_in_turn(
    conclude: Callable[[Evidence, Refit, np.ndarray, Thresholds], Evidence],
    batch: GeneBatch,
    corrections: Corrections,
    thresholds: Thresholds,
) -> Evidence:
    """Refits the genes on the decoder's means, and then after each correction.

    `conclude` gets one refit that holds all genes for each of those stages in turn, and each
    gene's main cause: the correction that lowered the NB's dispersion the most.
    """
    means, parts = corrections.in_turn(batch.folds, batch.counts, batch.means), []
    stages, genes, cells = means.shape
    for some in batches(np.arange(genes), stages * cells, MOST_BATCH_ENTRIES):
        counts = np.tile(batch.counts[some], (stages, 1))
        refit = Refit.of_cells(counts, means[:, some].reshape(-1, cells), thresholds)
        unexplained = np.log1p(refit.nb.alpha).reshape(stages, -1)
        cause = np.array(corrections.causes, object)[np.diff(unexplained, axis=0).argmin(axis=0)]
        parts.append(conclude(batch.evidence.take(some), refit, cause, thresholds))
    return Evidence.joined(parts)


def _keep_smallest_ratio(
    evidence: Evidence, refit: Refit, cause: np.ndarray, thresholds: Thresholds
) -> Evidence:
    ratios = refit.lr.reshape(-1, len(cause))
    smallest = ratios.argmin(axis=0)
    if len(genes := np.flatnonzero(smallest)):
        corrected = refit.test(smallest[genes] * len(cause) + genes)
        test = _on_all_cells(corrected, refit, evidence, genes)
        evidence = evidence.updated(genes, corrections=smallest[genes], **vars(test))
    explained = boundary_p(ratios.min(axis=0)) > thresholds.explained_p
    explained &= boundary_p(ratios[0]) <= thresholds.explained_p
    return evidence.updated(explained, cause=cause[explained])


def _on_all_cells(
    corrected: ZeroTest, given: Refit, evidence: Evidence, genes: np.ndarray
) -> ZeroTest:
    """The test on all cells, times the factor by which the correction changed it in the sample.

    That factor depends far less on which cells were drawn than the sample's own test does. Where
    the sample is all the cells, the result is `corrected`.
    """
    on_sample = given.zinb.pi[genes]
    factor = np.where(on_sample > 0, evidence.pi[genes] / np.maximum(on_sample, 1e-100), 1)
    shift = np.minimum(corrected.pi * factor, 1) - corrected.pi
    ends = ("pi_low", "pi_high", "pi_high_nb", "pi_high_heavy")
    return replace(
        corrected,
        lr=corrected.lr * evidence.lr[genes] / given.lr[genes],
        pi=corrected.pi + shift,
        **{name: (getattr(corrected, name) + shift).clip(0, 1) for name in ends},
    )
