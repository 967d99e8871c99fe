"""Mistakes that give a wrong answer without any error, caught on a few hundred cells."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from zicheck.blocks import LEAST_GENES_FOR_LIBRARY, DecoderInfo
from zicheck.errors import InputError
from zicheck.findings import Finding
from zicheck.maths.correlation import rank_correlation
from zicheck.maths.entries import unfold, zero_probabilities
from zicheck.maths.margins import narrow
from zicheck.maths.small_counts import log_likelihood
from zicheck.passes.block_reader import BlockReader
from zicheck.passes.run import Run
from zicheck.passes.sampling import RUN, sample_cells
from zicheck.passes.scan import in_float32

_PROBE_CELLS = 4 * RUN
_PROBE_GENES = 2_000  # kept entry by entry; totals cover all genes
_LEAST_CELLS = 20  # to compare the order of cells
_LEAST_COUNTS = 50  # to compare totals
_DOUBTFUL_FACTOR = 1.5
_GROSS_FACTOR = 10  # squared for a small panel, whose total a poor model can miss by more
_SIGMOID_RANGE = (0.5, 0.7311)
_RESCALE = "Add --scale-by-library, or give means on the scale of the counts."


@dataclass(frozen=True)
class Probe:
    """A few hundred cells, with their counts and parameters.

    Observed totals come in two halves, over the odd and the even genes or cells. The halves'
    correlation tells real variation from noise.
    """

    cell_totals: np.ndarray  # [cells, 2]
    gene_totals: np.ndarray  # [genes, 2]
    predicted_cells: np.ndarray
    predicted_genes: np.ndarray
    component_sums: np.ndarray  # per cell, without pi
    counts: np.ndarray  # [cells, some genes], as are the next
    mean: np.ndarray
    alpha: np.ndarray
    pi: np.ndarray

    @classmethod
    def joined(cls, parts: list["Probe"]) -> "Probe":
        fields = {name: [vars(part)[name] for part in parts] for name in vars(parts[0])}
        per_gene = {
            name: np.sum(fields.pop(name), axis=0) for name in ("gene_totals", "predicted_genes")
        }
        return cls(**per_gene, **{name: np.concatenate(each) for name, each in fields.items()})

    @property
    def library(self) -> np.ndarray:
        return self.cell_totals.sum(axis=1)

    @property
    def ratio(self) -> float:
        """Of the predicted to the observed total."""
        return self.predicted_cells.sum() / max(self.library.sum(), 1)


def check_decoder(run: Run) -> list[Finding]:
    """Raises for what cannot be right, and returns what is doubtful."""
    cells = sample_cells(np.arange(run.cells), seed=0, size=_PROBE_CELLS, run=RUN)
    runs = np.split(cells, range(RUN, len(cells), RUN))
    parts = run.executor.map(
        _probe, run.reader, runs, stage="", work=0, task_bytes=run.reader.block_bytes
    )
    probe = Probe.joined([probe for part in parts for probe in part])
    info = run.decoder.info
    for problem, advice in _refusals(probe, info):  # the first names the likeliest cause
        raise InputError(f"{run.dataset.place} ({info.description})", problem, advice)
    findings = [*_convention(probe, info, in_float32(run)), *_total(probe)]
    extracted_pi = info.family == "zinb" and info.source != "scvi"
    return findings + list(_extra_zeros(probe) if extracted_pi else ())


def _probe(reader: BlockReader, cells: np.ndarray) -> list[Probe]:
    genes = reader.counts.shape[1]
    some = np.unique(np.linspace(0, genes - 1, min(genes, _PROBE_GENES)).astype(int))
    probes = []
    for span, block, _ in reader.blocks_with(cells):
        given, counts = reader.parameters(span, block), block.toarray()
        chosen, mixture = given.for_genes(some), given.mixture_mean
        pi = np.zeros(1, np.float32) if chosen.pi is None else chosen.pi
        probe = Probe(
            cell_totals=np.column_stack([counts[:, half::2].sum(axis=1) for half in (0, 1)]),
            gene_totals=np.column_stack([counts[half::2].sum(axis=0) for half in (0, 1)]),
            predicted_cells=mixture.sum(axis=1, dtype=float),
            predicted_genes=mixture.sum(axis=0, dtype=float),
            component_sums=given.mean.sum(axis=1, dtype=float),
            counts=counts.take(some, axis=1),
            mean=chosen.mean,
            alpha=np.broadcast_to(chosen.alpha, chosen.mean.shape),
            pi=np.broadcast_to(pi, chosen.mean.shape),
        )
        probes.append(probe)
    return probes


def _vary(halves: np.ndarray) -> bool:
    """Whether totals differ beyond noise: their two halves then rise and fall together."""
    return rank_correlation(*halves.T) > max(0.4, 3.5 / len(halves) ** 0.5)


def _unrelated(observed: np.ndarray, predicted: np.ndarray) -> bool:
    return rank_correlation(observed, predicted) < min(0.45, 3.5 / len(observed) ** 0.5)


def _refusals(probe: Probe, info: DecoderInfo) -> Iterator[tuple[str, str]]:
    many_genes = len(probe.gene_totals) >= LEAST_GENES_FOR_LIBRARY
    if info.source == "scvi":  # nothing was extracted by hand, however poor the model
        return
    if np.ptp(probe.counts) > 0 and np.array_equal(probe.counts, probe.mean):
        yield "the means are equal to the counts", "Give --mean the decoder's means."
    if many_genes and info.per_cell_means:
        yield from _cell_totals(probe)
    gross = _GROSS_FACTOR if many_genes else _GROSS_FACTOR**2
    if probe.library.sum() >= _LEAST_COUNTS and not 1 / gross < probe.ratio < gross:
        hint = "Was library size applied twice?" if probe.ratio > 1 else "Are they proportions?"
        yield f"the means sum to {probe.ratio:.3g} times the counts", f"{hint} {_RESCALE}"
    if many_genes:
        yield from _gene_order(probe)


def _cell_totals(probe: Probe) -> Iterator[tuple[str, str]]:
    library, sums = probe.library, probe.component_sums[probe.library > 0]
    depths_vary = len(library) >= _LEAST_CELLS and _vary(probe.cell_totals)
    constant = len(sums) > 1 and sums.std() < 0.005 * sums.mean()
    if constant and abs(sums.mean() - 1) < 0.01 and probe.ratio < 0.5:
        yield "each cell's means sum to 1: they are proportions", _RESCALE
    if constant and (depths_vary or not 0.25 < probe.ratio < 4):
        problem = (
            f"each cell's means sum to {sums.mean():,.0f}, but its counts to between "
            f"{library.min():,} and {library.max():,}: the means are normalised"
        )
        yield problem, _RESCALE
    if depths_vary and _unrelated(library, probe.predicted_cells):
        problem = (
            "the means' totals per cell do not follow the counts': "
            "the cells seem to be in another order, or the means ignore library size"
        )
        advice = (
            "Store the means in the counts' order or with cell names, or add --scale-by-library."
        )
        yield problem, advice


def _gene_order(probe: Probe) -> Iterator[tuple[str, str]]:
    observed = np.log1p(probe.gene_totals.sum(axis=1))
    predicted = np.log1p(probe.predicted_genes / max(probe.ratio, 1e-100))
    # A poor model also misses the totals. After a shuffle, though, the sorted totals still agree.
    shuffled = np.std(np.sort(observed) - np.sort(predicted)) < np.std(observed - predicted) / 2
    if shuffled and _vary(probe.gene_totals) and _unrelated(observed, predicted):
        problem = (
            "the means' totals per gene do not follow the counts': "
            "the genes seem to be in another order"
        )
        yield problem, "Store the means in the counts' order, or with gene names."


def _total(probe: Probe) -> Iterator[Finding]:
    ratio, predicted = probe.ratio, probe.predicted_cells
    errors = predicted - probe.library
    clear = abs(errors.sum()) > 5 * np.sqrt(len(errors) * errors.var() + predicted.sum())
    if clear and not 1 / _DOUBTFUL_FACTOR < ratio < _DOUBTFUL_FACTOR:
        message = (
            f"The model's means sum to {ratio:.2g} times the counts. Check that they are not "
            "logarithms, and were scaled by the library size of these same genes; "
            "--scale-by-library does that."
        )
        yield Finding("total_misfit", message)


def _convention(probe: Probe, info: DecoderInfo, float32: bool) -> Iterator[Finding]:
    if info.dispersion not in ("theta", "alpha") or not probe.alpha.any():
        return
    # Each gene is scaled to its total first: wrong means would favour any larger dispersion.
    predicted = (probe.mean * (1 - probe.pi)).sum(axis=0, dtype=float)
    scale = probe.counts.sum(axis=0) / np.maximum(predicted, 1e-30)
    if len(scale) < LEAST_GENES_FOR_LIBRARY and np.median(abs(scale - 1)) > 0.25:
        return  # in a small panel, a poorly trained model alone can be that far off in theta
    mean = np.maximum(probe.mean * scale, 1e-20).astype(np.float32)
    counts, pi = narrow(probe.counts), probe.pi if info.family == "zinb" else None

    def loglik(alpha: np.ndarray) -> float:
        probabilities = zero_probabilities(mean, alpha, pi, float32)
        return float(log_likelihood(counts, mean, alpha, pi, probabilities).per_cell.sum())

    alpha = probe.alpha[:1] if (probe.alpha == probe.alpha[0]).all() else probe.alpha
    reciprocal = 1 / alpha.clip(1e-12, 1e12)
    given, swapped = loglik(alpha), loglik(reciprocal)
    if (gain := swapped - given) < max(20, 0.01 * np.count_nonzero(counts)):
        return
    # Only a true swap makes the reciprocal itself best. A dispersion that is merely wrong gains
    # as much from 1, or from a third or three times the reciprocal.
    between, *around = map(loglik, (np.ones_like(reciprocal[:1]), reciprocal / 3, reciprocal * 3))
    if swapped <= max(between, max(around) - gain / 10):
        return
    # Extra zeros also favour a larger dispersion, but a swap shows in the positive counts too.
    if _positive_loglik(counts, mean, reciprocal) > _positive_loglik(counts, probe.mean, alpha):
        other = "alpha" if info.dispersion == "theta" else "theta"
        message = (
            f"The dispersion was read as {info.dispersion}, but its reciprocal fits far better. "
            f"If the tool that wrote it uses {other}, give it as --{other}."
        )
        yield Finding("dispersion_convention", message)


def _positive_loglik(counts: np.ndarray, mean: np.ndarray, alpha: np.ndarray) -> float:
    """Of the positive counts, under the zero-truncated NB."""
    positive = counts > 0
    mean = np.maximum(mean * positive, 1e-12).astype(np.float32)  # so that zeros add nothing
    probabilities = zero_probabilities(mean, alpha)
    total = log_likelihood(counts, mean, alpha, None, probabilities).per_cell.sum()
    return float(total - np.log1p(-unfold(probabilities.folded[positive])).sum())


def _extra_zeros(probe: Probe) -> Iterator[Finding]:
    low, high = _SIGMOID_RANGE
    pi, zero_rate = probe.pi.mean(axis=0), (probe.counts == 0).mean(axis=0)
    noise = np.sqrt(pi * (1 - pi) / len(probe.pi))
    too_high = np.mean(pi - zero_rate > 3 * noise + 0.01)
    if low <= probe.pi.min() and probe.pi.max() <= high and (too_high or np.ptp(probe.pi)):
        message = (
            "Every pi lies between 0.5 and 0.731, as when a probability goes through a sigmoid "
            "again. Give probabilities as --pi, and only logits as --pi-logit."
        )
        yield Finding("pi_sigmoid_twice", message)
    elif too_high >= 0.05:
        message = (
            f"In {too_high:.0%} of the genes, pi alone predicts more zeros than there are. "
            "Check that it is the probability of an extra zero, and not 1 - pi."
        )
        yield Finding("pi_above_zero_rate", message)
