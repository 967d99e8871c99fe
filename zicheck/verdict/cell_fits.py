"""Runs the verdict's refits on gathered cells, with the designs of its stages."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zicheck.builtin.components import Components, Scores
from zicheck.builtin.directions import FOLDS
from zicheck.builtin.training import choose_features, components_of
from zicheck.families.design import Covariates, Design
from zicheck.passes.gather import GeneMajor, batch_bytes, batches
from zicheck.passes.groups import Grouping
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run
from zicheck.verdict import refits
from zicheck.verdict.refits import REFIT, Batch, Stage
from zicheck.verdict.witnesses import witnessed

Task = Callable[[list[Stage], Batch], np.ndarray]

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

    run: Run
    margins: Margins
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

    def on_offset(self, wanted: np.ndarray) -> np.ndarray:
        """The records of a mask of genes, fitted without covariates."""
        return self._map(refits.refit_cells, [[]], np.zeros(len(wanted), int), wanted)

    def on_covariates(self, task: Task, wanted: np.ndarray) -> np.ndarray:
        if not wanted.any():
            return np.empty(0, REFIT)
        return self._map(task, self._stages, self._folds, wanted)

    def _map(
        self, task: Task, stages: list[list[Stage]], folds: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        chosen = [
            (fold, some)
            for fold in range(len(stages))
            for some in batches(np.flatnonzero(wanted & (folds == fold)), len(self.cells))
        ]
        outcomes = self.run.executor.map(
            *(_on_fold, (task, stages), ((fold, self._batch(some)) for fold, some in chosen)),
            stage="Refitting genes",
            work=int(wanted.sum()),
            task_bytes=2 * batch_bytes(len(self.cells)),
        )
        records = np.empty(len(wanted), REFIT)
        for (_, some), outcome in zip(chosen, outcomes, strict=True):
            records[some] = outcome
        return records[wanted]

    def witnessed(self, wanted: np.ndarray) -> np.ndarray:
        """Those of a mask of genes whose zeros other genes bear out."""
        features, found = choose_features(self.run, self.margins), np.zeros(len(wanted), bool)
        library = self.margins.library[self.cells]
        for fold in np.unique(self._folds[wanted]):
            some = np.flatnonzero(wanted & (self._folds == fold))
            genes, design = self.tested.genes[some], self._stages[fold][-1].design
            others = (
                (batch, self.gathered.counts(batch, self.part))
                for batch in batches(features, len(self.cells))
            )
            counts = self.gathered.counts(genes, self.part)
            found[some] = witnessed(design, library, genes, counts, others)
        return found

    def bootstrap(self, wanted: np.ndarray, kept: np.ndarray) -> list[float]:
        """Each gene on the design of the stage that was kept for it; 0 is the offset alone."""
        options = self.run.options
        items = (
            refits.Resampling(
                self._batch(np.array([gene])),
                self._stages[self._folds[gene]][kept[gene] - 1].design if kept[gene] else None,
                options.bootstrap,
                (options.seed, int(self.tested.genes[gene])),
            )
            for gene in np.flatnonzero(wanted)
        )
        tails = self.run.executor.map(
            *(refits.bootstrap, None, items),
            stage="Bootstrapping",
            work=int(wanted.sum()) * options.bootstrap,
            task_bytes=batch_bytes(len(self.cells)),
        )
        return list(tails)

    @property
    def causes(self) -> list[str]:
        """What each stage stands for."""
        return [stage.cause for stage in self._stages[0]]

    @cached_property
    def _components(self) -> tuple[Components, Scores]:
        return components_of(self.run, self.margins, self.gathered, self.part, thorough=True)

    @cached_property
    def _folds(self) -> np.ndarray:
        return self._components[0].fold[self.tested.genes]

    @cached_property
    def _stages(self) -> list[list[Stage]]:
        """Of each fold: they differ in their library sizes and components."""
        components, scores = self._components
        everyone, groups = np.arange(len(self.cells)), []
        for grouping in self.annotations:
            factor = Covariates([], [_common_groups(grouping.codes[self.cells])])
            groups.append((f"group:{grouping.by}", factor.columns(everyone)))
        if not self.run.has_library:
            return [_nested(groups)] * FOLDS
        return [
            _nested(
                [("library_size", np.log(np.maximum(library, 1))[:, None]), *groups]
                + [("cell_structure", own.astype(float))] * bool(components.number)
            )
            for library, own in zip(*scores, strict=True)
        ]


def _nested(added: list[tuple[str, np.ndarray]]) -> list[Stage]:
    stages, so_far = [], []
    for cause, more in added:
        so_far.append(more)
        stages.append(Stage(cause, Design(np.hstack(so_far)), Design(more)))
    return stages


def _on_fold(shared: tuple[Task, list[list[Stage]]], item: tuple[int, Batch]) -> np.ndarray:
    (task, stages), (fold, batch) = shared, item
    return task(stages[fold], batch)


def _common_groups(codes: np.ndarray) -> np.ndarray:
    sizes = np.bincount(codes)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
    return np.where(np.isin(codes, largest[sizes[largest] >= _LEAST_GROUP_CELLS]), codes, -1)
