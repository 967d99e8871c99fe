"""One run: its dataset, its options and where its tasks are executed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from zicheck.blocks import LEAST_GENES_FOR_LIBRARY, Dataset, Decoder
from zicheck.execution.executor import Executor, Item, Outcome
from zicheck.execution.threads import ThreadExecutor
from zicheck.options import Options
from zicheck.passes.block_reader import BlockReader
from zicheck.passes.sampling import sample_cells, sample_size
from zicheck.storage.resources import Budget

_LOCAL_TASK_BYTES = 2**26


@dataclass(frozen=True)
class Run:
    """It never changes. What a pass finds is returned, and handed on as an argument."""

    dataset: Dataset
    options: Options
    executor: Executor

    @property
    def reader(self) -> BlockReader:
        dataset = self.dataset
        return BlockReader(dataset.counts, dataset.decoder, dataset.held_out, self.options.memory)

    @property
    def decoder(self) -> Decoder:
        assert self.dataset.decoder is not None
        return self.dataset.decoder

    @property
    def cells(self) -> int:
        return self.dataset.counts.shape[0]

    @property
    def draws(self) -> int:
        """The number of posterior draws of the parameters; 0 at fixed latent states."""
        info = self.decoder.info
        return (info.draws or self.options.replicates) if info.latent == "posterior" else 0

    @cached_property
    def genes(self) -> np.ndarray:
        """The positions of the genes that are checked."""
        chosen = self.dataset.chosen_genes
        return np.arange(self.dataset.counts.shape[1]) if chosen is None else chosen

    @property
    def has_library(self) -> bool:
        """Whether there are enough genes for a cell's total to measure its depth."""
        return self.dataset.counts.shape[1] >= LEAST_GENES_FOR_LIBRARY

    @cached_property
    def sample(self) -> np.ndarray:
        """The cells that stand in for all, where a fit needs its cells in memory."""
        size = sample_size(self.dataset.counts.shape[1])
        return sample_cells(np.arange(self.cells), self.options.seed, size)

    def with_dataset(self, **changes: Any) -> "Run":
        return replace(self, dataset=replace(self.dataset, **changes))

    def local(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        """Work on merged sums, which is too small to send to a cluster."""
        return list(self.local_in_turn(function, items))

    def local_in_turn(
        self, function: Callable[[Item], Outcome], items: Iterable[Item]
    ) -> Iterator[Outcome]:
        """As `local`, for outcomes that are too large to hold all at once."""
        return ThreadExecutor(self.options).map(
            lambda _, item: function(item),
            None,
            items,
            stage="",
            work=0,
            task_bytes=_LOCAL_TASK_BYTES,
        )

    def require_memory(self, needed: int, what: str, remedy: str) -> None:
        """`remedy` completes the sentence "Raise --max-memory, or ..."."""
        Budget(self.options.memory).require(self.dataset.place, what, needed, f", or {remedy}")
