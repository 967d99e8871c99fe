"""The sample's counts in batches of genes, each a dense array [cells, genes]."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from zicheck.maths.dense import DenseColumns
from zicheck.passes.block_reader import BlockReader
from zicheck.passes.gather import counts_of
from zicheck.passes.run import Run
from zicheck.storage.resources import Scratch

HELD_OUT = -1  # in place of a count

_HELD_IN_MEMORY = 1 / 16  # of --max-memory; past that, the batches wait in a scratch file
_TASK_ENTRIES = 2**22


@dataclass(frozen=True)
class _Request:
    reader: BlockReader
    batches: list[np.ndarray]
    dtype: np.dtype


def read_batches(
    run: Run, cells: np.ndarray, batches: list[np.ndarray], largest_count: int
) -> Iterator[np.ndarray]:
    """Reads the cells at once, and gives the batches one by one."""
    reader = replace(run.reader, decoder=None)
    dtype = np.min_scalar_type(-largest_count - 1)
    entries = len(cells) * sum(map(len, batches))
    held = entries * dtype.itemsize <= run.options.memory * _HELD_IN_MEMORY
    scratch = None if held else Scratch(run.dataset.place, "fitting its genes")
    pieces: list[list] = [[] for _ in batches]
    parts = np.array_split(cells, min(entries // _TASK_ENTRIES + 2, len(cells)))
    for part in run.executor.map(
        _read,
        _Request(reader, batches, dtype),
        parts,
        stage="Collecting genes",
        work=len(cells),
        task_bytes=reader.block_bytes + 2 * _TASK_ENTRIES * dtype.itemsize,
    ):
        for kept, piece in zip(pieces, part, strict=True):
            kept.append(scratch.append(piece) if scratch else piece)

    def join(genes: np.ndarray, kept: list) -> np.ndarray:
        if scratch is None:
            return np.concatenate(kept)
        counts = np.empty((len(cells), len(genes)), dtype)
        edges = np.cumsum([len(part) for part in parts[:-1]])
        for rows, position in zip(np.split(counts, edges), kept, strict=True):
            scratch.read_into(rows, position)
        return counts

    return map(join, batches, pieces)


def _read(request: _Request, cells: np.ndarray) -> list[np.ndarray]:
    reader = request.reader
    pieces = [np.empty((len(cells), len(genes)), request.dtype) for genes in request.batches]
    columns = DenseColumns(request.batches, reader.counts.shape[1])
    for rows, counts in counts_of(reader, cells):
        for piece, dense in zip(pieces, columns.of(counts, request.dtype), strict=True):
            piece[rows] = dense
        if reader.held_out.entries is not None:
            mask = held_out_entries(reader, cells[rows])
            for piece, genes in zip(pieces, request.batches, strict=True):
                piece[rows][mask[:, genes]] = HELD_OUT
    return pieces


def held_out_entries(reader: BlockReader, cells: np.ndarray) -> np.ndarray:
    """The mask of ascending cells, read run by run."""
    runs = np.split(cells, np.flatnonzero(np.diff(cells) > 1) + 1)
    return np.vstack([reader.held_out.read(int(run[0]), int(run[-1]) + 1) for run in runs])
