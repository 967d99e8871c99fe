"""Opens a model, and decodes blocks of cells with it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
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
from zicheck.decoders.scvi.covariates import Covariates, Inputs
from zicheck.decoders.scvi.split import OwnCells
from zicheck.decoders.stored import family_of
from zicheck.errors import InputError

if TYPE_CHECKING:
    from zicheck.decoders.scvi.any_module import AnyPosterior
    from zicheck.decoders.scvi.network import Posterior

_LATENT_STREAM = 0x5C71  # keeps latent draws apart from other uses of the same seed
_INSTALL = 'in the zicheck checkout: pip install ".[scvi]"'
_PROBED_CELLS = 64


@dataclass(frozen=True)
class ScviDecoder:
    """Takes counts of the model's genes in the model's order, and gives their parameters."""

    info: DecoderInfo
    checkpoint: Checkpoint
    covariates: Covariates
    # Positions among the model's genes, if only these were measured. The encoder gets zeros for
    # the others, as it does from scArches.
    measured: np.ndarray | None = None

    def parameters(self, start: int, stop: int, counts: csr_array) -> Parameters:
        posterior = self.encode(start, stop, counts)
        return self._of_measured(posterior.decode(np.zeros((stop - start, posterior.width))))

    def draws(
        self, start: int, stop: int, counts: csr_array, number: int, seed: int
    ) -> Iterator[Parameters]:
        from scipy.special import ndtri

        posterior = self.encode(start, stop, counts)
        width = posterior.width
        for draw in range(number):
            # Each cell has its own stretch of the draw's stream, however the blocks are cut.
            stream = np.random.PCG64([_LATENT_STREAM, seed, draw])
            stream.advance(int(start) * width)
            uniform = np.random.Generator(stream).random((stop - start, width))
            yield self._of_measured(posterior.decode(ndtri(uniform.clip(min=2.0**-53))))

    def encode(self, start: int, stop: int, counts: csr_array) -> "Posterior | AnyPosterior":
        from zicheck.decoders.scvi.any_module import AnyPosterior
        from zicheck.decoders.scvi.network import Posterior, network_of

        inputs: Inputs = {name: values[start:stop] for name, values in self.covariates.items()}
        genes = counts.indices if self.measured is None else self.measured[counts.indices]
        shape = stop - start, len(self.checkpoint.genes)
        inputs["X"] = csr_array((counts.data.astype("f4"), genes, counts.indptr), shape).toarray()
        posterior = Posterior if self.checkpoint.module is None else AnyPosterior
        return posterior(network_of(self.checkpoint), inputs)

    def _of_measured(self, parameters: Parameters) -> Parameters:
        return parameters if self.measured is None else parameters.for_genes(self.measured)


@dataclass(frozen=True)
class ScviModel:
    checkpoint: Checkpoint
    saved_data: Path | None  # the data saved beside the model
    own_cells: OwnCells | None

    @property
    def genes(self) -> np.ndarray:
        return self.checkpoint.genes

    @property
    def counts_element(self) -> str:
        return self.checkpoint.element("X")

    def decoder(
        self, covariates: Covariates, latent: Literal["fixed", "posterior"], first_cells: csr_array
    ) -> ScviDecoder:
        """`first_cells` has counts of all the model's genes. An unknown module is tried on them."""
        model = self.checkpoint
        description = model.place if model.kind in model.place else f"{model.kind} {model.place}"
        family = model.arguments.get("gene_likelihood", "nb")
        decoder = ScviDecoder(DecoderInfo("scvi", family, description, latent), model, covariates)
        if model.module is None:
            return decoder
        counts = first_cells[:_PROBED_CELLS]
        posterior: Any = decoder.encode(0, counts.shape[0], counts)
        posterior.require_own_likelihood()
        found = decoder.parameters(0, counts.shape[0], counts)
        family = family_of(bool(found.alpha.any()), found.pi is not None)
        return replace(decoder, info=replace(decoder.info, family=family))


def open_model(model: Any, trust: bool) -> ScviModel:
    """`model` is a folder, a model.pt or a live model. Only `trust` lets a file run code."""
    if isinstance(model, str | os.PathLike):
        file = model_file(Path(model).expanduser())
        network = _import_network(str(model))
        data = data_beside(file)
        opened = ScviModel(from_file(file, trust), data, _saved_cells(data) if data else None)
    else:
        network = _import_network(f"the {type(model).__name__} model")
        opened = ScviModel(from_live(model), None, _live_cells(model))
    network.network_of(opened.checkpoint)  # a model that cannot be built fails here, not mid-scan
    return opened


def _import_network(place: str) -> Any:
    if not (find_spec("scvi") and find_spec("torch")):
        problem = "reading a scvi-tools model needs the extra zicheck[scvi]"
        raise InputError(place, problem, f"Install it, {_INSTALL}")
    try:
        return import_module("zicheck.decoders.scvi.network")
    except Exception as error:  # packages that do not fit together can raise anything
        problem = f"scvi-tools is installed, but importing it fails ({error!r})"
        advice = f"Get versions of its packages that work together, {_INSTALL}"
        raise InputError(place, problem, advice) from error


def _live_cells(model: Any) -> OwnCells | None:
    try:  # the trainer keeps the very data that it split
        return OwnCells(model.trainer.datamodule.adata_manager.adata.obs_names, True)
    except AttributeError:
        data = getattr(model, "adata", None)
        return None if data is None else OwnCells(data.obs_names, False)


def _saved_cells(path: Path) -> OwnCells | None:
    from anndata.io import read_elem

    try:
        with h5py.File(path) as file:
            names = read_elem(file["obs"][file["obs"].attrs["_index"]])
    except (OSError, KeyError):
        return None
    return OwnCells(pd.Index(names, dtype=object), False)
