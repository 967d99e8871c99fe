"""Chosen genes of chosen cells, copied once to gene-major scratch and read back in batches."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from zicheck.blocks import SelectiveDecoder, Values
from zicheck.maths.dense import DenseColumns
from zicheck.maths.margins import narrow
from zicheck.passes.block_reader import BlockReader
from zicheck.passes.run import Run
from zicheck.storage.matrices import transposed_copy
from zicheck.storage.resources import Scratch

BATCH_ENTRIES = 2**17
BATCH_BYTES_PER_ENTRY = 160  # with its rows and their derivatives

_TILE_ENTRIES = 2**21
_SEEK_BYTES = 2**15  # reading across a smaller gap is quicker than starting another read
_HELD_IN_MEMORY = 1 / 64  # of --max-memory; past that, scratch is a file

# What is kept beside the counts: the decoder's mixture mean, an offset element, or nothing.
Exposure = Literal["decoder"] | Values | None


class _StoredTile(NamedTuple):
    scratch: Scratch
    position: int
    cells: int
    dtype: np.dtype

    def rows(self, rows: np.ndarray) -> np.ndarray:
        """Rows that lie near each other are read at once."""
        row_bytes, pieces = self.dtype.itemsize * self.cells, []
        steps = np.diff(rows)
        for near in np.split(
            rows, 1 + np.flatnonzero((steps < 0) | (steps * row_bytes > _SEEK_BYTES))
        ):
            span = np.empty((near[-1] - near[0] + 1, self.cells), self.dtype)
            self.scratch.read_into(span, self.position + row_bytes * int(near[0]))
            pieces.append(span[near - near[0]])
        return np.concatenate(pieces)


@dataclass(frozen=True)
class _Request:
    reader: BlockReader
    genes: np.ndarray
    exposure: Exposure


class GeneMajor:
    """Tiles [genes, cells] of counts and of exposures. What memory cannot hold goes to a file."""

    def __init__(self, run: Run, genes: np.ndarray, parts: list[np.ndarray]) -> None:
        self._place, self._room = run.dataset.place, run.options.memory * _HELD_IN_MEMORY
        self._genes, self.parts = genes, parts
        self._scratch: Scratch | None = None
        self._stored: dict[tuple[int, int], list[_StoredTile]] = defaultdict(list)
        self._held: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)
        self._held_bytes = 0

    def append(self, part: int, layers: list[np.ndarray]) -> None:
        for layer, values in enumerate(layers):
            self._held[part, layer].append(values)
            self._held_bytes += values.nbytes
        if self._held_bytes > self._room:
            self._store()

    def _store(self) -> None:
        """Each part's tiles are joined first, so that a gene takes few reads."""
        scratch = self._scratch = self._scratch or Scratch(self._place, "fitting its genes")
        while self._held:
            key, tiles = self._held.popitem()
            tile = np.hstack(tiles)
            stored = _StoredTile(scratch, scratch.append(tile), tile.shape[1], tile.dtype)
            self._stored[key].append(stored)
        self._held_bytes = 0

    def counts(self, genes: np.ndarray, part: int = 0) -> np.ndarray:
        return self._read(genes, part, 0, np.int32)

    def exposure(self, genes: np.ndarray, part: int = 0) -> np.ndarray:
        return self._read(genes, part, 1, np.float32)

    def _read(self, genes: np.ndarray, part: int, layer: int, dtype: type) -> np.ndarray:
        rows = np.searchsorted(self._genes, genes)
        values: np.ndarray = np.empty((len(rows), len(self.parts[part])), dtype)
        if values.size:
            stored = (tile.rows(rows) for tile in self._stored.get((part, layer), []))
            held = (tile[rows] for tile in self._held.get((part, layer), []))
            np.concatenate([*stored, *held], axis=1, out=values)
        return values


def batches(genes: np.ndarray, cells: int, entries: int = BATCH_ENTRIES) -> list[np.ndarray]:
    size = max(1, entries // max(cells, 1))
    return [genes[start : start + size] for start in range(0, len(genes), size)]


def batch_bytes(cells: int) -> int:
    return max(BATCH_ENTRIES, cells) * BATCH_BYTES_PER_ENTRY


def split_cells(reader: BlockReader, cells: np.ndarray) -> list[np.ndarray]:
    """Ascending cells, divided among tasks."""
    edges = np.searchsorted(cells, [task.stop for task in reader.tasks()[:-1]])
    return list(filter(len, np.split(cells, edges)))


def counts_of(reader: BlockReader, cells: np.ndarray) -> Iterator[tuple[slice, csr_array]]:
    """The counts of ascending cells in blocks, each with its place among them."""
    pieces, start, stop = [], 0, 0
    for _, counts, rows in reader.blocks_with(cells):
        pieces.append(counts if len(rows) == counts.shape[0] else counts[rows])
        stop += len(rows)
        if stop - start >= reader.block_cells // 2 or stop == len(cells):
            yield slice(start, stop), pieces[0] if len(pieces) == 1 else vstack(pieces, "csr")
            pieces, start = [], stop


def gather(run: Run, genes: np.ndarray, parts: list[np.ndarray], exposure: Exposure) -> GeneMajor:
    """Ascending genes, for each of `parts`: disjoint sets of ascending cells."""
    part_of = np.full(run.cells, -1, dtype=np.int32)
    for number, cells in enumerate(parts):
        part_of[cells] = number
    cells = np.flatnonzero(part_of >= 0)
    tasks = max(min(len(cells) // 256, 4), -(-len(cells) * len(genes) // _TILE_ENTRIES), 1)
    items = [
        (some, part_of[some]) for some in np.array_split(cells, tasks) if len(some) and len(genes)
    ]
    reader = run.reader if isinstance(exposure, str) else run.reader.counts_only
    if exposure == "decoder" and isinstance(reader.decoder, SelectiveDecoder):
        reader = replace(reader, decoder=reader.decoder.for_genes(genes))
    gathered = GeneMajor(run, genes, parts)
    for tiles in run.executor.map(
        _collect,
        _Request(reader, genes, exposure),
        items,
        stage="Collecting genes",
        work=len(cells),
        task_bytes=reader.block_bytes + 16 * _TILE_ENTRIES,
    ):
        for part, values in tiles.items():
            gathered.append(part, values)
    return gathered


def _collect(request: _Request, item: tuple[np.ndarray, np.ndarray]) -> dict[int, list[np.ndarray]]:
    cells, part_of = item
    reader, genes, exposure = request.reader, request.genes, request.exposure
    dtypes = [np.int32] if exposure is None else [np.int32, np.float32]
    layers: list[np.ndarray] = [np.empty((len(cells), len(genes)), dtype) for dtype in dtypes]
    done, columns = 0, DenseColumns([genes], reader.counts.shape[1])
    for span, counts, rows in reader.blocks_with(cells):
        filled = slice(done, done := done + len(rows))
        within = slice(None) if len(rows) == counts.shape[0] else rows
        layers[0][filled] = columns.of(counts, np.int32)[0][within]
        if exposure is None:
            continue
        if isinstance(exposure, str):
            values = reader.parameters(span, counts).mixture_mean
        else:
            values = exposure.read(*span)
        if values.shape[1] > len(genes):
            values = values.take(genes, axis=1)
        layers[1][filled] = values[within]
    layers[0] = narrow(layers[0])
    return {
        int(part): [transposed_copy(layer, np.flatnonzero(part_of == part)) for layer in layers]
        for part in np.unique(part_of)
    }
