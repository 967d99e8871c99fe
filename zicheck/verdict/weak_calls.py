"""A trained decoder's means have seen the gene's own counts, which inflates the ratio."""

import numpy as np

from zicheck.builtin.training import RIDGE
from zicheck.families import ZINB
from zicheck.families.design import Design
from zicheck.families.regression import Regression
from zicheck.maths.likelihood import OFFSET
from zicheck.verdict.decision import gene_verdicts
from zicheck.verdict.evidence import Evidence, boundary_p
from zicheck.verdict.fits import NestedFits, on_offset, trimmed_cells
from zicheck.verdict.subject import Batch, Explanation, Subject
from zicheck.verdict.thresholds import Thresholds


def confirm_weak_calls(evidence: Evidence, subject: Subject) -> Evidence:
    """A weak excess must show without the decoder's means too."""
    thresholds, totals = subject.thresholds, subject.margins.totals
    weak = evidence.lr < np.maximum(
        thresholds.weak_lr, thresholds.weak_lr_per_cell * evidence.cells
    )
    weak |= totals[evidence.gene] > thresholds.abundant_share * totals.sum()
    weak &= gene_verdicts(evidence, subject) == "excess"
    if not (subject.run.decoder.info.saw_own_counts and weak.any() and subject.has_components):
        return evidence
    return evidence.updated(weak, **vars(subject.fit(_without_offset, evidence.take(weak))))


def _without_offset(
    batch: Batch, explanations: list[Explanation], thresholds: Thresholds
) -> Evidence:
    design = explanations[-1].design
    fits, test = on_offset(*trimmed_cells(batch.counts, batch.means), batch.evidence.given_alpha)
    free = NestedFits.without_offset(fits.rows, design)
    free_loglik = free.zinb.loglik + free.rows.constant()

    def trusted(gene: int) -> bool:
        """Whether the means say much more than the covariates, and are calibrated."""
        own = fits.rows.take(np.array([gene]))
        fixed = Regression(own, design, RIDGE).fit(fits.zinb.take(np.array([gene])), ZINB)
        added = (fixed.loglik + own.constant())[0] - free_loglik[gene]
        if added < thresholds.informative_gain * own.weights.sum():
            return False
        sloped = Design(np.column_stack([design.matrix[:, 1:], own.data[0, OFFSET]]))
        gain = Regression(own, sloped, RIDGE).fit(fixed, ZINB).loglik - fixed.loglik
        return 2 * gain[0] < thresholds.calibrated_lr

    explained = np.flatnonzero(boundary_p(free.lr) > thresholds.explained_p).tolist()
    genes = np.array([gene for gene in explained if not trusted(gene)], int)
    return batch.evidence.updated(genes, **vars(test.take(genes)) | free.estimates(genes))
