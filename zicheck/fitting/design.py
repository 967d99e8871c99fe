"""Covariates as a design matrix, and the sums over cells that a regression needs."""

from functools import cached_property

import numpy as np

_MOST_PRODUCTS = 2**23


class Design:
    """An intercept, and those columns [cells, k] that add to it, centred and scaled."""

    def __init__(self, columns: np.ndarray) -> None:
        centre, spread = columns.mean(axis=0), columns.std(axis=0)
        varying = spread > 1e-9 * abs(centre)
        self._centre, self._spread = centre, np.where(varying, spread, np.inf)
        self.kept = _independent((columns - centre) / self._spread)
        self.matrix = self.apply(columns)
        self.size = self.matrix.shape[1]

    def apply(self, columns: np.ndarray) -> np.ndarray:
        """The design matrix of these or of other cells."""
        scaled = ((columns - self._centre) / self._spread)[:, self.kept]
        return np.column_stack([np.ones(len(columns)), scaled])

    def on_given_scale(self, coefficients: np.ndarray) -> np.ndarray:
        """Coefficients of the intercept and the kept columns as they were given."""
        slopes = coefficients[:, 1:] / self._spread[self.kept]
        return np.column_stack([coefficients[:, 0] - slopes @ self._centre[self.kept], slopes])

    def weighted_gram(self, weights: np.ndarray) -> np.ndarray:
        """X' diag(w) X for each row w of weights."""
        gram = np.empty((len(weights), self.size, self.size))
        if len(self.matrix) * self.size**2 <= 2 * _MOST_PRODUCTS:
            first, second = np.triu_indices(self.size)
            gram[:, first, second] = gram[:, second, first] = weights @ self._products.T
        else:
            for row, weight in enumerate(weights):
                gram[row] = (self.matrix.T * weight) @ self.matrix
        return gram

    @cached_property
    def _products(self) -> np.ndarray:
        """Each pair of columns multiplied, which makes all genes' sums one matrix product."""
        columns = np.ascontiguousarray(self.matrix.T)
        return np.concatenate([column * columns[first:] for first, column in enumerate(columns)])


def _independent(scaled: np.ndarray) -> np.ndarray:
    """The columns that earlier ones do not explain."""
    gram = scaled.T @ scaled / len(scaled)
    kept = []
    for column in range(len(gram)):
        if gram[column, column] > 1e-8:
            kept.append(column)
            gram = gram - np.outer(gram[column], gram[column]) / gram[column, column]
    return np.array(kept, dtype=int)


class Covariates:
    """Per-cell numbers, which enter linearly, and factors, which enter as 0/1 columns."""

    def __init__(self, numbers: list[np.ndarray], factors: list[np.ndarray]) -> None:
        self._numbers = numbers
        self._factors = [(codes, np.unique(codes)[1:]) for codes in factors]
        self.size = len(numbers) + sum(len(levels) for _, levels in self._factors)

    def columns(self, cells: np.ndarray) -> np.ndarray:
        numbers = [values[cells, None] for values in self._numbers]
        factors = [codes[cells, None] == levels for codes, levels in self._factors]
        return np.hstack([np.empty((len(cells), 0)), *numbers, *factors])
