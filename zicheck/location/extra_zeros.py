"""For the genes in excess, each zero's probability of being an extra one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from zicheck.blocks import Parameters
from zicheck.families.gene_arrays import GeneArrays
from zicheck.passes.block_reader import BlockReader, Span
from zicheck.passes.gather import GeneMajor, batches
from zicheck.passes.run import Run

LAYER = "zicheck_extra_zero"
BYTES_PER_ZERO = 24  # of the matrix, with the copies made while it is put together


@dataclass(frozen=True)
class GeneFits(GeneArrays):
    """Each gene's ZINB, whose NB part has the decoder's mean times `scale`."""

    genes: np.ndarray  # positions among the genes of the counts
    pi: np.ndarray
    scale: np.ndarray
    alpha: np.ndarray

    @classmethod
    def in_excess(cls, columns: Any, positions: np.ndarray) -> "GeneFits":
        """From the columns of genes.tsv, and each row's position among the genes of the counts."""
        excess = np.asarray(columns["verdict"] == "excess")
        fitted = (np.asarray(columns[name], float) for name in ("pi", "zinb_scale", "zinb_alpha"))
        return cls(positions, *fitted).take(excess)

    def nb_zero(self, means: np.ndarray) -> np.ndarray:
        """P(0) of the NB part, for the decoder's means [cells, these genes]."""
        alpha = np.maximum(self.alpha, 1e-12)
        return np.exp(-np.log1p(means * (alpha * self.scale)) / alpha)

    def extra_zeros(self, counts: np.ndarray, means: np.ndarray) -> csr_array:
        """Bayes' rule: pi / P(0) at the zeros. Positive counts are left empty."""
        probability = self.pi / (self.pi + (1 - self.pi) * self.nb_zero(means))
        return csr_array((probability * (counts == 0)).astype(np.float32))

    def extra_zeros_of_block(self, counts: csr_array, given: Parameters) -> csr_array:
        """From a block over all genes."""
        means = given.for_genes(self.genes).mixture_mean
        return self.extra_zeros(counts[:, self.genes].toarray(), means)


def widened(matrix: csr_array, columns: np.ndarray, width: int) -> csr_array:
    """A matrix of `width` columns, in which those of `matrix` stand at `columns`."""
    indices = columns.astype(matrix.indices.dtype)[matrix.indices]
    wide = csr_array((matrix.data, indices, matrix.indptr), (matrix.shape[0], width))
    return wide if wide.has_sorted_indices else wide.sorted_indices()


def from_gathered(gathered: GeneMajor, fits: GeneFits) -> csr_array:
    """[gathered cells, genes of `fits`]"""
    parts = map(fits.take, batches(np.arange(len(fits.genes)), len(gathered.parts[0])))
    return _stacked(
        part.extra_zeros(gathered.counts(part.genes).T, gathered.exposure(part.genes).T).T
        for part in parts
    ).T.tocsr()


def from_data(run: Run, fits: GeneFits) -> tuple[csr_array, np.ndarray]:
    """[all cells, genes of `fits`] by a pass over the data, and each cell's total count."""
    reader = run.reader
    parts = run.executor.map(
        _of_task,
        (reader, fits),
        reader.tasks(),
        stage="Locating extra zeros",
        work=run.cells,
        task_bytes=reader.block_bytes,
    )
    matrices, libraries = zip(*(block for part in parts for block in part), strict=True)
    return _stacked(matrices), np.concatenate(libraries)


def _of_task(shared: tuple[BlockReader, GeneFits], task: Span) -> list[tuple[csr_array, Any]]:
    reader, fits = shared
    return [
        (fits.extra_zeros_of_block(counts, reader.parameters(span, counts)), counts.sum(axis=1))
        for span, counts in reader.blocks(task)
    ]


def _stacked(parts: Iterable[Any]) -> csr_array:
    return vstack(list(parts), format="csr")
