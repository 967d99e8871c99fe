"""Whether other genes bear out a gene's zeros: a cell state shows in more than one gene."""

from collections.abc import Iterable

import numpy as np

from zicheck.families.design import Design

_LEAST_CORRELATION, _LEAST_Z = 0.2, 6.0


def coexpressed(
    design: Design,
    library: np.ndarray,
    genes: np.ndarray,
    counts: np.ndarray,
    others: Iterable[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """For genes and their counts [genes, cells]; `others` yields more of the same.

    True where another gene's counts go with the gene's zeros, beyond what the design explains.
    The design's library size holds the gene's own count, which by itself ties the gene to all
    others. So the same must hold given only the rest of the library.
    """
    basis = np.linalg.qr(design.matrix)[0]

    def beyond_design(values: np.ndarray) -> np.ndarray:
        return _standardised(values - values @ basis @ basis.T)

    rest, zeros = _standardised(np.log1p(library - counts)), _standardised(counts == 0)
    beyond_rest = _standardised(zeros - np.vecdot(zeros, rest)[:, None] * rest)
    unexplained, closest = beyond_design(zeros), np.zeros(len(genes))
    for some, values in others:
        logs = _standardised(np.log1p(values))
        given_design = unexplained @ beyond_design(logs).T
        given_rest = beyond_rest @ logs.T / np.sqrt(np.maximum(1 - (rest @ logs.T) ** 2, 1e-6))
        correlation = np.minimum(abs(given_design), abs(given_rest)) * (genes[:, None] != some)
        closest = np.maximum(closest, correlation.max(axis=1))
    return closest > max(_LEAST_CORRELATION, _LEAST_Z / np.sqrt(len(basis)))


def _standardised(values: np.ndarray) -> np.ndarray:
    """Rows with a mean of 0 and a length of 1, whose products are then correlations."""
    values = values - values.mean(axis=1, keepdims=True)
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-6)
