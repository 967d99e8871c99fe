"""What the analysis sees of any input: blocks of cells, with their counts and parameters.

Counts, decoders and masks are read from many threads at once, and are pickled for Dask
workers, which open the files themselves. Blocks may be views: nobody writes to them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from zicheck.findings import Finding

# With fewer genes, a cell's total depends too much on each gene's own count to measure depth.
LEAST_GENES_FOR_LIBRARY = 20


class Counts(Protocol):
    """A cells × genes matrix of counts, checked as it is read."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def read(self, start: int, stop: int) -> csr_array:
        """Positive int32 data; int32 indices, sorted, unique and in range; int32 indptr."""


class Values(Protocol):
    """A cells × genes element, such as a held-out mask or an offset, aligned with the counts."""

    def read(self, start: int, stop: int) -> np.ndarray: ...


@dataclass(frozen=True)
class HeldOut:
    """What a model was not trained on: whole cells or single entries. Neither, if unknown."""

    cells: np.ndarray | None = None  # a boolean for each cell
    entries: Values | None = None  # a boolean for each entry

    @property
    def unit(self) -> Literal["cells", "entries"] | None:
        if self.cells is not None:
            return "cells"
        return None if self.entries is None else "entries"

    def training_cells(self, cells: int) -> np.ndarray:
        """A mask of the cells that are not held out as a whole."""
        return np.ones(cells, bool) if self.cells is None else ~self.cells

    def read(self, start: int, stop: int) -> np.ndarray:
        """True where held out, in a shape that broadcasts over the block."""
        if self.entries is not None:
            return self.entries.read(start, stop)
        return np.zeros((1, 1), bool) if self.cells is None else self.cells[start:stop, None]


@dataclass(frozen=True)
class Parameters:
    """A decoder's output for a block of cells: finite, not negative, float32 or float64.

    `mean` is the NB component's, cells × genes. `alpha` (1 / theta; 0 is Poisson) and `pi` are
    cells × genes, or 1 × genes where all cells share them.
    """

    mean: np.ndarray
    alpha: np.ndarray
    pi: np.ndarray | None = None

    @property
    def mixture_mean(self) -> np.ndarray:
        return self.mean if self.pi is None else self.mean * (1 - self.pi)

    def each(self, change: Callable[[np.ndarray], np.ndarray]) -> "Parameters":
        pi = None if self.pi is None else change(self.pi)
        return Parameters(change(self.mean), change(self.alpha), pi)

    def for_genes(self, genes: np.ndarray) -> "Parameters":
        return self.each(lambda values: values.take(genes, axis=1))


@dataclass(frozen=True)
class DecoderInfo:
    source: Literal["stored", "scvi", "builtin", "custom"]
    family: Literal["poisson", "nb", "zinb"]
    description: str  # for the summary's first lines: "means layers/mu, theta var/theta"
    latent: Literal["fixed", "posterior"] = "fixed"
    draws: int | None = None  # stored draws; None where a model makes as many as are asked for
    dispersion: Literal["theta", "alpha", "log_theta", "model", "missing", "fitted"] = "model"
    per_cell_means: bool = True
    saw_own_counts: bool = True  # whether an entry's count may have gone into its own mean
    knows_depth: bool = True  # False for a panel too small to show how deep each cell is


class Decoder(Protocol):
    """Parameters for a range of cells; `counts` is that range's block, over all genes."""

    @property
    def info(self) -> DecoderInfo: ...

    def parameters(self, start: int, stop: int, counts: csr_array) -> Parameters:
        """At fixed latent states: the posterior mean, or the mean of stored draws.

        Where `info.dispersion` is "missing", alpha is 0 and the analysis fits one.
        """


@runtime_checkable
class SelectiveDecoder(Decoder, Protocol):
    """A decoder that can skip the work for genes that are not wanted."""

    def for_genes(self, genes: np.ndarray) -> Decoder:
        """One that takes the counts of all genes, and gives the parameters of these alone."""


class PosteriorDecoder(Decoder, Protocol):
    """A decoder whose `info.latent` is "posterior"."""

    def draws(
        self, start: int, stop: int, counts: csr_array, number: int, seed: int
    ) -> Iterator[Parameters]:
        """The first `number` draws, one at a time: a function of the arguments alone."""


@dataclass(frozen=True)
class Coordinates:
    """Where to draw each cell."""

    element: str  # such as "obsm/X_umap"
    xy: np.ndarray  # cells × 2, float32; NaN where a cell has none


@dataclass(frozen=True)
class Dataset:
    """Counts with all that is known about them, aligned to the same cells and genes."""

    place: str  # the file, for messages; "AnnData" for an object in memory
    counts: Counts
    counts_element: str
    cells: np.ndarray  # names
    genes: np.ndarray
    # A cell annotation by name; raises InputError, listing those there are, if it is missing.
    annotation: Callable[[str], pd.Series]
    # These three read the file only when they are called.
    annotation_names: Callable[[], list[str]] = list
    coordinates: Callable[[], Coordinates | None] = lambda: None
    gene_aliases: Callable[[], np.ndarray | None] = lambda: None  # ids beside symbols, or reverse
    decoder: Decoder | None = None  # None asks for the built-in model
    chosen_genes: np.ndarray | None = None  # --genes, as ascending positions
    held_out: HeldOut = field(default_factory=HeldOut)
    offset: np.ndarray | Values | None = None  # --offset E: exposures, per cell or per entry
    batch: str | None = None  # the annotation that the model took as its batch
    notes: tuple[str, ...] = ()  # choices made while opening, for the summary's first lines
    findings: tuple[Finding, ...] = ()
