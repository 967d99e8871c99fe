"""Whether other genes bear out a gene's zeros: a cell state shows in more than one gene."""

from collections.abc import Iterable

import numpy as np

from zicheck.fitting.design import Design

_LEAST_CORRELATION, _LEAST_Z = 0.2, 6.0


def witnessed(
    design: Design,
    genes: np.ndarray,
    counts: np.ndarray,
    others: Iterable[tuple[np.ndarray, np.ndarray]],
) -> np.ndarray:
    """For genes and their counts [genes, cells]; `others` yields more of the same.

    True where another gene's counts go with the gene's zeros, beyond what the design explains.
    """
    basis = np.linalg.qr(design.matrix)[0]

    def unexplained(values: np.ndarray) -> np.ndarray:
        values = values - values @ basis @ basis.T
        return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-6)

    zeros, closest = unexplained(counts == 0), np.zeros(len(genes))
    for some, values in others:
        correlation = abs(zeros @ unexplained(np.log1p(values)).T) * (genes[:, None] != some)
        closest = np.maximum(closest, correlation.max(axis=1))
    return closest > max(_LEAST_CORRELATION, _LEAST_Z / np.sqrt(len(basis)))
