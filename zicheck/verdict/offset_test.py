"""The ZINB against the NB with the decoder's means as offset, and outliers set aside."""

import numpy as np

from zicheck.families.offset_table import Binned
from zicheck.families.outliers import fit_without_outliers
from zicheck.verdict.evidence import Evidence, ZeroTest
from zicheck.verdict.fits import on_offset, trimmed_cells
from zicheck.verdict.subject import Batch, Subject

LEAST_BINNED_CELLS = 256  # with fewer, bins would outnumber the cells
_NEGLIGIBLE_MEAN = 0.003  # means below the lowest bin are raised to it, which must not matter


def fit_bins(binned: Binned, given_alpha: np.ndarray) -> ZeroTest:
    """The likelihood ratio is NaN where the bins cannot stand in for a gene's cells."""
    trimmed = fit_without_outliers(binned.rows, binned.candidates, binned.spread)
    fits, test = on_offset(trimmed, binned.candidates, given_alpha)
    genes = np.arange(len(given_alpha))
    raised = binned.raised_to * np.exp(fits.nb.coefficients[:, 0]) > _NEGLIGIBLE_MEAN
    unusable = raised | binned.overflows
    unusable[binned.candidates.gene[trimmed.set_aside & binned.last_kept]] = True
    return test.updated(genes, **fits.estimates(genes)).updated(unusable, lr=np.nan)


def fit_cells(counts: np.ndarray, means: np.ndarray, given_alpha: np.ndarray) -> ZeroTest:
    fits, test = on_offset(*trimmed_cells(counts, means), given_alpha)
    genes = np.arange(len(counts))
    return test.updated(genes, **fits.estimates(genes))


def compare_on_offset(evidence: Evidence, subject: Subject) -> Evidence:
    """Genes that the scan's bins have not settled are fitted on their cells."""
    if not (open_genes := np.isnan(evidence.lr)).any():
        return evidence
    test = subject.fit(_fit_batch, evidence.take(open_genes), covariates=False)
    return evidence.updated(open_genes, **vars(test))


def _fit_batch(batch: Batch, *_: object) -> ZeroTest:
    return fit_cells(batch.counts, batch.means, batch.evidence.given_alpha)
