"""Opens a model, and binds it to the cells that are to be checked."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import h5py
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from zicheck.blocks import DecoderInfo, Parameters
from zicheck.decoders.scvi.checkpoint import (
    Checkpoint,
    data_beside,
    from_file,
    from_live,
    model_file,
)
from zicheck.decoders.scvi.covariates import Annotation, read_covariates
from zicheck.decoders.scvi.split import held_out_cells
from zicheck.errors import InputError

if TYPE_CHECKING:
    from zicheck.decoders.scvi.network import Posterior

_LATENT_STREAM = 0x5C71  # keeps latent draws apart from other uses of the same seed


@dataclass(frozen=True)
class ScviDecoder:
    """Takes counts with exactly the model's genes, in the model's order."""

    info: DecoderInfo
    checkpoint: Checkpoint
    covariates: dict[str, np.ndarray]

    def parameters(self, start: int, stop: int, counts: csr_array) -> Parameters:
        posterior = self._encode(start, stop, counts)
        return posterior.decode(np.zeros((stop - start, posterior.width)))

    def draws(
        self, start: int, stop: int, counts: csr_array, number: int, seed: int
    ) -> Iterator[Parameters]:
        from scipy.special import ndtri

        posterior = self._encode(start, stop, counts)
        for draw in range(number):
            # Each cell has its own stretch of the draw's stream, however the blocks are cut.
            stream = np.random.PCG64([_LATENT_STREAM, seed, draw])
            stream.advance(int(start) * posterior.width)
            uniform = np.random.Generator(stream).random((stop - start, posterior.width))
            yield posterior.decode(ndtri(uniform.clip(min=2.0**-53)))

    def _encode(self, start: int, stop: int, counts: csr_array) -> "Posterior":
        from zicheck.decoders.scvi.network import Posterior, network_of

        block = {name: values[start:stop] for name, values in self.covariates.items()}
        block["X"] = counts.astype(np.float32).toarray()
        return Posterior(network_of(self.checkpoint), block)


@dataclass(frozen=True)
class Bound:
    decoder: ScviDecoder
    held_out: np.ndarray | None  # per cell, where the model's own split can be trusted
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ScviModel:
    checkpoint: Checkpoint
    saved_data: Path | None  # the data saved beside the model
    own_cells: pd.Index | None  # the names of the cells that it was set up with

    @property
    def genes(self) -> np.ndarray:
        return self.checkpoint.genes

    @property
    def counts_element(self) -> str:
        return self.checkpoint.element("X")

    @property
    def batch(self) -> str | None:
        return self.checkpoint.setup("batch_key")

    def bind(
        self,
        cells: Sequence[str] | np.ndarray,
        annotation: Annotation,
        latent: Literal["fixed", "posterior"],
    ) -> Bound:
        """`annotation` gives a column of obs by name, and TOTALVI's proteins by their path."""
        model = self.checkpoint
        family = model.arguments["gene_likelihood"]
        description = model.place if model.kind in model.place else f"{model.kind} {model.place}"
        info = DecoderInfo("scvi", family, description, latent)
        decoder = ScviDecoder(info, model, read_covariates(model, len(cells), annotation))
        held_out, note = held_out_cells(model, self.own_cells, pd.Index(cells), annotation)
        untrained = () if model.is_trained else ("The model is marked as not trained.",)
        return Bound(decoder, held_out, (*untrained, note))


def open_model(model: Any, trust: bool) -> ScviModel:
    """`model` is a folder, a model.pt or a live model. Only `trust` lets a file run code."""
    if not isinstance(model, str | os.PathLike):
        names = getattr(getattr(model, "adata", None), "obs_names", None)
        opened = ScviModel(from_live(model), None, names)
    else:
        file = model_file(Path(model).expanduser())
        if not (find_spec("scvi") and find_spec("torch")):
            problem = "reading a scvi-tools model needs the extra zicheck[scvi]"
            advice = 'Install it, in the zicheck checkout: pip install ".[scvi]"'
            raise InputError(str(model), problem, advice)
        data = data_beside(file)
        opened = ScviModel(from_file(file, trust), data, _cell_names(data) if data else None)

    from zicheck.decoders.scvi.network import network_of

    network_of(opened.checkpoint)  # a model that cannot be built fails here, not mid-scan
    return opened


def _cell_names(path: Path) -> pd.Index | None:
    from anndata.io import read_elem

    try:
        with h5py.File(path) as file:
            return pd.Index(read_elem(file["obs"][file["obs"].attrs["_index"]]), dtype=object)
    except (OSError, KeyError):
        return None
