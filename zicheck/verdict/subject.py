"""The cells that a verdict is about, and how a step runs fits on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from zicheck.builtin.components import Components, Scores
from zicheck.builtin.training import choose_features, components_of
from zicheck.execution import advance
from zicheck.families.design import Covariates, Design
from zicheck.passes.gather import GeneMajor, batch_bytes, batches, gather
from zicheck.passes.groups import Grouping
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run
from zicheck.verdict.evidence import Evidence, PerGene
from zicheck.verdict.thresholds import Thresholds

Outcome = TypeVar("Outcome", bound=PerGene)


class Explanation(NamedTuple):
    """Covariates that may account for a gene's zeros."""

    cause: str
    design: Design  # with the covariates of the explanations before it
    alone: Design


class Batch(NamedTuple):
    """What a fit of some genes needs. It is what travels to a Dask worker."""

    counts: np.ndarray  # [genes, cells]
    means: np.ndarray  # the decoder's
    evidence: Evidence


Task = Callable[[Batch, list[Explanation], Thresholds], Outcome]


class SampledGenes:
    """Counts and means of disjoint sets of cells, read when a gene is first asked for."""

    def __init__(self, run: Run, margins: Margins, parts: list[np.ndarray]) -> None:
        self._run, self.parts, self.features = run, parts, choose_features(run, margins)
        self._genes = np.empty(0, int)
        self._gathered: GeneMajor | None = None

    def holding(self, genes: np.ndarray) -> GeneMajor:
        if self._gathered is None or not np.isin(genes, self._genes).all():
            self._genes = np.union1d(self._genes, genes)
            self._gathered = gather(self._run, self._genes, self.parts, "decoder", self.features)
        return self._gathered


@dataclass(frozen=True)
class Subject:
    """All cells of a run, or one group of them."""

    run: Run
    margins: Margins
    thresholds: Thresholds
    annotations: list[Grouping]
    size: int  # in cells, of which `sample` may hold only some
    sampled: SampledGenes
    part: int = 0

    @property
    def sample(self) -> np.ndarray:
        return self.sampled.parts[self.part]

    def batch(self, evidence: Evidence) -> Batch:
        genes, gathered = evidence.gene, self.sampled.holding(evidence.gene)
        counts, means = gathered.counts(genes, self.part), gathered.exposure(genes, self.part)
        return Batch(counts, means, evidence)

    def fit(self, task: Task[Outcome], evidence: Evidence, covariates: bool = True) -> Outcome:
        """Runs a task on the sampled cells of all genes in `evidence`."""
        self.sampled.holding(evidence.gene)
        folds = self.folds[evidence.gene] if covariates else np.zeros(len(evidence.gene), int)
        explanations = self.explanations if covariates else [[]]
        chosen = [
            some
            for fold in np.unique(folds)
            for some in batches(np.flatnonzero(folds == fold), len(self.sample))
        ]
        outcomes = list(
            self.run.executor.map(
                _run_task,
                (task, explanations, self.thresholds),
                ((folds[some[0]], self.batch(evidence.take(some))) for some in chosen),
                stage="Refitting genes",
                work=len(folds),
                task_bytes=2 * batch_bytes(len(self.sample)),
            )
        )
        return outcomes[0].joined(outcomes).take(np.argsort(np.concatenate(chosen)))

    @cached_property
    def _components(self) -> tuple[Components, Scores]:
        gathered = self.sampled.holding(np.empty(0, int))
        return components_of(self.run, self.margins, gathered, self.part, thorough=True)

    @property
    def folds(self) -> np.ndarray:
        return self._components[0].fold

    @property
    def has_components(self) -> bool:
        return self.run.has_library and self._components[0].number > 0

    @cached_property
    def explanations(self) -> list[list[Explanation]]:
        """For each fold of genes, which has its own library size and components."""
        everyone, groups = np.arange(len(self.sample)), []
        for grouping in self.annotations:
            factor = Covariates([], [self._common_groups(grouping.codes[self.sample])])
            groups.append((f"group:{grouping.by}", factor.columns(everyone)))
        return [
            _nested(
                [("library_size", np.log(np.maximum(library, 1))[:, None])] * self.run.has_library
                + groups
                + [("cell_structure", components.astype(float))] * self.has_components
            )
            for library, components in zip(*self._components[1], strict=True)
        ]

    def _common_groups(self, codes: np.ndarray) -> np.ndarray:
        sizes = np.bincount(codes)
        largest = np.argsort(-sizes, kind="stable")[: self.thresholds.most_groups]
        kept = largest[sizes[largest] >= self.thresholds.least_group_cells]
        return np.where(np.isin(codes, kept), codes, -1)


def _nested(added: list[tuple[str, np.ndarray]]) -> list[Explanation]:
    columns = [more for _, more in added]
    return [
        Explanation(cause, Design(np.hstack(columns[: number + 1])), Design(more))
        for number, (cause, more) in enumerate(added)
    ]


def _run_task(
    shared: tuple[Task[Outcome], list[list[Explanation]], Thresholds], item: tuple[int, Batch]
) -> Outcome:
    (task, explanations, thresholds), (fold, batch) = shared, item
    outcome = task(batch, explanations[fold], thresholds)
    advance(len(batch.counts))
    return outcome
