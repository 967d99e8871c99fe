"""The verdict: an excess of zeros must survive every simpler explanation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from zicheck import limits
from zicheck.analysis import refits
from zicheck.analysis.gather import GeneMajor, batch_bytes, batches, gather
from zicheck.analysis.groups import Grouping
from zicheck.analysis.job import Job
from zicheck.analysis.refits import EXPLAINED_D0, EXPLAINED_P, NO_CAUSE, REFIT, Batch, Stage
from zicheck.analysis.training import choose_features, components_of
from zicheck.findings import GENE_VERDICTS
from zicheck.fitting.components import FOLDS
from zicheck.fitting.design import Covariates, Design
from zicheck.fitting.offset_table import OffsetTable
from zicheck.options import Options

_GENES_PER_FIT = 256
_LEAST_ASSESSED = 20
_LEAST_SHARE_ASSESSED = 0.1
_WIDESPREAD_GENES, _WIDESPREAD_SHARE = 5, 0.05
_CELLS_PER_GROUP = 10  # a factor with fewer on average would fit noise
_LEAST_TRACED_SURPLUS = 0.005  # zeros per cell that are worth tracing to a covariate
_UNCHANGED = 0.8  # covariates that leave this share of a sample's ratio explain nothing


class AsGiven(NamedTuple):
    """What the decoder as given says of the tested genes."""

    alpha: np.ndarray
    surplus: np.ndarray  # of zeros, per cell
    too_many: np.ndarray


def adjusted(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's q."""
    order = np.argsort(p)[::-1]
    q = np.empty(len(p))
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q


def refit_table(job: Job, table: OffsetTable | None, given: AsGiven) -> np.ndarray:
    if table is None or not len(given.alpha):
        return np.zeros(len(given.alpha), REFIT)

    def refit(start: int) -> np.ndarray:
        some = slice(start, start + _GENES_PER_FIT)
        return refits.refit_bins(table.binned(some), given.alpha[some])

    return np.concatenate(job.local(refit, range(0, len(given.alpha), _GENES_PER_FIT)))


@dataclass
class Assessment:
    """Takes the fits on the offset alone through the covariates, to a verdict for each gene."""

    job: Job
    genes: np.ndarray  # the tested ones
    given: AsGiven
    records: np.ndarray
    annotations: list[Grouping]
    population: int  # the cells that the verdict is about; refits may see a sample of them

    def __post_init__(self) -> None:
        self.cause = np.full(len(self.genes), None, dtype=object)

    @property
    def q(self) -> np.ndarray:
        return adjusted(refits.boundary_p(self.records["lr"]))

    def needs_cells(self) -> np.ndarray:
        """All genes that `complete` may read."""
        if not self.records["usable"].all():  # their p can only be guessed, and with it each q
            significant = refits.boundary_p(self.records["lr"]) < self.job.options.fdr
        else:
            significant = self.q < self.job.options.fdr
        return self.genes[~self.records["usable"] | significant | self._traceable()]

    def _scale_explains(self) -> np.ndarray:
        spread = np.sqrt(self.records["spread"] / self.population)
        return self.given.surplus - self.records["shift"] < EXPLAINED_D0 * spread

    def _traceable(self) -> np.ndarray:
        left = self.given.surplus - self.records["shift"]
        return self.given.too_many & ~self._scale_explains() & (left >= _LEAST_TRACED_SURPLUS)

    def complete(self, gathered: GeneMajor, part: int = 0) -> None:
        cells = _Cells(self, gathered, part)
        unusable = np.flatnonzero(~self.records["usable"])
        self.records[unusable] = cells.refit(unusable, [], np.zeros(len(self.genes), dtype=bool))

        suspect = self.q < self.job.options.fdr
        given_cause = np.where(self._scale_explains(), "mean", "dispersion")
        self.cause[self.given.too_many] = given_cause[self.given.too_many]
        # A ratio too small to show in the sample is also too small to matter.
        visible = self.records["lr"] * np.minimum(
            cells.number / np.maximum(self.records["cells"], 1), 1
        )
        suspect &= (refits.boundary_p(visible) <= EXPLAINED_P) | self._large_enough()
        traced = self._traceable() & ~suspect
        for stages, some in cells.by_fold(np.flatnonzero(suspect | traced)):
            self._take_over(some, suspect[some], cells.refit(some, stages, suspect), stages)
        if self.job.options.bootstrap:
            for stages, some in cells.by_fold(np.flatnonzero(self.verdicts() == "excess")):
                self.records["bootstrap_p"][some] = cells.bootstrap(some, stages)

    def _take_over(
        self, some: np.ndarray, suspect: np.ndarray, new: np.ndarray, stages: list[Stage]
    ) -> None:
        sampled = new["cells"] < self.records["cells"][some]
        replaced = suspect & ~(sampled & (new["lr"] >= _UNCHANGED * new["offset_lr"]))
        self.records[some[replaced]] = new[replaced]
        explained = new["cause"] != NO_CAUSE
        self.cause[some[explained]] = [stages[number].cause for number in new["cause"][explained]]

    def _large_enough(self) -> np.ndarray:
        options, records = self.job.options, self.records
        return (
            (records["pi"] >= options.min_pi)
            & (records["pi"] * records["cells"] >= options.min_extra_zeros)
            & (records["lr"] >= 2 * records["cells"] * options.min_gain)
        )

    def verdicts(self) -> np.ndarray:
        excess = (self.q < self.job.options.fdr) & self._large_enough()
        clear = self.records["pi_high"] < self.job.options.clear_pi
        return np.select([excess, clear], ["excess", "no_excess"], "cannot_tell").astype(object)

    def columns(self, genes: np.ndarray) -> dict[str, np.ndarray]:
        """For all of `genes`, tested or not."""
        verdicts = self.verdicts()
        names = ["pi", "pi_low", "pi_high", "lr", "set_aside"]
        names += ["bootstrap_p"] * bool(self.job.options.bootstrap)
        tested = {name: self.records[name] for name in names}
        tested |= {
            "q": self.q,
            "verdict": verdicts,
            "cause": np.where(verdicts == "excess", None, self.cause),
        }
        blank: dict[str, Any] = {"verdict": "cannot_tell", "cause": None}
        columns = {}
        for name, values in tested.items():
            columns[name] = np.full(len(genes), blank.get(name, np.nan), dtype=values.dtype)
            columns[name][np.searchsorted(genes, self.genes)] = values
        return columns


def whole_verdict(verdicts: np.ndarray, tested: int) -> dict[str, Any]:
    numbers = {name: int((verdicts == name).sum()) for name in GENE_VERDICTS}
    excess, assessed = numbers["excess"], numbers["excess"] + numbers["no_excess"]
    if excess >= max(_WIDESPREAD_GENES, _WIDESPREAD_SHARE * assessed):
        verdict = "widespread_excess"
    elif excess:
        verdict = "isolated_excess"
    elif assessed < max(_LEAST_ASSESSED, _LEAST_SHARE_ASSESSED * tested):
        verdict = "cannot_tell"
    else:
        verdict = "no_excess"
    return {"verdict": verdict, "gene_verdicts": numbers}


@dataclass
class _Cells:
    """Fits on the gathered cells."""

    assessment: Assessment
    gathered: GeneMajor
    part: int

    @property
    def number(self) -> int:
        return len(self.gathered.parts[self.part])

    def _batch(self, some: np.ndarray, suspect: np.ndarray) -> Batch:
        genes, given = self.assessment.genes[some], self.assessment.given
        counts, exposure = (
            self.gathered.counts(genes, self.part),
            self.gathered.exposure(genes, self.part),
        )
        return Batch(counts, exposure, given.alpha[some], given.surplus[some], suspect[some])

    def refit(self, some: np.ndarray, stages: list[Stage], suspect: np.ndarray) -> np.ndarray:
        records = self.assessment.job.executor.map(
            refits.refit_cells,
            stages,
            (self._batch(batch, suspect) for batch in batches(some, self.number)),
            stage="Refitting genes",
            work=len(some),
            task_bytes=2 * batch_bytes(self.number),
        )
        return np.concatenate([np.empty(0, REFIT), *records])

    def bootstrap(self, some: np.ndarray, stages: list[Stage]) -> list[float]:
        assessment, options = self.assessment, self.assessment.job.options
        designs = [None, *(stage.design for stage in stages)]
        items = (
            refits.Resampling(
                self._batch(np.array([gene]), np.ones(len(assessment.genes), dtype=bool)),
                designs[assessment.records["stage"][gene]],
                options.bootstrap,
                (options.seed, int(assessment.genes[gene])),
            )
            for gene in some
        )
        tails = assessment.job.executor.map(
            *(refits.bootstrap, None, items),
            stage="Bootstrapping",
            work=len(some) * options.bootstrap,
            task_bytes=batch_bytes(self.number),
        )
        return list(tails)

    def by_fold(self, some: np.ndarray) -> Iterator[tuple[list[Stage], np.ndarray]]:
        """The genes that share their components, with their stages."""
        if not len(some):
            return
        (stages, columns), (components, scores) = self._shared_stages, self._components
        for fold in range(FOLDS):
            if len(chosen := some[components.fold[self.assessment.genes[some]] == fold]):
                last = Stage("cell_structure", Design(np.hstack([columns, scores[:, fold]])))
                yield stages + [last] * bool(components.number), chosen

    @cached_property
    def _components(self) -> Any:
        return components_of(self.assessment.job, self.gathered, self.part)

    @cached_property
    def _shared_stages(self) -> tuple[list[Stage], np.ndarray]:
        job, cells = self.assessment.job, self.gathered.parts[self.part]
        added = []
        if job.has_library:
            added.append(("library_size", np.log(np.maximum(job.margins.library[cells, None], 1))))
        for grouping in self.assessment.annotations:
            codes = _common_groups(grouping.codes[cells])
            added.append(
                (f"group:{grouping.by}", Covariates([], [codes]).columns(np.arange(len(cells))))
            )
        stages, columns = [], np.empty((len(cells), 0))
        for cause, more in added:
            columns = np.hstack([columns, more])
            stages.append(Stage(cause, Design(columns)))
        return stages, columns


def _common_groups(codes: np.ndarray) -> np.ndarray:
    """Groups too small or too many to fit a mean for are pooled."""
    sizes = np.bincount(codes)
    largest = np.argsort(-sizes, kind="stable")[: limits.MAX_COVARIATE_COLUMNS // 2]
    return np.where(np.isin(codes, largest[sizes[largest] >= _CELLS_PER_GROUP]), codes, -1)
