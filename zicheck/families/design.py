"""Covariates as a design matrix, and the sums over cells that a regression needs."""

from functools import cached_property

import numpy as np

_MOST_PRODUCTS = 2**23  # the products of pairs of columns are stored if they are this few
_SPARSE_SHARE = 0.25  # an indicator of a smaller share of the cells is summed over its members


class Design:
    """An intercept, and those of the columns [cells, k] that are linearly independent.

    Numbers are centred and scaled. Indicators of groups stay 0 and 1, which keeps them cheap.
    """

    def __init__(self, columns: np.ndarray) -> None:
        centre, spread = columns.mean(axis=0), columns.std(axis=0)
        spread[spread <= 1e-9 * abs(centre)] = np.inf
        kept = _independent((columns - centre) / spread)
        indicator = ((columns == 0) | (columns == 1)).all(axis=0)
        scaled = (columns - np.where(indicator, 0, centre)) / np.where(indicator, 1, spread)
        self.matrix = np.column_stack([np.ones(len(columns)), scaled[:, kept]])
        self.size = self.matrix.shape[1]
        self._sparse = np.r_[False, (indicator & (centre < _SPARSE_SHARE))[kept]]

    def weighted_gram(self, weights: np.ndarray) -> np.ndarray:
        """X' diag(w) X for each row w of weights."""
        gram = np.empty((len(weights), self.size, self.size))
        dense = np.flatnonzero(~self._sparse)
        if len(self.matrix) * len(dense) ** 2 <= 2 * _MOST_PRODUCTS:
            first, second = dense[np.array(np.triu_indices(len(dense)))]
            gram[:, first, second] = gram[:, second, first] = weights @ self._products.T
        else:
            for row, weight in enumerate(weights):
                gram[row, dense[:, None], dense] = (self._dense * weight) @ self._dense.T
        for column, members, rows in self._groups:
            gram[:, column] = gram[:, :, column] = weights.take(members, axis=1) @ rows
        return gram

    @cached_property
    def _dense(self) -> np.ndarray:
        return self.matrix.T[~self._sparse]

    @cached_property
    def _products(self) -> np.ndarray:
        """Of each pair of columns. All genes' Gram matrices are then one matrix product."""
        return np.concatenate([row * self._dense[first:] for first, row in enumerate(self._dense)])

    @cached_property
    def _groups(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        members = {int(k): np.flatnonzero(self.matrix[:, k]) for k in np.flatnonzero(self._sparse)}
        return [(column, cells, self.matrix[cells]) for column, cells in members.items()]


def _independent(scaled: np.ndarray) -> np.ndarray:
    """The columns that are not linear combinations of earlier ones."""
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
