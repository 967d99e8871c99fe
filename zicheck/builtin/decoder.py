"""The built-in model as a decoder, and a decoder's means with a fitted dispersion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from zicheck.blocks import Decoder, DecoderInfo, Parameters, PosteriorDecoder
from zicheck.builtin.components import Components, Scores
from zicheck.families.design import Covariates, Design

_LARGEST_EFFECT = 30.0  # in log mean, for cells unlike any that the model was fitted on


@dataclass(frozen=True)
class Predictors:
    """What the genes of each fold are regressed on."""

    covariates: Covariates
    uses_library: bool  # as the offset
    library_slope: bool

    def exposure(self, library: np.ndarray) -> np.ndarray:
        return library.astype(np.float32) if self.uses_library else np.ones(len(library), "float32")

    def columns(self, cells: np.ndarray, scores: Scores, fold: int) -> np.ndarray:
        depth = [np.log(np.maximum(scores.library[fold], 1))] * self.library_slope
        return np.column_stack([*depth, self.covariates.columns(cells), scores.components[fold]])


@dataclass(frozen=True)
class FoldFit:
    fold: int
    genes: np.ndarray
    design: Design
    slopes: np.ndarray  # [columns of the design but the intercept, genes]


@dataclass(frozen=True)
class BuiltinDecoder:
    info: DecoderInfo
    predictors: Predictors
    components: Components
    folds: list[FoldFit]
    scale: np.ndarray  # per gene
    alpha: np.ndarray

    def parameters(self, start: int, stop: int, counts: csr_array) -> Parameters:
        library = counts.sum(axis=1)
        scale = self.scale.astype(np.float32)
        mean = self.predictors.exposure(library)[:, None] * scale
        if not self.folds:
            return Parameters(mean, self.alpha[None])
        scores = self.components.project(counts, library)
        for fit in self.folds:
            columns = self.predictors.columns(np.arange(start, stop), scores, fit.fold)
            exposure = self.predictors.exposure(scores.library[fit.fold])[:, None]
            effect = fit.design.apply(columns)[:, 1:].astype(np.float32) @ fit.slopes
            np.exp(effect.clip(-_LARGEST_EFFECT, _LARGEST_EFFECT, out=effect), out=effect)
            mean[:, fit.genes] = effect * exposure * scale[fit.genes]
        return Parameters(mean, self.alpha[None])


@dataclass(frozen=True)
class WithDispersion:
    """Another decoder's means."""

    decoder: Decoder
    alpha: np.ndarray  # per gene

    @property
    def info(self) -> DecoderInfo:
        given = self.decoder.info
        description = f"{given.description}; theta fitted per gene"
        family = "zinb" if given.family == "zinb" else "nb"
        return replace(given, family=family, dispersion="fitted", description=description)  # type: ignore[arg-type]

    def parameters(self, start: int, stop: int, counts: csr_array) -> Parameters:
        return replace(self.decoder.parameters(start, stop, counts), alpha=self.alpha[None])

    def draws(
        self, start: int, stop: int, counts: csr_array, number: int, seed: int
    ) -> Iterator[Parameters]:
        for draw in cast(PosteriorDecoder, self.decoder).draws(start, stop, counts, number, seed):
            yield replace(draw, alpha=self.alpha[None])
