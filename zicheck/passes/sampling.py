"""The cells that stand in for a large input, where a fit needs all of its cells in memory."""

import numpy as np

RUN = 128  # neighbouring cells that a sample takes together, which keeps reading it cheap
SAMPLE_CELLS = 20_000


def sample_cells(cells: np.ndarray, seed: int, size: int | None = None) -> np.ndarray:
    """At most `size` of the cells: a run from a seeded place in each of equal stretches."""
    size = size or SAMPLE_CELLS
    if len(cells) <= size:
        return cells
    edges = np.linspace(0, len(cells), size // RUN + 1).astype(int)
    starts = np.random.default_rng(seed).integers(edges[:-1], edges[1:] - RUN, endpoint=True)
    return cells[(starts[:, None] + np.arange(RUN)).ravel()]
