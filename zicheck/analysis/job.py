"""One run's dataset, options and executor, and what is worked out from them once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zicheck.analysis.margins import Margins, count_margins, dense_enough
from zicheck.analysis.source import Source, sample
from zicheck.blocks import Dataset, Decoder
from zicheck.errors import InputError
from zicheck.execution.executor import Executor, Item, Outcome
from zicheck.execution.threads import ThreadExecutor
from zicheck.fitting.components import LEAST_GENES
from zicheck.options import Options

_LOCAL_TASK_BYTES = 2**26


@dataclass
class Job:
    dataset: Dataset
    options: Options
    executor: Executor

    @property
    def source(self) -> Source:
        dataset = self.dataset
        return Source(dataset.counts, dataset.decoder, dataset.held_out, self.options.memory)

    @property
    def decoder(self) -> Decoder:
        assert self.dataset.decoder is not None
        return self.dataset.decoder

    @property
    def cells(self) -> int:
        return self.dataset.counts.shape[0]

    @cached_property
    def genes(self) -> np.ndarray:
        """The positions of the genes that are checked."""
        chosen = self.dataset.chosen_genes
        return np.arange(self.dataset.counts.shape[1]) if chosen is None else chosen

    @property
    def has_library(self) -> bool:
        """Whether a cell's total says more than each gene's own count."""
        return self.dataset.counts.shape[1] >= LEAST_GENES

    @cached_property
    def margins(self) -> Margins:
        """Costs a pass over the counts, unless a scan has set it."""
        return count_margins(self.executor, self.source, np.arange(self.cells))

    @cached_property
    def sample(self) -> np.ndarray:
        """The cells that fits on cells see."""
        return sample(np.arange(self.cells), self.options.seed)

    @cached_property
    def preview(self) -> Margins:
        """Enough to plan the scan, without a pass of its own over a large input."""
        if self.has_margins or len(self.sample) == self.cells:
            return self.margins
        return count_margins(self.executor, self.source, self.sample)

    @property
    def has_margins(self) -> bool:
        return "margins" in vars(self)

    @cached_property
    def informative(self) -> np.ndarray:
        """A mask of the cells: an empty one says nothing, unless genes are few."""
        return (self.margins.library > 0) | (not self.has_library)

    @cached_property
    def testable(self) -> np.ndarray:
        """A mask over all genes."""
        means = self.margins.totals / max(self.informative.sum(), 1)
        return dense_enough(means, self.margins.nonzeros, self.options)

    def local(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        """Work on merged sums, which is too small to send to a cluster."""
        return list(
            ThreadExecutor(self.options).map(
                *(lambda _, item: function(item), None, items),
                stage="",
                work=0,
                task_bytes=_LOCAL_TASK_BYTES,
            )
        )

    def require_memory(self, needed: int, what: str, remedy: str) -> None:
        if needed > self.options.memory:
            problem = f"{what} would take {needed / 2**30:.2f} GB, more than --max-memory"
            raise InputError(self.dataset.place, problem, f"{remedy}, or raise --max-memory.")
