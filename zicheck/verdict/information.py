"""Step 1: a gene is tested if its counts can tell extra zeros from dispersion."""

from dataclasses import replace

import numpy as np

from zicheck.families.rows import Rows
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.subject import Subject
from zicheck.verdict.thresholds import Thresholds

_LARGE = 3  # see `Thresholds.least_large_counts`


def choose_informative_genes(evidence: Evidence, subject: Subject) -> Evidence:
    return subject.on_rows(_keep_informative, _not_ruled_out_by_totals(evidence, subject))


def genes_with_enough_counts(subject: Subject) -> np.ndarray:
    """No other gene can be informative in any group of these cells."""
    evidence = _not_ruled_out_by_totals(Evidence.blank(subject.run.genes), subject)
    return subject.on_rows(_keep_enough_counts, evidence).gene


def _not_ruled_out_by_totals(evidence: Evidence, subject: Subject) -> Evidence:
    """The file's totals settle the sparsest genes before any of them is read."""
    above_one = (subject.margins.totals - subject.margins.nonzeros)[evidence.gene]
    return evidence.take(above_one >= (_LARGE - 1) * subject.thresholds.least_large_counts)


def _has_enough_counts(rows: Rows, thresholds: Thresholds) -> np.ndarray:
    values, numbers = rows.histogram[:, 0], rows.histogram[:, 1]
    large, positive = np.vecdot(numbers, values >= _LARGE).round(), rows.total(POSITIVES).round()
    return (large >= thresholds.least_large_counts) & (positive >= thresholds.min_nonzero)


def _keep_enough_counts(rows: Rows, evidence: Evidence, thresholds: Thresholds) -> Evidence:
    return evidence.take(_has_enough_counts(rows, thresholds))


def _keep_informative(rows: Rows, evidence: Evidence, thresholds: Thresholds) -> Evidence:
    """A gene is expressed in the cells where its rescaled mean reaches `min_mean`.

    Those cells must hold most of its counts. So a marker of a rare cell type is judged by its
    mean in that type, and not by its mean over all cells.
    """
    means, total = np.exp(rows.data[:, OFFSET]), rows.total(COUNTS)
    means *= (total / np.maximum(np.vecdot(rows.weights, means), 1e-100))[:, None]
    expressed = rows.weights * (means >= thresholds.min_mean)
    informative = _has_enough_counts(rows, thresholds) & (np.vecdot(expressed, means) >= total / 2)
    cells = np.minimum(rows.weights.sum(axis=1), total / max(thresholds.min_mean, 1e-100))
    return replace(evidence, effective_cells=cells.round()).take(informative)
