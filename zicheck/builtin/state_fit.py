"""Fits the cell states on a sample of the cells."""

from dataclasses import replace

import numpy as np

from zicheck.builtin.centres import k_means
from zicheck.builtin.decoder import BuiltinDecoder
from zicheck.builtin.features import FeatureCounts
from zicheck.builtin.folds import (
    FOLDS,
    SPARSE_FOLD,
    choose_features,
    deal_features,
    deal_other_genes,
)
from zicheck.builtin.pca import Correlation, log_moments, pca, usual_depth
from zicheck.builtin.states import (
    CellStates,
    DepthCurve,
    FoldModel,
    Projection,
    StateModel,
    StateSpace,
    cell_states,
    library_sizes,
)
from zicheck.errors import InputError
from zicheck.passes.block_reader import BlockReader
from zicheck.passes.gather import counts_of, split_cells
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run

_CENTRES_PER_COORDINATE, _CELLS_PER_CENTRE = 12, 20
_MOST_CENTRES, _MOST_SPARSE_CENTRES = 300, 48  # a sparse gene's counts fill fewer
_LEAST_LOG_LIBRARY_SPREAD = 0.1
_CORRELATION_TASKS = 4


def state_model(run: Run, margins: Margins, cells: np.ndarray) -> StateModel:
    """That of the built-in decoder, or else one fitted on these ascending cells."""
    decoder = run.dataset.decoder
    if isinstance(decoder, BuiltinDecoder):
        return decoder.states
    return fit_states(run, margins, cells)


def states_of(run: Run, model: StateModel, cells: np.ndarray) -> CellStates:
    """Of ascending cells. They are read only if the model was not fitted on them."""
    fitted = model.fitted.cells
    rows = np.searchsorted(fitted, cells).clip(max=len(fitted) - 1)
    if np.array_equal(fitted[rows], cells):
        return model.fitted if len(cells) == len(fitted) else model.fitted.take(rows)
    reader = run.reader.counts_only
    parts = run.executor.map(
        _read_states,
        (reader, model),
        split_cells(reader, cells),
        stage="Finding cell states",
        work=len(cells),
        task_bytes=reader.block_bytes,
    )
    return CellStates.joined([block for part in parts for block in part])


def _read_states(shared: tuple[BlockReader, StateModel], cells: np.ndarray) -> list[CellStates]:
    reader, model = shared
    return [model.states(cells[rows], counts) for rows, counts in counts_of(reader, cells)]


def given_library(run: Run) -> np.ndarray | None:
    """A small panel's `library` annotation, if it has a size for every cell."""
    if run.has_library:
        return None
    try:
        values = run.dataset.annotation("library")
    except InputError:
        return None
    if values.dtype.kind not in "iuf":
        return None
    sizes = values.to_numpy(dtype=float, na_value=np.nan)
    if not (np.isfinite(sizes).all() and sizes.min() >= 0 and sizes.any()):
        return None
    return (sizes * (1_000 / np.median(sizes[sizes > 0]))).astype(np.float32)  # in any unit


def fit_states(run: Run, margins: Margins, cells: np.ndarray) -> StateModel:
    features = choose_features(margins)
    fold = deal_other_genes(margins, features)
    tiles = _read_features(run, cells, features, fold)
    edges = np.cumsum([len(tile.others) for tile in tiles])[:-1]
    given, whole = given_library(run), margins.library[cells]
    correlation = _correlation(
        run, tiles, np.split(whole if given is None else given[cells], edges), len(features)
    )
    fold[features] = deal_features(
        correlation.matrix, correlation.cells, margins.variability[features]
    )
    folds = range(FOLDS + bool((fold == SPARSE_FOLD).any()))
    totals = np.hstack([tile.fold_totals(fold[features]) for tile in tiles])
    library, empty = library_sizes(totals, given, cells), (whole == 0) & run.has_library
    used = ~empty | empty.all()
    axes = run.local(lambda number: pca(correlation, fold[features] != number), folds)
    width = max(each.wanted for each in axes)

    def fit_fold(number: int) -> tuple[FoldModel, CellStates]:
        size = library[number]
        projection = Projection(usual_depth(size), axes[number].loadings[:, :width].copy())
        pieces = zip(tiles, np.split(size, edges), strict=True)
        components = np.vstack([projection.components(tile, of) for tile, of in pieces])
        spread = float(np.log1p(size).std()) + _LEAST_LOG_LIBRARY_SPREAD
        space = StateSpace(axes[number].clear, np.zeros(1, np.float32), spread)
        space = replace(space, origin=space.points(components, size).mean(axis=0))
        points = space.points(components, size)[used]
        most = _MOST_SPARSE_CENTRES if number == SPARSE_FOLD else _MOST_CENTRES
        wanted = min(_CENTRES_PER_COORDINATE * points.shape[1], len(points) // _CELLS_PER_CENTRE)
        curve = DepthCurve.fit(size[used], totals[number, used])
        model = FoldModel(projection, space, k_means(points, min(wanted, most)), curve)
        return model, cell_states([model], cells, size[None], components[None], empty)

    models, each = zip(*run.local(fit_fold, folds), strict=True)
    fitted = CellStates(
        cells,
        library[: len(folds)],
        np.concatenate([states.exposure for states in each]),
        np.concatenate([states.components for states in each]),
        [states.memberships[0] for states in each],
    )
    return StateModel(features, fold, list(models), given, run.has_library, fitted)


def _read_features(
    run: Run, cells: np.ndarray, features: np.ndarray, fold: np.ndarray
) -> list[FeatureCounts]:
    reader = run.reader.counts_only
    parts = run.executor.map(
        _features,
        (reader, features, fold),
        split_cells(reader, cells),
        stage="Finding cell states",
        work=len(cells),
        task_bytes=reader.block_bytes,
    )
    return [tile for part in parts for tile in part]


def _features(
    shared: tuple[BlockReader, np.ndarray, np.ndarray], cells: np.ndarray
) -> list[FeatureCounts]:
    reader, features, fold = shared
    return [FeatureCounts.of(counts, features, fold) for _, counts in counts_of(reader, cells)]


def _correlation(
    run: Run, tiles: list[FeatureCounts], libraries: list[np.ndarray], features: int
) -> Correlation:
    """One matrix, scaled by whole library sizes, serves all folds: it averages over the cells."""
    whole, blocks = np.concatenate(libraries), list(zip(tiles, libraries, strict=True))
    depth, tasks = usual_depth(whole), min(_CORRELATION_TASKS, len(tiles))
    parts = run.local_in_turn(
        lambda k: log_moments(blocks[k::tasks], depth, features), range(tasks)
    )
    sums, products = next(parts)
    for more_sums, more_products in parts:
        sums += more_sums
        products += more_products
    return Correlation.from_sums(sums, products, max(int(np.count_nonzero(whole)), 1))
