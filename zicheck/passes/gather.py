"""Chosen genes of chosen cells, copied once to gene-major scratch and read back in batches."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from zicheck.blocks import SelectiveDecoder, Values
from zicheck.passes.block_reader import BlockReader
from zicheck.passes.run import Run
from zicheck.storage.matrices import transposed_copy
from zicheck.storage.resources import Scratch

BATCH_ENTRIES = 2**17
BATCH_BYTES_PER_ENTRY = 160  # with its rows and their derivatives

_TILE_ENTRIES = 2**21
_HELD_IN_MEMORY = 1 / 64  # of --max-memory; past that, scratch is a file

# What is kept beside the counts: the decoder's mixture mean, an offset element, or nothing.
Exposure = Literal["decoder"] | Values | None


class _StoredTile(NamedTuple):
    scratch: Scratch
    position: int
    shape: tuple[int, ...]

    def rows(self, rows: np.ndarray, dtype: type) -> np.ndarray:
        cells = self.shape[1]
        values: np.ndarray = np.empty((len(rows), cells), dtype)
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
        for first, run in zip(rows[starts].tolist(), np.split(values, starts[1:]), strict=False):
            self.scratch.read_into(run, self.position + values.itemsize * cells * first)
        return values


@dataclass(frozen=True)
class _Request:
    reader: BlockReader
    genes: np.ndarray
    exposure: Exposure


class GeneMajor:
    """Tiles [genes, cells] of counts and of exposures, in memory or else in `scratch`."""

    def __init__(self, scratch: Scratch | None, genes: np.ndarray, parts: list[np.ndarray]) -> None:
        self._scratch, self._genes, self.parts = scratch, genes, parts
        self._tiles: dict[tuple[int, int], list[np.ndarray | _StoredTile]] = defaultdict(list)

    def append(self, part: int, layers: list[np.ndarray]) -> None:
        scratch = self._scratch
        for layer, values in enumerate(layers):
            tile = _StoredTile(scratch, scratch.append(values), values.shape) if scratch else values
            self._tiles[part, layer].append(tile)

    def counts(self, genes: np.ndarray, part: int = 0) -> np.ndarray:
        return self._read(genes, part, 0, np.int32)

    def exposure(self, genes: np.ndarray, part: int = 0) -> np.ndarray:
        return self._read(genes, part, 1, np.float32)

    def _read(self, genes: np.ndarray, part: int, layer: int, dtype: type) -> np.ndarray:
        rows = np.searchsorted(self._genes, genes)
        values: np.ndarray = np.empty((len(rows), len(self.parts[part])), dtype)
        done = 0
        for tile in self._tiles[part, layer]:
            cells = slice(done, done := done + tile.shape[1])
            values[:, cells] = (
                tile[rows] if isinstance(tile, np.ndarray) else tile.rows(rows, dtype)
            )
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
    entry_bytes = 4 if exposure is None else 8
    held = entry_bytes * len(cells) * len(genes) <= run.options.memory * _HELD_IN_MEMORY
    scratch = None if held else Scratch(run.dataset.place, "fitting its genes")
    gathered = GeneMajor(scratch, genes, parts)
    for tiles in run.executor.map(
        *(_collect, _Request(reader, genes, exposure), items),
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
    done = 0
    for span, counts, rows in reader.blocks_with(cells):
        filled = slice(done, done := done + len(rows))
        chosen = counts if len(rows) == counts.shape[0] else counts[rows]
        (chosen if len(genes) == counts.shape[1] else chosen[:, genes]).toarray(
            out=layers[0][filled]
        )
        if exposure is None:
            continue
        if isinstance(exposure, str):
            values = reader.parameters(span, counts).mixture_mean
        else:
            values = exposure.read(*span)
        if values.shape[1] > len(genes):
            values = values.take(genes, axis=1)
        layers[1][filled] = values[rows]
    return {
        int(part): [transposed_copy(layer, np.flatnonzero(part_of == part)) for layer in layers]
        for part in np.unique(part_of)
    }
