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
    thresholds, margins = subject.thresholds, subject.margins
    # The file's totals rule out most genes of a sparse file, before any of them is read.
    totals, nonzeros = margins.totals[evidence.gene], margins.nonzeros[evidence.gene]
    possible = totals - nonzeros >= (_LARGE - 1) * thresholds.least_large_counts
    return subject.on_rows(_keep_informative, evidence.take(possible))


def _keep_informative(rows: Rows, evidence: Evidence, thresholds: Thresholds) -> Evidence:
    """A gene is expressed in the cells where its rescaled mean reaches `min_mean`.

    Those cells must hold most of its counts. So a marker of a rare cell type is judged by its
    mean in that type, and not by its mean over all cells.
    """
    means, total = np.exp(rows.data[:, OFFSET]), rows.total(COUNTS)
    means *= (total / np.maximum(np.vecdot(rows.weights, means), 1e-100))[:, None]
    expressed = rows.weights * (means >= thresholds.min_mean)
    values, numbers = rows.histogram[:, 0], rows.histogram[:, 1]
    informative = (
        (np.vecdot(expressed, means) >= total / 2)
        & (rows.total(POSITIVES).round() >= thresholds.min_nonzero)
        & (np.vecdot(numbers, values >= _LARGE).round() >= thresholds.least_large_counts)
    )
    cells = np.minimum(rows.weights.sum(axis=1), total / max(thresholds.min_mean, 1e-100))
    return replace(evidence, cells=cells.round()).take(informative)
