"""An excess must survive library size, the annotations and the cell states of other genes."""

import numpy as np

from zicheck.verdict.decision import suspects
from zicheck.verdict.evidence import Evidence, boundary_p
from zicheck.verdict.fits import NestedFits, on_offset, trimmed_cells
from zicheck.verdict.subject import Batch, Explanation, Subject
from zicheck.verdict.thresholds import Thresholds


def try_covariates(evidence: Evidence, subject: Subject) -> Evidence:
    if not (chosen := suspects(evidence, subject)).any():
        return evidence
    return evidence.updated(chosen, **vars(subject.fit(_smallest_ratio, evidence.take(chosen))))


def _smallest_ratio(
    batch: Batch, explanations: list[Explanation], thresholds: Thresholds
) -> Evidence:
    """Adds the covariates in turn, and keeps the fit with the smallest likelihood ratio."""
    before, level = batch.evidence, thresholds.explained_p
    fits, on_sample = on_offset(*trimmed_cells(batch.counts, batch.means), before.given_alpha)
    rows, genes = fits.rows, np.arange(len(batch.counts))
    after, tried = before.updated(genes, **vars(on_sample)), [(fits, genes)]
    for number, explanation in enumerate(explanations, 1):
        if not (going := after.lr[genes] > 0).any():  # no covariate can lower a ratio of 0
            break
        genes = genes[going]
        fits = NestedFits.fitted(rows.take(genes), explanation.design, fits.nb.take(going))
        explained = (boundary_p(after.lr[genes]) <= level) & (boundary_p(fits.lr) > level)
        smaller = fits.lr < after.lr[genes]
        after = after.updated(genes[explained], cause=explanation.cause)
        after = after.updated(genes[smaller], design=number, lr=fits.lr[smaller])
        tried.append((fits, genes))
    for number, (fits, genes) in enumerate(tried):
        kept = np.flatnonzero(after.design[genes] == number)
        after = after.updated(genes[kept], **fits.estimates(kept))
    # The fit on all cells stands where a sample shows that covariates change little.
    stands = (after.cells < before.cells) & (after.lr >= thresholds.unchanged_share * on_sample.lr)
    return after.updated(stands, **vars(before.take(stands))).updated(
        stands, cause=after.cause[stands]
    )
