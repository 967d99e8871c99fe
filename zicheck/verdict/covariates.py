"""Step 3: an excess must survive the annotations, library size and other genes' cell states."""

from dataclasses import replace
from itertools import chain

import numpy as np

from zicheck.maths.significance import boundary_p
from zicheck.verdict.corrections import Corrections
from zicheck.verdict.decision import is_large_enough, is_significant
from zicheck.verdict.evidence import Evidence, ZeroTest
from zicheck.verdict.subject import GeneBatch, Subject
from zicheck.verdict.thresholds import Thresholds
from zicheck.verdict.zero_test import Refit


def correct_the_means(evidence: Evidence, subject: Subject) -> Evidence:
    return subject.on_cells(_keep_smallest_ratio, evidence, needs_corrections(evidence, subject))


def needs_corrections(evidence: Evidence, subject: Subject) -> np.ndarray:
    thresholds = subject.thresholds
    # With very many cells, a significant likelihood ratio can be too small to show in the sample.
    in_sample = evidence.lr * (len(subject.sample) / subject.size)
    shows = boundary_p(in_sample) <= thresholds.explained_p
    return is_significant(evidence, thresholds) & (shows | is_large_enough(evidence, thresholds))


def refit_in_turn(
    batch: GeneBatch, corrections: Corrections, thresholds: Thresholds
) -> list[Refit]:
    """On the decoder's means, and then after each correction."""
    corrected = corrections.in_turn(batch.fold, batch.counts, batch.means)
    return [
        Refit.of_cells(batch.counts, means, thresholds) for means in chain([batch.means], corrected)
    ]


def main_cause(refits: list[Refit], corrections: Corrections) -> np.ndarray:
    """The correction that lowered the NB's dispersion the most."""
    unexplained = np.log1p([refit.nb.alpha for refit in refits])
    return np.array(corrections.causes, object)[np.diff(unexplained, axis=0).argmin(axis=0)]


def _keep_smallest_ratio(
    batch: GeneBatch, corrections: Corrections, thresholds: Thresholds
) -> Evidence:
    evidence, refits = batch.evidence, refit_in_turn(batch, corrections, thresholds)
    ratios = np.array([refit.lr for refit in refits])
    smallest = ratios.argmin(axis=0)
    for number in np.unique(smallest[smallest > 0]).tolist():
        genes = np.flatnonzero(smallest == number)
        test = _on_all_cells(refits[number].test(genes), refits[0], evidence, genes)
        evidence = evidence.updated(genes, corrections=number, **vars(test))
    explained = boundary_p(ratios.min(axis=0)) > thresholds.explained_p
    explained &= boundary_p(ratios[0]) <= thresholds.explained_p
    return evidence.updated(explained, cause=main_cause(refits, corrections)[explained])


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
