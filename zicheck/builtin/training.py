"""Fits what the input lacks: the built-in model, or a dispersion for given means."""

from dataclasses import dataclass, replace

import numpy as np

from zicheck.blocks import Decoder, DecoderInfo
from zicheck.builtin.components import Components, Scores, fit_components, most_variable
from zicheck.builtin.decoder import BuiltinDecoder, FoldFit, Predictors, WithDispersion
from zicheck.builtin.directions import FOLDS
from zicheck.errors import InputError, listing
from zicheck.execution import advance
from zicheck.families.design import Design
from zicheck.families.offset_table import OffsetGrid, OffsetTable
from zicheck.families.regression import Fit, Regression
from zicheck.families.rows import Rows
from zicheck.maths.likelihood import PLAIN, TRUNCATED
from zicheck.maths.margins import narrow_dense
from zicheck.passes.block_reader import BlockReader, Span
from zicheck.passes.gather import GeneMajor, batch_bytes, batches, gather
from zicheck.passes.groups import read_covariates
from zicheck.passes.margins import Margins, count_margins
from zicheck.passes.run import Run
from zicheck.passes.sampling import sample_cells

# A wide prior on standardised slopes: it keeps a gene that is off in some cells finite.
RIDGE = 0.01
_TOLERANCE = 0.01  # in log-likelihood: about a tenth of a standard error
_LEAST_CELLS = 20  # for a slope on library size


def choose_features(run: Run, margins: Margins) -> np.ndarray:
    """The genes that components are computed from."""
    return most_variable(margins.variability, margins.testable(run.options) & run.has_library)


def components_of(
    run: Run, margins: Margins, gathered: GeneMajor, part: int = 0, thorough: bool = False
) -> tuple[Components, Scores]:
    features = choose_features(run, margins)
    counts, library = gathered.counts(features, part), margins.library[gathered.parts[part]]
    return fit_components(
        counts, library, features, margins.variability, thorough, run.options.seed, run.local
    )


def _require_training_data(run: Run, what: str, advice: str) -> None:
    held_out, step, place = run.dataset.held_out, run.reader.block_cells, run.dataset.place
    if not held_out.training_cells(run.cells).any():
        problem = f"every cell is held out, so none is left to fit {what} on"
        raise InputError(place, problem, advice)
    if held_out.unit == "entries":
        unseen = run.genes
        for start in range(0, run.cells, step):
            block = held_out.read(start, min(start + step, run.cells))
            if not len(unseen := unseen[block[:, unseen].all(axis=0)]):
                return
        names = listing(run.dataset.genes[unseen])
        problem = f"every entry of {names} is held out, so none is left to fit {what} on"
        raise InputError(place, problem, f"{advice} --genes can leave such genes out.")


def _with_training_counts(gathered: GeneMajor, genes: np.ndarray) -> np.ndarray:
    """Those of the genes with a positive count among the entries that are not held out."""
    kept = (
        some[(gathered.counts(some) * gathered.exposure(some)).any(axis=1)]
        for some in batches(genes, len(gathered.parts[0]))
    )
    return np.concatenate([genes[:0], *kept])


def _training_margins(run: Run, margins: Margins) -> Margins:
    """Totals that held-out cells have no part in."""
    if run.dataset.held_out.unit != "cells":
        return margins
    cells = np.flatnonzero(run.dataset.held_out.training_cells(run.cells))
    return count_margins(run, cells).spread_over(cells, run.cells)


def fit_builtin(run: Run, margins: Margins) -> BuiltinDecoder:
    _require_training_data(run, "the built-in model", "Check --held-out.")
    expressed, margins = margins.totals > 0, _training_margins(run, margins)
    library, held_out = margins.library, run.dataset.held_out
    training = np.flatnonzero(margins.informative & held_out.training_cells(run.cells))
    if not len(training):
        problem = "no cell with counts is left to fit the built-in model on"
        raise InputError(run.dataset.place, problem, "Check --counts and --held-out.")
    cells = sample_cells(training, run.options.seed)
    covariates = read_covariates(run.dataset, tuple(run.options.covariates))
    predictors = Predictors(
        covariates, run.has_library, run.has_library and len(cells) >= _LEAST_CELLS
    )
    exposure = predictors.exposure(library)
    regressed = run.genes[margins.testable(run.options)[run.genes]]
    masked = held_out.unit == "entries"
    features = choose_features(run, margins)

    # Half a count keeps those of a gene that only held-out cells express possible.
    scale = np.maximum(margins.totals, expressed / 2) / exposure[training].sum(dtype=float)
    alpha, folds = np.zeros(len(scale)), []
    gathered = gather(run, regressed, [cells], "training" if masked else None, features)
    if masked:
        regressed = _with_training_counts(gathered, regressed)
    components, scores = components_of(run, margins, gathered)
    for fold in range(FOLDS):
        if not len(genes := regressed[components.fold[regressed] == fold]):
            continue
        design = Design(predictors.columns(cells, scores, fold))
        offset = predictors.exposure(scores.library[fold])
        items = (
            (gathered.counts(some), offset * (gathered.exposure(some) if masked else 1))
            for some in batches(genes, len(cells))
        )
        fit = Fit.joined(
            run.executor.map(
                *(fit_regressions, design, items),
                stage=f"Fitting the built-in model ({fold + 1} of {FOLDS})",
                work=len(genes),
                task_bytes=batch_bytes(len(cells)),
            )
        )
        scale[genes], alpha[genes] = np.exp(fit.coefficients[:, 0]), fit.alpha
        folds.append(FoldFit(fold, genes, design, fit.coefficients[:, 1:].T.astype(np.float32)))

    description = _describe(run, predictors, components.number, len(regressed), len(training))
    info = DecoderInfo("builtin", "nb", description, dispersion="fitted", saw_own_counts=False)
    decoder = BuiltinDecoder(info, predictors, components, folds, scale, alpha)
    # The other genes get a scale and theta; so do all, again, if the slopes come from a sample.
    rest = run.genes if len(cells) < len(training) else np.setdiff1d(run.genes, regressed)
    factor, fitted = _fit_to_offset(
        run,
        margins,
        decoder if len(cells) < len(training) else replace(decoder, folds=[]),
        rest,
        scaled=True,
    )
    scale[rest], alpha[rest] = scale[rest] * factor[rest], fitted[rest]
    return decoder


def fit_regressions(design: Design, batch: tuple[np.ndarray, np.ndarray]) -> Fit:
    regression = Regression(Rows.of_cells(*batch), design, RIDGE, _TOLERANCE)
    fit = regression.fit(regression.first_guess())
    advance(len(fit.alpha))
    return fit


def _describe(run: Run, predictors: Predictors, components: int, genes: int, cells: int) -> str:
    terms = ["library size"] * predictors.uses_library + list(run.options.covariates)
    terms += [f"{components} components of other genes"] * bool(components)
    text = f"the built-in model: an NB per gene, fitted on {cells:,} cells"
    text += f", on {', '.join(terms)}" if terms else ", with one mean for all cells"
    if len(terms) > predictors.uses_library and (sparse := len(run.genes) - genes):
        text += f" ({sparse:,} sparse genes get only a scale and theta)"
    return text


def fit_dispersion(run: Run, margins: Margins, decoder: Decoder) -> WithDispersion:
    _require_training_data(run, "theta", "Give --theta or --alpha, or drop --held-out.")
    return WithDispersion(
        decoder, _fit_to_offset(run, margins, decoder, run.genes, scaled=False)[1]
    )


@dataclass(frozen=True)
class _Binning:
    reader: BlockReader
    grids: list[OffsetGrid]


def _fit_to_offset(
    run: Run, margins: Margins, decoder: Decoder, genes: np.ndarray, scaled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A factor on the decoder's means (1 unless `scaled`) and alpha, from the training data."""
    testable = margins.testable(run.options)
    factor, alpha = np.ones(len(margins.totals)), np.zeros(len(margins.totals))
    # A sparse gene with no count above 1 shows nothing beyond the Poisson.
    genes = genes[(testable | (margins.totals > margins.nonzeros))[genes]]
    grids = [
        OffsetGrid(
            some, margins.means[some], min(margins.largest, int(margins.totals[some].max())), fine
        )
        for fine in (True, False)
        if len(some := genes[testable[genes] == fine])
    ]
    if not grids:
        return factor, alpha
    reader = replace(run.reader, decoder=decoder)
    nbytes = sum(grid.nbytes for grid in grids)
    needed = 2 * nbytes + sum(grid.overflow_bytes(run.cells) for grid in grids)
    run.require_memory(needed, f"fitting theta for {len(genes):,} genes", "Use --genes")
    parts = run.executor.map(
        *(_bin, _Binning(reader, grids), reader.tasks()),
        stage="Fitting dispersions",
        work=run.cells,
        task_bytes=nbytes + reader.block_bytes,
    )
    tables = next(parts)
    for later in parts:
        for table, more in zip(tables, later, strict=True):
            table.merge(more)
        del later, more

    # A ZINB's positive counts follow its truncated NB component, whatever pi is.
    zero_part = TRUNCATED if decoder.info.family == "zinb" else PLAIN

    def fit_some(item: tuple[OffsetGrid, OffsetTable, slice]) -> None:
        grid, table, some = item
        binned = table.binned(some)
        regression = Regression(binned.rows.split(binned.spread))
        start = regression.first_guess()
        if not scaled:
            start.coefficients[:] = 0
        # A sparse gene keeps the scale that matches its total.
        fit = regression.fit(start, zero_part, hold=() if scaled and grid.fine else (0,))
        seen = binned.rows.histogram[:, 1].any(axis=1)
        factor[grid.genes[some]] = np.where(seen, np.exp(fit.coefficients[:, 0]), 1)
        alpha[grid.genes[some]] = np.where(seen, fit.alpha, 0)

    pairs = zip(grids, tables, strict=True)
    items = [(grid, table, some) for grid, table in pairs for some in table.batches()]
    run.local(fit_some, items)
    return factor, alpha


def _bin(binning: _Binning, task: Span) -> list[OffsetTable]:
    reader = binning.reader
    tables = [OffsetTable(grid, reader.counts.shape[1]) for grid in binning.grids]
    for span, counts in reader.blocks(task):
        given = reader.parameters(span, counts)
        dense, exposure = narrow_dense(counts), reader.without_held_out(span, given.mean)
        for table in tables:
            table.add(dense, exposure)
    return tables
