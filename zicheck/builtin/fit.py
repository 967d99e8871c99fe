"""Fits the built-in model: cell states, each gene's means, and then its scale and theta."""

from dataclasses import replace

import numpy as np

from zicheck.blocks import DecoderInfo
from zicheck.builtin.calibration import calibrate
from zicheck.builtin.decoder import BuiltinDecoder, FoldFit
from zicheck.builtin.dispersion import fit_rows, require_training_data
from zicheck.builtin.folds import FOLDS, SPARSE_FOLD
from zicheck.builtin.gene_batches import HELD_OUT, read_batches
from zicheck.builtin.gene_fit import FoldFitter, GeneFit, Predictors
from zicheck.builtin.pca import usual_depth
from zicheck.builtin.sparse_fit import fit_sparse_genes
from zicheck.builtin.state_fit import fit_states
from zicheck.builtin.states import StateModel
from zicheck.errors import InputError
from zicheck.execution import advance
from zicheck.families.count_table import CountTable, TableLayout
from zicheck.passes.gather import batches
from zicheck.passes.groups import ModelCovariates, model_covariates
from zicheck.passes.margins import Margins, count_margins
from zicheck.passes.run import Run
from zicheck.passes.sampling import sample_cells, sample_size

_BATCH_ENTRIES, _BATCH_BYTES_PER_ENTRY = 2**17, 40
_ROWS_BYTES = 2**24  # of a batch, for its theta
_BATCH_GENES = 64  # or a multiple: they fill the vector lanes
_MANY_CELLS = 25_000  # with more, half as many genes make a batch
_DROPLET_DEPTH = 0.05  # of the usual library size
# A small panel's other genes show a cell's depth only if they are several, with enough counts.
_LEAST_DEPTH_GENES, _LEAST_DEPTH_COUNTS = 8, 10


def fit_builtin(run: Run, margins: Margins) -> BuiltinDecoder:
    require_training_data(run, "the built-in model", "Check --held-out.")
    covariates, held_out = model_covariates(run), run.dataset.held_out
    wanted = np.zeros(len(margins.totals), bool)
    wanted[run.genes] = margins.totals[run.genes] > 0
    training = np.flatnonzero(held_out.training_cells(run.cells))
    if len(training) < run.cells:
        margins = count_margins(run, training).spread_over(training, run.cells)
    if not (informative := np.count_nonzero(margins.informative[training])):
        problem = "no cell with counts is left to fit the built-in model on"
        raise InputError(run.dataset.place, problem, "Check --counts and --held-out.")
    cells = _sample(run, margins, training)
    states = fit_states(run, margins, cells)
    sampled = covariates.take(cells)
    is_final = len(cells) == len(training)
    folds, alpha = _fit_folds(run, margins, states, sampled, np.flatnonzero(wanted), is_final)
    sparse = None
    if (sparse_genes := wanted & (states.fold == SPARSE_FOLD)).any():
        predictors = Predictors.of(states.fitted, SPARSE_FOLD, sampled)
        sparse = fit_sparse_genes(run, cells, predictors, sparse_genes)
    info = DecoderInfo(
        source="builtin",
        family="nb",
        description=_describe(states, covariates, int(informative)),
        dispersion="fitted",
        saw_own_counts=False,
        knows_depth=run.has_library or _panel_shows_depth(states),
    )
    decoder = BuiltinDecoder(info, states, covariates, held_out, folds, sparse, alpha)
    if not is_final:
        scale, alpha = calibrate(run, margins, decoder)
        folds = [replace(each, fit=each.fit.scaled(scale[each.genes])) for each in folds]
    elif sparse:
        scale, sparse_alpha = calibrate(run, margins, replace(decoder, folds=[]))
        alpha = np.where(sparse_genes, sparse_alpha, alpha)
    return replace(decoder, folds=folds, sparse=sparse and sparse.scaled(scale), alpha=alpha)


def _sample(run: Run, margins: Margins, training: np.ndarray) -> np.ndarray:
    """Where most barcodes are empty droplets, the real cells still get most of the sample."""
    size, seed = sample_size(len(margins.totals)), run.options.seed
    library = margins.library[training]
    deep = library >= usual_depth(library) * _DROPLET_DEPTH
    if len(training) <= size or deep.mean() > 0.5 or not run.has_library:
        return sample_cells(training, seed, size)
    droplets = sample_cells(training[~deep & (library > 0)], seed, size // 4)
    return np.union1d(sample_cells(training[deep], seed, size - len(droplets)), droplets)


def _fit_folds(
    run: Run,
    margins: Margins,
    states: StateModel,
    covariates: ModelCovariates,
    genes: np.ndarray,
    is_final: bool,
) -> tuple[list[FoldFit], np.ndarray]:
    """The full model for the genes that are not sparse.

    Their scales and alphas are fitted too if the sample `is_final`: if it has all training cells.
    """
    cells, alpha = states.fitted.cells, np.zeros(len(states.fold))
    entries = max(_BATCH_ENTRIES // len(cells) // _BATCH_GENES, 1) * _BATCH_GENES * len(cells)
    entries //= 1 + (len(cells) > _MANY_CELLS)
    members = {fold: genes[states.fold[genes] == fold] for fold in range(FOLDS)}
    folds = [fold for fold in members if len(members[fold])]
    fitters = run.local(lambda f: FoldFitter(Predictors.of(states.fitted, f, covariates)), folds)
    chosen = [
        (place, some)
        for place, fold in enumerate(folds)
        for some in batches(members[fold], len(cells), entries)
    ]
    if not chosen:
        return [], alpha
    places, batched = zip(*chosen, strict=True)
    layouts = (
        TableLayout(len(cells), margins.totals[some], margins.nonzeros[some]) if is_final else None
        for some in batched
    )
    counts = read_batches(run, cells, list(batched), margins.largest)
    fits: list[list[GeneFit]] = [[] for _ in folds]
    outcomes = run.executor.map(
        _fit_batch,
        fitters,
        zip(places, counts, layouts, strict=True),
        stage="Fitting the built-in model",
        work=sum(map(len, batched)),
        task_bytes=entries * _BATCH_BYTES_PER_ENTRY + _ROWS_BYTES,
    )
    for (place, some), (fit, fitted_alpha) in zip(chosen, outcomes, strict=True):
        fits[place].append(fit)
        alpha[some] = fitted_alpha
    fold_fits = [
        FoldFit(fold, members[fold], members[fold], fitter.design, GeneFit.joined(parts))
        for fold, fitter, parts in zip(folds, fitters, fits, strict=True)
    ]
    return fold_fits, alpha


def _fit_batch(
    fitters: list[FoldFitter], item: tuple[int, np.ndarray, TableLayout | None]
) -> tuple[GeneFit, np.ndarray]:
    place, counts, layout = item
    training = counts != HELD_OUT if counts.min() == HELD_OUT else None
    counts = counts if training is None else counts * training
    fit, means = fitters[place].fit(counts.astype(np.float32), training)
    advance(genes := counts.shape[1])
    if layout is None:
        return fit, np.zeros(genes)
    table = CountTable(layout)
    table.add(counts, means)
    scale, alpha = fit_rows(table.rows(np.arange(genes)))
    return fit.scaled(scale), alpha


def _panel_shows_depth(states: StateModel) -> bool:
    if states.given_library is not None:
        return True
    usual = np.median(states.fitted.library[:FOLDS], axis=1).min()
    return bool(len(states.features) >= _LEAST_DEPTH_GENES and usual >= _LEAST_DEPTH_COUNTS)


def _describe(states: StateModel, covariates: ModelCovariates, cells: int) -> str:
    depth = "library size" if states.given_library is None else "the library annotation"
    terms = [depth] * bool(states.fitted.library.any()) + list(covariates.names)
    if components := states.fitted.components.shape[2]:
        centres = max(len(model.centres.positions) for model in states.folds)
        terms.append(f"other genes' cell states ({components} components, {centres} centres)")
    text = f"the built-in model: an NB per gene, fitted on {cells:,} cells"
    return text + (f", on {', '.join(terms)}" if terms else ", with one mean for all cells")
