"""Lines a scvi-tools model up with the counts: its genes, covariates and held-out cells."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from zicheck.decoders.scvi import ScviDecoder, ScviModel
from zicheck.decoders.scvi.checkpoint import Checkpoint
from zicheck.decoders.scvi.covariates import (
    Covariates,
    categories_by_key,
    category_key,
    read_covariates,
)
from zicheck.decoders.scvi.split import held_out_cells
from zicheck.errors import InputError, listing
from zicheck.findings import Finding
from zicheck.inputs.alignment import Alignment, Dimension, Oriented
from zicheck.inputs.annotations import Annotations
from zicheck.inputs.discovery import only_element
from zicheck.inputs.references import Files
from zicheck.readers.source import Axis
from zicheck.storage.matrices import Matrix
from zicheck.storage.rearranged import selected

_ENTRIES_AT_ONCE = 1_000_000
# A measured gene with this expected total has no count at all about once in 20,000 data sets.
_UNLIKELY_TOTAL = 10


@dataclass(frozen=True)
class AlignedModel:
    decoder: ScviDecoder
    held_out: np.ndarray | None  # per cell, where the model's own split can be used
    batch: str | None  # the annotation that the model takes as its batch
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class _Cells:
    """The checked cells, as `covariates.Cells` describes them."""

    files: Files
    alignment: Alignment

    @property
    def names(self) -> np.ndarray:
        return self.alignment.cells.names

    def column(self, name: str) -> pd.Series:
        return Annotations(self.files, self.alignment)(name)

    def matrix(self, path: str) -> tuple[Matrix, np.ndarray | None]:
        element = self.files.resolve("model", path, partial(only_element, "model"))
        if len(element.axes) != 2:
            raise InputError(element.place, "is not a matrix", self.files.contents(element))
        rows = self.alignment.cells.positions(element.place, element.axes[0])
        budget = self.alignment.budget
        matrix = selected(element.place, element.load(budget), rows, None, budget)
        return matrix, element.axes[1].names


def align_model(
    model: ScviModel,
    counts: Oriented,
    files: Files,
    alignment: Alignment,
    latent: Literal["fixed", "posterior"],
) -> AlignedModel:
    """Keeps the model's genes, less those that scArches padded with zeros."""
    checkpoint, cells, place = model.checkpoint, _Cells(files, alignment), counts.element.place
    covariates = read_covariates(checkpoint, cells, model.own_cells and model.own_cells.names)
    is_query = _is_query(checkpoint, covariates)
    present = np.arange(len(model.genes))
    if is_query:
        found = alignment.genes.positions(place, Axis.named(model.genes, "genes"), partial=True)
        present = present if found is None else np.unique(found[found >= 0])
    alignment.genes.keep_exactly(place, Axis.named(model.genes[present], "genes"))

    matrix = alignment.matrix(counts) if is_query or checkpoint.module is not None else None
    first_cells = csr_array((0, len(model.genes)))
    if matrix is not None:
        block = csr_array(matrix.read(0, min(matrix.shape[0], _rows_at_once(matrix))))
        shape = block.shape[0], len(model.genes)
        first_cells = csr_array((block.data, present[block.indices], block.indptr), shape)
    decoder = model.decoder(covariates, latent, first_cells)
    findings: tuple[Finding, ...] = ()
    if is_query and matrix is not None:
        decoder, findings = _without_padding(decoder, alignment.genes, matrix, present, first_cells)

    held_out, note = held_out_cells(checkpoint, model.own_cells, cells)
    untrained = () if checkpoint.is_trained else ("The model is marked as not trained.",)
    batch = _batch_name(checkpoint, cells)
    return AlignedModel(decoder, held_out, batch, (*untrained, note), findings)


def _is_query(model: Checkpoint, covariates: Covariates) -> bool:
    """Whether the cells look like a query that scArches mapped onto a reference.

    A model keeps no record of that, but scArches appends the query's categories to those of the
    reference. So a query has the last batch (or other category), and lacks some earlier one.
    """
    for name in ("batch", "extra_categorical_covs"):
        for column, known in enumerate(categories_by_key(model, name).values()):
            used = np.unique(np.asarray(covariates[name])[:, column])
            if len(used) < len(known) and used[-1] == len(known) - 1:
                return True
    return False


def _rows_at_once(matrix: Matrix) -> int:
    return 1 + _ENTRIES_AT_ONCE // matrix.shape[1]


def _has_counts(matrix: Matrix) -> np.ndarray:
    """For each gene, whether any cell has a count."""
    found, step = np.zeros(matrix.shape[1], bool), _rows_at_once(matrix)
    for start in range(0, matrix.shape[0], step):
        found[matrix.read(start, min(start + step, matrix.shape[0])).nonzero()[1]] = True
        if found.all():
            break
    return found


def _without_padding(
    decoder: ScviDecoder,
    genes: Dimension,
    counts: Matrix,
    present: np.ndarray,
    first_cells: csr_array,
) -> tuple[ScviDecoder, tuple[Finding, ...]]:
    """Leaves out a query's genes that are absent or all zero, unless chance explains them all.

    `present` has the positions of the columns of `counts` among the model's genes.
    """
    names, has_counts = decoder.checkpoint.genes, _has_counts(counts)
    padded = np.delete(np.arange(len(names)), present[has_counts])
    if len(padded) in (0, len(names)):
        return decoder, ()
    expected = decoder.parameters(0, first_cells.shape[0], first_cells).mixture_mean.mean(axis=0)
    if len(present) == len(names) and expected[padded].max() * counts.shape[0] < _UNLIKELY_TOTAL:
        return decoder, ()
    genes.kept = np.flatnonzero(has_counts) if genes.kept is None else genes.kept[has_counts]
    message = (
        f"{len(padded):,} of the model's genes have no count here, as when scArches pads a query, "
        f"and are left out ({listing(names[padded], 3)}). They take "
        f"{expected[padded].sum() / max(expected.sum(), 1e-30):.1%} of the predicted counts, which "
        "lowers the other genes' means. If that is much, train the reference on the shared genes."
    )
    return replace(decoder, measured=present[has_counts]), (Finding("padded_genes", message),)


def _batch_name(model: Checkpoint, cells: _Cells) -> str | None:
    """The plain name, unless a MuData has another column of that name that would come first."""
    key = category_key(model, "batch")
    if key is None or (path := model.column("batch", key)) == key:
        return key
    return key if cells.column(key).astype(str).equals(cells.column(path).astype(str)) else path
