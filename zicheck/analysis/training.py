"""Fits what the input lacks: the built-in model, or a dispersion for given means."""

from dataclasses import dataclass, replace

import numpy as np

from zicheck.analysis.gather import GeneMajor, batch_bytes, batches, gather
from zicheck.analysis.groups import read_covariates
from zicheck.analysis.job import Job
from zicheck.analysis.margins import count_margins
from zicheck.analysis.source import Source, Span, sample
from zicheck.blocks import Decoder, DecoderInfo
from zicheck.decoders.builtin import BuiltinDecoder, FoldFit, Predictors, WithDispersion
from zicheck.errors import InputError
from zicheck.execution import advance
from zicheck.fitting.components import Components, Scores, fit_components, most_variable
from zicheck.fitting.design import Design
from zicheck.fitting.directions import FOLDS
from zicheck.fitting.offset_table import OffsetGrid, OffsetTable
from zicheck.fitting.regression import Fit, Regression
from zicheck.fitting.rows import Rows
from zicheck.maths.likelihood import PLAIN, TRUNCATED
from zicheck.maths.margins import narrow_dense
from zicheck.readers.source import listing

# A wide prior on standardised slopes: it keeps a gene that is off in some cells finite.
RIDGE = 0.01
_TOLERANCE = 0.01  # in log-likelihood: about a tenth of a standard error
_LEAST_CELLS = 20  # for a slope on library size


def choose_features(job: Job) -> np.ndarray:
    """The genes that components are computed from."""
    return most_variable(job.margins.variability, job.testable & job.has_library)


def components_of(
    job: Job, gathered: GeneMajor, part: int = 0, thorough: bool = False
) -> tuple[Components, Scores]:
    features, margins = choose_features(job), job.margins
    counts, library = gathered.counts(features, part), margins.library[gathered.parts[part]]
    return fit_components(
        counts, library, features, margins.variability, thorough, job.options.seed, job.local
    )


def _require_training_data(job: Job, what: str, advice: str) -> None:
    held_out, step, place = job.dataset.held_out, job.source.block_cells, job.dataset.place
    if isinstance(held_out, np.ndarray):
        if held_out.all():
            problem = f"every cell is held out, so none is left to fit {what} on"
            raise InputError(place, problem, advice)
    elif held_out is not None:
        unseen = job.genes
        for start in range(0, job.cells, step):
            block = held_out.read(start, min(start + step, job.cells))
            if not len(unseen := unseen[block[:, unseen].all(axis=0)]):
                return
        names = listing(job.dataset.genes[unseen])
        problem = f"every entry of {names} is held out, so none is left to fit {what} on"
        raise InputError(place, problem, f"{advice} --genes can leave such genes out.")


def _with_training_counts(gathered: GeneMajor, genes: np.ndarray) -> np.ndarray:
    """Those of the genes with a positive count among the entries that are not held out."""
    kept = (
        some[(gathered.counts(some) * gathered.exposure(some)).any(axis=1)]
        for some in batches(genes, len(gathered.parts[0]))
    )
    return np.concatenate([genes[:0], *kept])


def _training_view(job: Job) -> Job:
    """The job with totals that held-out cells have no part in."""
    held_out = job.dataset.held_out
    if not isinstance(held_out, np.ndarray):
        return job
    view, cells = replace(job), np.flatnonzero(~held_out)
    view.margins = count_margins(job.executor, job.source, cells).spread_over(cells, job.cells)
    return view


def fit_builtin(job: Job) -> BuiltinDecoder:
    _require_training_data(job, "the built-in model", "Check --held-out.")
    expressed, job = job.margins.totals > 0, _training_view(job)
    library, held_out = job.margins.library, job.dataset.held_out
    by_cell = isinstance(held_out, np.ndarray)
    training = np.flatnonzero(job.informative & ~np.asarray(held_out if by_cell else False))
    if not len(training):
        problem = "no cell with counts is left to fit the built-in model on"
        raise InputError(job.dataset.place, problem, "Check --counts and --held-out.")
    cells = sample(training, job.options.seed)
    covariates = read_covariates(job.dataset, tuple(job.options.covariates))
    predictors = Predictors(
        covariates, job.has_library, job.has_library and len(cells) >= _LEAST_CELLS
    )
    exposure = predictors.exposure(library)
    regressed = job.genes[job.testable[job.genes]]
    masked = held_out is not None and not by_cell
    features = choose_features(job)

    # Half a count keeps those of a gene that only held-out cells express possible.
    scale = np.maximum(job.margins.totals, expressed / 2) / exposure[training].sum(dtype=float)
    alpha, folds = np.zeros(len(scale)), []
    gathered = gather(job, regressed, [cells], "training" if masked else None, features)
    if masked:
        regressed = _with_training_counts(gathered, regressed)
    components, scores = components_of(job, gathered)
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
            job.executor.map(
                *(fit_regressions, design, items),
                stage=f"Fitting the built-in model ({fold + 1} of {FOLDS})",
                work=len(genes),
                task_bytes=batch_bytes(len(cells)),
            )
        )
        scale[genes], alpha[genes] = np.exp(fit.coefficients[:, 0]), fit.alpha
        folds.append(FoldFit(fold, genes, design, fit.coefficients[:, 1:].T.astype(np.float32)))

    description = _describe(job, predictors, components.number, len(regressed), len(training))
    info = DecoderInfo("builtin", "nb", description, dispersion="fitted")
    decoder = BuiltinDecoder(info, predictors, components, folds, scale, alpha)
    # The other genes get a scale and theta; so do all, again, if the slopes come from a sample.
    rest = job.genes if len(cells) < len(training) else np.setdiff1d(job.genes, regressed)
    factor, fitted = _fit_to_offset(
        job,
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


def _describe(job: Job, predictors: Predictors, components: int, genes: int, cells: int) -> str:
    terms = ["library size"] * predictors.uses_library + list(job.options.covariates)
    terms += [f"{components} components of other genes"] * bool(components)
    text = f"the built-in model: an NB per gene, fitted on {cells:,} cells"
    text += f", on {', '.join(terms)}" if terms else ", with one mean for all cells"
    if len(terms) > predictors.uses_library and (sparse := len(job.genes) - genes):
        text += f" ({sparse:,} sparse genes get only a scale and theta)"
    return text


def fit_dispersion(job: Job, decoder: Decoder) -> WithDispersion:
    _require_training_data(job, "theta", "Give --theta or --alpha, or drop --held-out.")
    return WithDispersion(decoder, _fit_to_offset(job, decoder, job.genes, scaled=False)[1])


@dataclass(frozen=True)
class _Binning:
    source: Source
    grids: list[OffsetGrid]


def _fit_to_offset(
    job: Job, decoder: Decoder, genes: np.ndarray, scaled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A factor on the decoder's means (1 unless `scaled`) and alpha, from the training data."""
    margins = job.margins
    factor, alpha = np.ones(len(margins.totals)), np.zeros(len(margins.totals))
    # A sparse gene with no count above 1 shows nothing beyond the Poisson.
    genes = genes[(job.testable | (margins.totals > margins.nonzeros))[genes]]
    grids = [
        OffsetGrid(
            some, margins.means[some], min(margins.largest, int(margins.totals[some].max())), fine
        )
        for fine in (True, False)
        if len(some := genes[job.testable[genes] == fine])
    ]
    if not grids:
        return factor, alpha
    source = replace(job.source, decoder=decoder)
    nbytes = sum(grid.nbytes for grid in grids)
    needed = 2 * nbytes + sum(grid.overflow_bytes(job.cells) for grid in grids)
    job.require_memory(needed, f"fitting theta for {len(genes):,} genes", "Use --genes")
    parts = job.executor.map(
        *(_bin, _Binning(source, grids), source.tasks()),
        stage="Fitting dispersions",
        work=job.cells,
        task_bytes=nbytes + source.block_bytes,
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
    job.local(fit_some, items)
    return factor, alpha


def _bin(binning: _Binning, task: Span) -> list[OffsetTable]:
    source = binning.source
    tables = [OffsetTable(grid, source.counts.shape[1]) for grid in binning.grids]
    for span, counts in source.blocks(task):
        given = source.parameters(span, counts)
        dense, exposure = narrow_dense(counts), source.without_held_out(span, given.mean)
        for table in tables:
            table.add(dense, exposure)
    return tables
