"""Covariates as a design matrix, and the sums over cells that a regression needs."""

from functools import cached_property

import numpy as np

_MOST_PRODUCTS = 2**23  # of pairs of columns over all cells, for them to be stored
_SPARSE_SHARE = 0.25  # an indicator of a smaller share of the cells is summed over its members


class Design:
    """An intercept, and those of the columns [cells, k] that are linearly independent.

    Numbers are centred and scaled. Indicators of groups stay 0 and 1, which keeps them cheap.
    """

    def __init__(self, columns: np.ndarray) -> None:
        centre, spread = columns.mean(axis=0), columns.std(axis=0)
        spread[spread <= 1e-9 * abs(centre)] = np.inf
        self._kept = _independent((columns - centre) / spread)
        indicator = ((columns == 0) | (columns == 1)).all(axis=0)
        self._centre, self._spread = np.where(indicator, 0, centre), np.where(indicator, 1, spread)
        self._range = columns.min(axis=0), columns.max(axis=0)
        self.matrix = self.apply(columns)
        self.size = self.matrix.shape[1]
        self._sparse = np.r_[False, (indicator & (centre < _SPARSE_SHARE))[self._kept]]

    def apply(self, columns: np.ndarray) -> np.ndarray:
        """The design matrix of any cells. Values are clipped to the range of the fitted cells."""
        scaled = ((columns.clip(*self._range) - self._centre) / self._spread)[:, self._kept]
        return np.column_stack([np.ones(len(columns)), scaled])

    def weighted_gram(self, weights: np.ndarray, rough: bool = False) -> np.ndarray:
        """X' diag(w) X for each row w of weights. `rough` allows float32."""
        gram = np.empty((len(weights), self.size, self.size))
        dense = np.flatnonzero(~self._sparse)
        if len(self.matrix) * len(dense) ** 2 <= 2 * _MOST_PRODUCTS:
            first, second = dense[np.array(np.triu_indices(len(dense)))]
            gram[:, first, second] = gram[:, second, first] = (
                weights.astype(np.float32) @ self._rough_products.T
                if rough
                else weights @ self._products.T
            )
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
        return _pair_products(self._dense)

    @cached_property
    def _rough_products(self) -> np.ndarray:
        return _pair_products(self._dense.astype(np.float32))

    @cached_property
    def _groups(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        members = {int(k): np.flatnonzero(self.matrix[:, k]) for k in np.flatnonzero(self._sparse)}
        return [(column, cells, self.matrix[cells]) for column, cells in members.items()]


def _pair_products(rows: np.ndarray) -> np.ndarray:
    """The product of each pair of columns. All genes' Gram matrices are then one matrix product."""
    return np.concatenate([row * rows[first:] for first, row in enumerate(rows)])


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
