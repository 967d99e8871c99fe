"""The decoder as given, beyond its zeros: count frequencies, variance and upper tail."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from zicheck.checks.shape_sums import ShapeSums
from zicheck.checks.zeros import Columns, ZeroChecks
from zicheck.maths.count_classes import CLASS_STARTS, SINGLE_COUNTS

_LEAST_EXPECTED_CELLS = 0.5  # a gene's rows end once no larger count is seen, and fewer expected


@dataclass(frozen=True)
class Shape:
    """Summaries leave out sparse genes, whose counts are nearly all 0 or 1 under any model."""

    checks: ZeroChecks

    @property
    def sums(self) -> ShapeSums:
        return self.checks.scanned[ShapeSums]

    @cached_property
    def observed(self) -> np.ndarray:
        return self.sums.observed

    @cached_property
    def expected(self) -> np.ndarray:
        return self.sums.expected

    @cached_property
    def genes(self) -> np.ndarray:
        """A mask of those whose mean reaches --min-mean; if none does, of all with counts."""
        run, margins = self.checks.run, self.checks.margins
        dense = margins.totals[run.genes] >= run.options.min_mean * margins.informative.sum()
        seen = margins.totals[run.genes] > 0
        return dense & seen if (dense & seen).any() else seen

    def frequencies(self) -> Columns:
        """The table `decoder_frequencies`."""
        gene, columns = _frequency_rows(self.observed, self.expected)
        return {"gene": self.checks.run.dataset.genes[self.checks.run.genes][gene], **columns}

    @cached_property
    def summary(self) -> dict[str, Any]:
        observed, expected = (
            each[self.genes].sum(axis=0) for each in (self.observed, self.expected)
        )
        rows = _frequency_rows(observed[None], expected[None])[1]
        ratios = self.sums.variance_ratio[self.genes]
        ratios = ratios[np.isfinite(ratios)]
        extreme = self.sums.extreme_counts[self.genes].sum()
        frequency_ratios = observed / np.where(expected > 0, expected, np.nan)
        return {
            "genes": int(self.genes.sum()),
            "frequency_ratios": frequency_ratios[:SINGLE_COUNTS],
            "median_variance_ratio": np.median(ratios) if len(ratios) else None,
            "extreme_counts_per_million": 1e6 * extreme / max(observed.sum(), 1),
            "frequencies": [
                {
                    "count": start,
                    "count_to": int(end) if end >= 0 else None,
                    "observed": o,
                    "expected": e,
                }
                for start, end, o, e in zip(*rows.values(), strict=True)
            ],
        }

    @property
    def median_theta(self) -> float | None:
        """Of each gene's average alpha. None at the Poisson limit."""
        alpha = np.median(self.checks.average.alpha[self.genes]) if self.genes.any() else 0
        return 1 / alpha if alpha > 0 else None


def _frequency_rows(observed: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, Columns]:
    """From [genes, classes]: each row's gene, and its columns. A gene's last row is open."""
    beyond = np.cumsum(expected[:, ::-1], axis=1)[:, ::-1]
    needed = (observed > 0) | (beyond >= _LEAST_EXPECTED_CELLS)
    classes = np.arange(observed.shape[1], dtype=np.uint8)
    last = np.maximum((needed * classes).max(axis=1), SINGLE_COUNTS)
    gene, row = np.nonzero(classes <= last[:, None])
    is_open = row == last[gene]
    return gene, {
        "count": CLASS_STARTS[row],
        "count_to": np.where(is_open, np.nan, np.append(CLASS_STARTS[1:] - 1, 0)[row]),
        "observed": observed[gene, row],
        "expected": np.where(is_open, beyond[gene, row], expected[gene, row]),
    }
