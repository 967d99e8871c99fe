"""A verdict for each cell: does it have more extra zeros than the other cells?"""

from collections.abc import Iterable

import numpy as np

from zicheck.findings import GENE_VERDICTS
from zicheck.location.cell_model import LEAST_PI, CellModel
from zicheck.location.cell_sums import CellTables
from zicheck.maths.cell_tables import FIRST_SURPRISING_BIN, ZERO
from zicheck.maths.significance import benjamini_hochberg, boundary_p
from zicheck.passes.run import Run

_LEAST_ENTRIES = 5  # in a cell's table
_LEAST_CELLS = 20  # to compare a cell with
_REFERENCE_CELLS = 4_000
_CELLS_AT_ONCE = 8_192

# A suspect cell is taken for a rare type, not as damaged, if other suspects lack the same genes.
_PARTNERS_TRIED, _LEAST_PARTNERS = 256, 2
_SHARED_Z = 4.0
_SHARED_PART = 0.4  # of the cell's zeros that a partner would not share by chance


def judge_cells(run: Run, sums: CellTables) -> dict[str, np.ndarray]:
    """The `pi`, `q` and `verdict` of cells.tsv."""
    pi, q = np.full((2, run.cells), np.nan)
    verdict = np.full(run.cells, GENE_VERDICTS.index("cannot_tell"), np.int8)
    entries = np.concatenate([np.einsum("ijk->i", block) for block in sums.tables])
    if len(judged := np.flatnonzero(entries >= _LEAST_ENTRIES)) >= _LEAST_CELLS:
        model = CellModel.of(_rows(sums.tables, _evenly(judged, _REFERENCE_CELLS)))

        def test(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            fit = model.fit(_rows(sums.tables, cells))
            return fit.pi, boundary_p(fit.lr), fit.clear

        tests = run.local(test, _in_parts(judged))
        pi[judged], p, clear = map(np.concatenate, zip(*tests, strict=True))
        q[judged] = benjamini_hochberg(p)
        verdict[judged[clear]] = GENE_VERDICTS.index("no_excess")
        suspects = np.flatnonzero((q < run.options.fdr) & (pi >= LEAST_PI))
        verdict[suspects] = GENE_VERDICTS.index("cannot_tell")
        if len(suspects):
            verdict[suspects[~_share_their_zeros(sums, suspects)]] = GENE_VERDICTS.index("excess")
    return {"pi": pi, "q": q, "verdict": np.array(GENE_VERDICTS, object)[verdict]}


def _share_their_zeros(sums: CellTables, suspects: np.ndarray) -> np.ndarray:
    """Damaged cells lose different genes, while the cells of a rare type lack the same ones."""

    def zeros_of(cells: np.ndarray) -> np.ndarray:
        return np.unpackbits(_rows(sums.surprising_zeros, cells), axis=1).astype(np.float32)

    partners = _evenly(suspects, _PARTNERS_TRIED)
    theirs, tables = zeros_of(partners), _rows(sums.tables, partners)[..., FIRST_SURPRISING_BIN:]
    chance = np.float32((tables[:, ZERO].sum(axis=1) + 0.5) / (tables.sum(axis=(1, 2)) + 1))

    def shared(cells: np.ndarray) -> np.ndarray:
        ours = zeros_of(cells)
        number = ours.sum(axis=1, keepdims=True)
        beyond_chance, room = ours @ theirs.T - number * chance, number * (1 - chance)
        alike = beyond_chance > np.maximum(_SHARED_PART * room, _SHARED_Z * np.sqrt(room * chance))
        return (alike & (cells[:, None] != partners)).sum(axis=1) >= _LEAST_PARTNERS

    return np.concatenate([shared(cells) for cells in _in_parts(suspects)])


def _evenly(cells: np.ndarray, most: int) -> np.ndarray:
    return cells if len(cells) <= most else cells[np.arange(most) * len(cells) // most]


def _in_parts(cells: np.ndarray) -> Iterable[np.ndarray]:
    return np.split(cells, range(_CELLS_AT_ONCE, len(cells), _CELLS_AT_ONCE))


def _rows(blocks: list[np.ndarray], cells: np.ndarray) -> np.ndarray:
    """The rows of some ascending cells, without the copy that joining the blocks would make."""
    starts = np.cumsum([0, *map(len, blocks)])
    edges = np.searchsorted(cells, starts)
    used = np.flatnonzero(np.diff(edges))
    pieces = [blocks[k].take(cells[edges[k] : edges[k + 1]] - starts[k], axis=0) for k in used]
    return np.concatenate(pieces)
