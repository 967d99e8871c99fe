"""The cells that stand in for a large input, where a fit needs all of its cells in memory."""

import numpy as np

RUN = 128  # cells that cost about as much to read as to seek past
SAMPLE_CELLS = 50_000  # at most

_LEAST_SAMPLE_CELLS, _SAMPLE_ENTRIES = 20_000, 40_000_000
# Neighbouring cells are often alike, so a sample takes only a few together.
_SAMPLE_RUN = 32


def sample_size(genes: int) -> int:
    """The fewer the genes, the more cells fit."""
    return min(max(_SAMPLE_ENTRIES // genes, _LEAST_SAMPLE_CELLS), SAMPLE_CELLS)


def sample_cells(
    cells: np.ndarray, seed: int, size: int = _LEAST_SAMPLE_CELLS, run: int = _SAMPLE_RUN
) -> np.ndarray:
    """At most `size` cells: a run of neighbours from a random place in each of equal stretches."""
    size = min(size, SAMPLE_CELLS)
    if len(cells) <= size:
        return cells
    edges = np.linspace(0, len(cells), size // run + 1).astype(int)
    starts = np.random.default_rng(seed).integers(edges[:-1], edges[1:] - run, endpoint=True)
    return cells[(starts[:, None] + np.arange(run)).ravel()]
