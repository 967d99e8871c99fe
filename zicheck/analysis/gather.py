"""Chosen genes of chosen cells, copied once to gene-major scratch and read back in batches."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Literal, NamedTuple

import numpy as np

from zicheck.analysis.job import Job
from zicheck.analysis.source import Source
from zicheck.blocks import Values
from zicheck.errors import InputError

BATCH_ENTRIES = 2**17
BATCH_BYTES_PER_ENTRY = 160  # with its rows and their derivatives

_TILE_ENTRIES = 2**21
_HELD_IN_MEMORY = 1 / 64  # of --max-memory; past that, scratch is a file

# What is kept beside the counts: the decoder's mixture mean, 1 for entries that are not held
# out, an offset element, or nothing.
Exposure = Literal["decoder", "training"] | Values | None


class _Tile(NamedTuple):
    position: int
    cells: int


@dataclass(frozen=True)
class _Request:
    source: Source
    genes: list[np.ndarray]  # of each layer
    exposure: Exposure


class GeneMajor:
    """Scratch holds tiles [genes, cells], in turn of counts and of exposures."""

    def __init__(self, file: IO[bytes], genes: list[np.ndarray], parts: list[np.ndarray]) -> None:
        self._file, self._genes, self.parts = file, genes, parts
        self._tiles: dict[tuple[int, int], list[_Tile]] = {}

    def append(self, part: int, layers: list[np.ndarray]) -> None:
        for layer, values in enumerate(layers):
            tile = _Tile(self._file.tell(), values.shape[1])
            self._tiles.setdefault((part, layer), []).append(tile)
            self._file.write(values.reshape(-1).data)

    def counts(self, genes: np.ndarray, part: int = 0) -> np.ndarray:
        return self._read(genes, part, 0, np.int32)

    def exposure(self, genes: np.ndarray, part: int = 0) -> np.ndarray:
        return self._read(genes, part, 1, np.float32)

    def _read(self, genes: np.ndarray, part: int, layer: int, dtype: type) -> np.ndarray:
        rows = np.searchsorted(self._genes[layer], genes)
        runs = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows) != 1) + 1)
        values: np.ndarray = np.empty((len(rows), len(self.parts[part])), dtype)
        start = 0
        for position, cells in self._tiles[part, layer] if len(rows) else ():
            for run in runs:
                self._file.seek(position + 4 * cells * int(rows[run[0]]))
                stored: np.ndarray = np.frombuffer(self._file.read(4 * cells * len(run)), dtype)
                values[run[0] : run[-1] + 1, start : start + cells] = stored.reshape(-1, cells)
            start += cells
        return values


def batches(genes: np.ndarray, cells: int) -> list[np.ndarray]:
    size = max(1, BATCH_ENTRIES // max(cells, 1))
    return [genes[start : start + size] for start in range(0, len(genes), size)]


def batch_bytes(cells: int) -> int:
    return max(BATCH_ENTRIES, cells) * BATCH_BYTES_PER_ENTRY


@contextlib.contextmanager
def gather(
    job: Job,
    genes: np.ndarray,
    parts: list[np.ndarray],
    exposure: Exposure,
    features: np.ndarray | None = None,
) -> Iterator[GeneMajor]:
    """For each of `parts`: disjoint sets of ascending cells. `features` get no exposures."""
    layers = [genes if features is None else np.union1d(genes, features)]
    layers += [genes] * (exposure is not None)
    genes = layers[0]
    part_of = np.full(job.cells, -1, dtype=np.int32)
    for number, cells in enumerate(parts):
        part_of[cells] = number
    cells = np.flatnonzero(part_of >= 0)
    tasks = max(min(len(cells) // 256, 4), -(-len(cells) * len(genes) // _TILE_ENTRIES), 1)
    items = [
        (some, part_of[some]) for some in np.array_split(cells, tasks) if len(some) and len(genes)
    ]
    source = job.source if isinstance(exposure, str) else job.source.counts_only
    with _scratch(4 * len(cells) * sum(map(len, layers)), job.options.memory) as file:
        gathered = GeneMajor(file, layers, parts)
        for tiles in job.executor.map(
            *(_collect, _Request(source, layers, exposure), items),
            stage="Collecting genes",
            work=len(cells),
            task_bytes=source.block_bytes + 16 * _TILE_ENTRIES,
        ):
            with _writing():
                for part, values in tiles.items():
                    gathered.append(part, values)
                file.flush()
        yield gathered


@contextlib.contextmanager
def _scratch(size: int, memory: int) -> Iterator[IO[bytes]]:
    """In memory, or a file without a name, which nothing can leave behind."""
    with _writing():
        file = io.BytesIO() if size <= memory * _HELD_IN_MEMORY else tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with contextlib.suppress(OSError):  # on a full disk, closing fails as the writing did
            file.close()


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"a copy of the genes to fit could not be written ({error.strerror})"
        advice = "Set TMPDIR to a folder with more room, or choose fewer --genes."
        raise InputError("the temporary folder", problem, advice) from None


def _collect(request: _Request, item: tuple[np.ndarray, np.ndarray]) -> dict[int, list[np.ndarray]]:
    cells, part_of = item
    source, genes, exposure = request.source, request.genes, request.exposure
    layers: list[np.ndarray] = [
        np.empty((len(cells), len(some)), dtype)
        for some, dtype in zip(genes, (np.int32, np.float32), strict=False)
    ]
    done = 0
    for span, counts, rows in source.blocks_with(cells):
        filled = slice(done, done := done + len(rows))
        chosen = counts if len(rows) == counts.shape[0] else counts[rows]
        (chosen if len(genes[0]) == counts.shape[1] else chosen[:, genes[0]]).toarray(
            out=layers[0][filled]
        )
        if exposure is None:
            continue
        if exposure == "decoder":
            values = source.parameters(span, counts).mixture_mean
        elif exposure == "training":
            values = source.without_held_out(span, np.ones(counts.shape, dtype=np.float32))
        else:
            values = exposure.read(*span)
        layers[1][filled] = values.take(genes[1], axis=1)[rows]
    return {
        int(part): [_transposed(layer, np.flatnonzero(part_of == part)) for layer in layers]
        for part in np.unique(part_of)
    }


def _transposed(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A few rows at a time, which stay in the cache."""
    turned = np.empty((values.shape[1], len(rows)), values.dtype)
    for start in range(0, len(rows), 64):
        turned[:, start : start + 64] = values[rows[start : start + 64]].T
    return turned
