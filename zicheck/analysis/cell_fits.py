"""Runs the verdict's refits on gathered cells, with the designs of its stages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zicheck.analysis import refits
from zicheck.analysis.gather import GeneMajor, batch_bytes, batches
from zicheck.analysis.groups import Grouping
from zicheck.analysis.job import Job
from zicheck.analysis.refits import REFIT, Batch, Stage
from zicheck.analysis.training import components_of
from zicheck.fitting.components import FOLDS, Components
from zicheck.fitting.design import Covariates, Design

# Groups of an annotation that get a mean of their own; the others are pooled.
_LEAST_GROUP_CELLS = 3
_MOST_GROUPS = 200


class Tested(NamedTuple):
    """The tested genes, and what the decoder as given says of them."""

    genes: np.ndarray
    alpha: np.ndarray
    surplus: np.ndarray  # of zeros, per cell
    too_many: np.ndarray


@dataclass
class CellFits:
    """Genes are numbered as in `tested`."""

    job: Job
    tested: Tested
    annotations: list[Grouping]
    gathered: GeneMajor
    part: int = 0

    @property
    def cells(self) -> np.ndarray:
        return self.gathered.parts[self.part]

    def _batch(self, some: np.ndarray) -> Batch:
        genes, tested = self.tested.genes[some], self.tested
        counts = self.gathered.counts(genes, self.part)
        exposure = self.gathered.exposure(genes, self.part)
        return Batch(counts, exposure, tested.alpha[some], tested.surplus[some])

    def run(
        self,
        task: Callable[[list[Stage], Batch], np.ndarray],
        stages: list[Stage],
        some: np.ndarray,
    ) -> np.ndarray:
        records = self.job.executor.map(
            *(task, stages, map(self._batch, batches(some, len(self.cells)))),
            stage="Refitting genes",
            work=len(some),
            task_bytes=2 * batch_bytes(len(self.cells)),
        )
        return np.concatenate([np.empty(0, REFIT), *records])

    def bootstrap(self, stages: list[Stage], some: np.ndarray, kept: np.ndarray) -> list[float]:
        """Each gene on the design of the stage that was kept for it; 0 is the offset alone."""
        options, designs = self.job.options, [None, *(stage.design for stage in stages)]
        items = (
            refits.Resampling(
                self._batch(np.array([gene])),
                designs[stage],
                options.bootstrap,
                (options.seed, int(self.tested.genes[gene])),
            )
            for gene, stage in zip(some, kept, strict=True)
        )
        tails = self.job.executor.map(
            *(refits.bootstrap, None, items),
            stage="Bootstrapping",
            work=len(some) * options.bootstrap,
            task_bytes=batch_bytes(len(self.cells)),
        )
        return list(tails)

    def by_fold(self, wanted: np.ndarray) -> Iterator[tuple[list[Stage], np.ndarray]]:
        """The stages and the genes of each fold, for a mask of genes."""
        if not wanted.any():
            return
        (stages, columns), (components, scores) = self._shared_stages, self._components
        for fold in range(FOLDS):
            if len(some := np.flatnonzero(wanted & (components.fold[self.tested.genes] == fold))):
                design = Design(np.hstack([columns, scores[:, fold]]))
                last = Stage("cell_structure", design, Design(scores[:, fold]))
                yield stages + [last] * bool(components.number), some

    @cached_property
    def _components(self) -> tuple[Components, np.ndarray]:
        return components_of(self.job, self.gathered, self.part)

    @cached_property
    def _shared_stages(self) -> tuple[list[Stage], np.ndarray]:
        added, everyone = [], np.arange(len(self.cells))
        if self.job.has_library:
            library = self.job.margins.library[self.cells, None]
            added.append(("library_size", np.log(np.maximum(library, 1))))
        for grouping in self.annotations:
            factor = Covariates([], [_common_groups(grouping.codes[self.cells])])
            added.append((f"group:{grouping.by}", factor.columns(everyone)))
        stages, columns = [], np.empty((len(everyone), 0))
        for cause, more in added:
            columns = np.hstack([columns, more])
            stages.append(Stage(cause, Design(columns), Design(more)))
        return stages, columns


def _common_groups(codes: np.ndarray) -> np.ndarray:
    sizes = np.bincount(codes)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
    return np.where(np.isin(codes, largest[sizes[largest] >= _LEAST_GROUP_CELLS]), codes, -1)
