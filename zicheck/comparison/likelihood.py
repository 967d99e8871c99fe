"""Which likelihood to use, from the gains of all genes together."""

from typing import Any, NamedTuple

import numpy as np

from zicheck.comparison.likelihood_gains import GENE_GAINS, LIKELIHOODS, STEPS, gene_gains
from zicheck.passes.counts_by_mean import CountsByMean
from zicheck.passes.run import Run
from zicheck.passes.scan import Scanned

# A smaller gain, as a share of the NB's log-likelihood, is lost in the spread between trainings.
THRESHOLD_SHARE = 0.001
_CAUTION_SHARE = 0.01  # the Poisson is only recommended where the data rule out such a gain
_STANDARD_ERRORS = 2.0  # by which a gain is beyond noise
_LEAST_CELLS = 20  # with fewer, what chance gives is too uncertain, and the NB stays
_NAMED_GENES = 10
# A gain is "in a few genes" if 90% of it lies in at most this number, and this share, of them.
_FEW_GENES, _FEW_GENES_SHARE = 50, 0.05


class Gain(NamedTuple):
    """In log-likelihood, over all genes and cells."""

    estimate: float
    standard_error: float

    @classmethod
    def over_genes(cls, step: np.ndarray) -> "Gain":
        """Genes are taken as independent, given the means.

        Fitting noise inflates the observed variance by `chance`. With no true gain, `chance` is
        also the whole variance. The floor of 1 is for fits that all end on a boundary.
        """
        chance = step["chance"].sum()
        return cls(step["gain"].sum(), np.sqrt(max(step["variance"].sum() - chance, chance, 1)))

    @property
    def low(self) -> float:
        return self.estimate - _STANDARD_ERRORS * self.standard_error

    @property
    def high(self) -> float:
        return max(self.estimate, 0) + _STANDARD_ERRORS * self.standard_error

    def is_clear_of(self, threshold: float) -> bool:
        return not self.low <= threshold <= self.high


def recommend(run: Run, scanned: Scanned) -> tuple[dict[str, Any], np.ndarray]:
    """The summary's `likelihood`, and each gene's `zinb_gain`."""
    table = scanned[CountsByMean].table
    expressed = np.flatnonzero(scanned.margins.totals[run.genes] > 0)
    batches, records = table.batches(expressed), np.zeros(len(run.genes), GENE_GAINS)
    fitted = run.local(lambda genes: gene_gains(table.rows(genes)), batches)
    for genes, found in zip(batches, fitted, strict=True):
        records[genes] = found
    summary = summarise(records[expressed], run.dataset.genes[run.genes[expressed]], run.cells)
    return summary, records["zinb_over_nb"]["gain"] / run.cells


def summarise(records: np.ndarray, genes: np.ndarray, cells: int) -> dict[str, Any]:
    """From the GENE_GAINS records of these genes."""
    size = max(-records["nb"].sum(), 1e-100)
    gains = {name: Gain.over_genes(records[name]) for name in STEPS}
    nb, zinb = gains["nb_over_poisson"], gains["zinb_over_nb"]
    recommended, decisive = choose(nb, zinb, size) if cells >= _LEAST_CELLS else ("nb", False)
    return {
        "recommended": recommended,
        "decisive": decisive,
        "setting": f'gene_likelihood="{recommended}"',
        "threshold_share": THRESHOLD_SHARE,
        "gains": {
            name: {
                "per_cell": max(gain.estimate, 0) / cells,
                "standard_error": gain.standard_error / cells,
                "share": max(gain.estimate, 0) / size,
            }
            for name, gain in gains.items()
        },
        **_zinb_genes(records["zinb_over_nb"]["gain"], genes, zinb),
        "refit_loglik_per_cell": {name: records[name].sum() / cells for name in LIKELIHOODS},
    }


def choose(nb: Gain, zinb: Gain, size: float) -> tuple[str, bool]:
    """The likelihood, and whether the data are enough to be sure of it.

    `size` is the absolute value of the NB's log-likelihood.
    """
    threshold = THRESHOLD_SHARE * size
    if zinb.estimate >= threshold and zinb.low > 0:
        return "zinb", zinb.is_clear_of(threshold)
    # The NB contains the Poisson, so taking it wrongly costs little: one standard error is enough.
    needs_nb = nb.estimate >= max(threshold, nb.standard_error) or nb.high > _CAUTION_SHARE * size
    decisive = nb.is_clear_of(threshold) and zinb.is_clear_of(threshold)
    return "nb" if needs_nb else "poisson", decisive


def _zinb_genes(gains: np.ndarray, genes: np.ndarray, total: Gain) -> dict[str, Any]:
    """The genes that carry the ZINB's gain, if there is one beyond noise."""
    names, half, few = [], None, False
    if total.low > 0:
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
        running = gains[order].cumsum()
        half, most = (
            int(np.searchsorted(running, total.estimate * part)) + 1 for part in (0.5, 0.9)
        )
        names = genes[order[: min(most, _NAMED_GENES)]].tolist()
        few = most <= np.clip(_FEW_GENES_SHARE * len(genes), 1, _FEW_GENES)
    return {
        "zinb_genes": names,
        "genes_with_half_of_zinb_gain": half,
        "zinb_gain_in_few_genes": few,
    }
