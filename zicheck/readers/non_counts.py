"""Finds the rows or columns of a table of counts whose values do not behave like counts.

Whatever their means, counts carry at least Poisson noise. Labels, row numbers, measurements and
totals do not, and each test here asks for one plain sign of that.
"""

from typing import Any

import numpy as np
import scipy
from scipy.sparse import csr_array

from zicheck.readers.headings import could_be_symbol
from zicheck.storage.matrices import not_counts, sparse_block

_EDGE = 32  # tools and people add annotations before or after the counts, not among them
_LEAST_VALUES = 10
_MOST_VALUES, _RUN = 5_000, 101  # a longer row is sampled, in runs of neighbours
_CHANCE = 1e-7  # the chance allowed that a real gene fails a test
_CHANCE_IF_SORTED = 1e-3
_MOST_UNLIKE = 8  # if more fail, and over a quarter, the counts themselves are odd and all stay
_LEAST_POSITIONS = 150  # distinct values; fewer counts can be evenly spread by chance
_MOST_UNEVEN = 0.1  # as a share of the range
_TIMES_A_CELL = 50  # a "cell" with so many times the median total is no cell


def near_edges(size: int) -> np.ndarray:
    positions = np.arange(size)
    return positions[(positions < _EDGE) | (positions >= size - _EDGE)]


def without_missing(table: csr_array) -> csr_array:
    missing = np.isnan(table.data)
    data = np.where(missing, 0, table.data) if missing.any() else table.data
    return sparse_block(data, table.indices, table.indptr, table.shape[1])


def unlike_counts(
    table: Any, rows: np.ndarray, columns: np.ndarray, names: np.ndarray, notes: list[str]
) -> np.ndarray:
    """Those of `rows` whose values in `columns` are unlike counts. Transpose to test columns."""
    edge = rows[near_edges(len(rows))]
    runs = np.arange(len(columns)) // _RUN
    columns = columns[runs % (1 + len(columns) // _MOST_VALUES) == 0]
    values = table[edge][:, columns].toarray()
    found = _measurements(values)
    if len(columns) < _LEAST_VALUES:
        return edge[found]
    found[~found] = _labels(values[~found])
    rest = np.setdiff1d(rows, edge[found], assume_unique=True)
    sums = (_indicator(rest, table.shape[0]) @ table)[columns]
    others = np.flatnonzero(~found)
    for at, is_sum in _totals(values[others], sums, len(rest)).items():
        name = names[edge[others[at]]]
        # A library size can exceed the sum of a few genes, but so can an abundant gene.
        if is_sum or not could_be_symbol(name):
            found[others[at]] = True
        else:
            notes.append(f"{name} outweighs all other counts; if it is no gene, give --by {name}.")
    return edge[found]


def _indicator(positions: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(positions, minlength=size).astype(float)


def _measurements(values: np.ndarray) -> np.ndarray:
    """A mask of the rows that are mostly fractions or negative, beside rows of pure counts."""
    wrong, filled = not_counts(values).sum(axis=1), np.count_nonzero(values, axis=1)
    found = (wrong > 1) & (4 * wrong > filled)
    rest = ~found & (filled > 0)
    return found & (2 * found.sum() <= rest.sum() and not wrong[rest].any())


def _labels(values: np.ndarray) -> np.ndarray:
    """A mask of the rows that lack the noise of counts, as time points and fields of view do."""
    found = np.array([_lacks_noise(row) for row in values], bool)
    few = found.sum() <= max(_MOST_UNLIKE, len(values) / 4)
    return found & (few and values[~found].any())


def _lacks_noise(values: np.ndarray) -> bool:
    if not values.any() or not_counts(values).any():
        return False
    if _evenly_spread(values):
        return True
    ceiling, steps = _chance_of_ceiling(values), np.diff(values)
    if (steps >= 0).all() or (steps <= 0).all():  # a table may have been sorted by a gene
        return ceiling < _CHANCE_IF_SORTED or (
            bool(steps.all()) and _chance_of_steps(values) < _CHANCE
        )
    return min(ceiling, _chance_of_steps(values)) < _CHANCE


def _evenly_spread(values: np.ndarray) -> bool:
    """Whether values fill a wide range evenly, as pixel positions do. Counts have a tail."""
    even = np.linspace(values.min(), values.max(), len(values))
    wide = len(np.unique(values)) >= _LEAST_POSITIONS and values.max() > 2 * values.min()
    return bool(wide and abs(np.sort(values) - even).max() < _MOST_UNEVEN * np.ptp(values))


def _chance_of_ceiling(values: np.ndarray) -> float:
    """The chance that so many counts come near the largest value while none exceeds it.

    Counts have at least the tail of the Poisson that reaches each top level equally often.
    """
    levels, frequencies = np.unique(values[values > 0], return_counts=True)
    levels, reaching = levels[::-1][:5], np.cumsum(frequencies[::-1][:5])
    share = reaching / (len(values) + 2)
    passing = (
        scipy.special.gammainc(levels[0] + 1, scipy.special.gammaincinv(levels, share)) / share
    )
    return float(((1 - passing) ** reaching).min())


def _chance_of_steps(values: np.ndarray) -> float:
    """The chance that so many counts repeat the step before them, as in 4, 4, 4 or 1, 2, 3.

    No count takes a given positive value with a probability above 1/e.
    """
    predicted = 2 * values[1:-1] - values[:-2]
    hits = (values[2:] == predicted)[predicted > 0]
    return float(scipy.special.bdtrc(hits.sum() - 1, len(hits), np.exp(-1))) if hits.any() else 1.0


def _totals(values: np.ndarray, sums: np.ndarray, size: int) -> dict[int, bool]:
    """The rows that nowhere fall below the sum of the others, and whether they equal it.

    `sums` is over all `size` rows of the table, of which `values` holds some.
    """
    found: dict[int, bool] = {}
    largest = np.argsort(-values.sum(axis=1))[: max(0, min(_MOST_UNLIKE, size - 3))].tolist()
    for count in range(1, len(largest) + 1):
        rest = sums - values[largest[:count]].sum(axis=0)
        if rest.any() and (values[largest[:count]] >= rest).all():
            for at in largest[:count]:
                found[at] = found.get(at, False) or bool((values[at] == rest).all())
    return found


def not_cells(table: Any, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """The few rows among `cells` that have nearly every gene, and dwarf the typical cell.

    Such are gene lengths, numeric gene ids, and the transcripts that lie outside any cell.
    """
    sums = (table @ _indicator(genes, table.shape[1]))[cells]
    limit = _TIMES_A_CELL * max(np.median(sums), len(genes) / 10)
    large = cells[sums > limit]
    if len(genes) < _LEAST_VALUES or not 0 < len(large) <= max(_MOST_UNLIKE, len(cells) / 50):
        return cells[:0]
    # Without the largest value, so that one mistyped count sets no cell aside.
    values = np.sort(table[large][:, genes].toarray())[:, :-1]
    return large[(values.sum(axis=1) > limit) & ((values != 0).mean(axis=1) >= 0.95)]
