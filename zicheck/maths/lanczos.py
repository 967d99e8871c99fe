"""The leading eigenvectors of a symmetric matrix, by Lanczos's method."""

import numpy as np

_FIRST_CHECK, _STEPS_PER_CHECK = 64, 16
_TOLERANCE = 1e-3  # of a residual, as a share of its eigenvalue
_ROUNDING = 1e-5  # as a share of the matrix's size


def leading_eigenvectors(
    matrix: np.ndarray, least: int, above: float, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `most` largest eigenvalues of a float32 matrix, descending, and their vectors as columns.

    The first `least` are precise, and so are all above the value `above` and the next one.
    """
    size, rng = len(matrix), np.random.default_rng(0)
    basis, (diagonal, beside) = np.empty_like(matrix), np.zeros((2, size))
    vector, steps = rng.standard_normal(size, np.float32), 0
    while True:
        basis[steps] = vector / np.sqrt(vector @ vector)
        vector = matrix @ basis[steps]
        diagonal[steps] = vector @ basis[steps]
        known, steps = basis[: steps + 1], steps + 1
        vector = _orthogonal(vector, known)
        rounding = _ROUNDING * diagonal.max() + 1e-15
        if (length := np.sqrt(vector @ vector)) > rounding:
            beside[steps - 1] = length
        else:  # the matrix leads nowhere new from these vectors
            vector = _orthogonal(rng.standard_normal(size, np.float32), known)
        if steps == size or (steps >= max(_FIRST_CHECK, most) and not steps % _STEPS_PER_CHECK):
            small = np.diag(diagonal[:steps]) + np.diag(beside[: steps - 1], -1)
            values, vectors = (each[..., ::-1][..., :most] for each in np.linalg.eigh(small))
            precise = abs(vectors[-1]) * beside[steps - 1] <= _TOLERANCE * values + rounding
            if steps == size or precise[: max(least, np.count_nonzero(values > above) + 1)].all():
                return values, known.T @ vectors.astype(np.float32)


def _orthogonal(vector: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Twice, since what the first round leaves may be mostly its rounding error."""
    for _ in range(2):
        vector -= basis @ vector @ basis
    return vector
