"""What an accumulator sees: a block of cells, and its strips of neighbouring genes.

Whatever is derived from the counts and parameters is computed when first asked for, and is then
shared by all accumulators. So none of them may write to these arrays.
"""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from zicheck.blocks import Parameters, PosteriorDecoder
from zicheck.maths.entries import Probabilities, zero_probabilities
from zicheck.maths.small_counts import SMALL_COUNTS, Likelihood, log_likelihood
from zicheck.maths.strips import dense_strips, strip_of
from zicheck.passes.block_reader import BlockReader, Span
from zicheck.passes.margins import Margins

# A strip is narrow, so that its entries and its genes' sums stay in the processor's cache.
_STRIP_ENTRIES, _LEAST_WIDTH = 2**19, 128
# Large counts are listed, at ten times the memory of other entries. Many make a strip narrower.
_USUAL_LISTED_SHARE = 0.2


class Block:
    """Some consecutive cells. All but `library` covers only the genes that are checked."""

    def __init__(
        self,
        reader: BlockReader,
        span: Span,
        all_counts: csr_array,
        margins: Margins,
        chosen_genes: np.ndarray | None,
        float32: bool,
    ) -> None:
        self._reader, self._all_counts, self._chosen = reader, all_counts, chosen_genes
        self.span, self.float32 = span, float32
        self.library = margins.add(all_counts)
        self.counts = all_counts if chosen_genes is None else all_counts[:, chosen_genes]
        self.given = self._of_chosen_genes(reader.parameters(span, all_counts))
        self._largest = margins.largest
        cells, genes = self.counts.shape
        listed_share = min(self.library.sum() / SMALL_COUNTS / (cells * all_counts.shape[1]), 1)
        entries = _STRIP_ENTRIES / max(listed_share / _USUAL_LISTED_SHARE, 1)
        whole = reader.draws_parameters or cells * genes <= 2 * entries
        wanted = 2 * genes if whole else entries / cells
        self._width = 1 << round(math.log2(max(wanted, _LEAST_WIDTH)))

    def _of_chosen_genes(self, parameters: Parameters) -> Parameters:
        return parameters if self._chosen is None else parameters.for_genes(self._chosen)

    @cached_property
    def held_out_entries(self) -> np.ndarray | None:
        """A mask, where single entries are held out."""
        if self._reader.held_out.entries is None:
            return None
        mask = self._reader.held_out.read(*self.span)
        return mask if self._chosen is None else mask[:, self._chosen]

    def draws(self, number: int, seed: int) -> Iterator[Parameters]:
        """From a posterior decoder, whose blocks are a single strip."""
        decoder = cast(PosteriorDecoder, self._reader.decoder)
        return map(self._of_chosen_genes, decoder.draws(*self.span, self._all_counts, number, seed))

    @cached_property
    def _dense_strips(self) -> list[np.ndarray]:
        return dense_strips(self.counts, self._width, self._largest)

    def dense_counts(self, columns: slice) -> np.ndarray:
        return self._dense_strips[columns.start // self._width]

    def strips(self) -> Iterator["Strip"]:
        genes = self.counts.shape[1]
        for start in range(0, genes, self._width):
            yield Strip(self, slice(start, min(start + self._width, genes)))


class Strip:
    """A block's entries for the genes in `columns`. Arrays are contiguous, cells × genes."""

    def __init__(self, block: Block, columns: slice) -> None:
        self.block, self.columns = block, columns

    @cached_property
    def given(self) -> Parameters:
        return self.block.given.each(partial(strip_of, columns=self.columns))

    @cached_property
    def counts(self) -> np.ndarray:
        """uint16 where they fit, else int32."""
        return self.block.dense_counts(self.columns)

    @cached_property
    def mean(self) -> np.ndarray:
        """Extra zeros included: (1 - pi) mu."""
        return self.given.mixture_mean

    @cached_property
    def probabilities(self) -> Probabilities:
        given = self.given
        return zero_probabilities(given.mean, given.alpha, given.pi, self.block.float32)

    @cached_property
    def likelihood(self) -> Likelihood:
        given = self.given
        return log_likelihood(self.counts, given.mean, given.alpha, given.pi, self.probabilities)

    @property
    def folded(self) -> np.ndarray:
        """P(0) where it is at most a half, else -(1 - P(0)); float32 on most large inputs."""
        return self.probabilities.folded
