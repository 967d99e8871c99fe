"""A decoder whose parameters are stored, and the checks that all given parameters pass."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from zicheck.blocks import DecoderInfo, Parameters
from zicheck.errors import InputError
from zicheck.storage.matrices import Matrix, dense

DISPERSIONS = ("theta", "alpha", "log_theta")
INFLATIONS = ("pi", "pi_logit")
ROLES = ("mean", *DISPERSIONS, *INFLATIONS)

# For each role: what its values must be, and the likely cure for those that are out of range.
_RULES = {
    "mean": ("means must be finite and not negative", "If these are log means, exponentiate them."),
    "theta": ("theta must be positive", "If this is log theta, give it as --log-theta."),
    "alpha": (
        "alpha must be finite and not negative",
        "If this is log theta, give it as --log-theta; if it is theta, as --theta.",
    ),
    "log_theta": ("theta must be positive", "Check how the element was written."),
    "pi": ("pi must lie between 0 and 1", "If these are logits, give them as --pi-logit."),
    "pi_logit": ("logits must be numbers", "Check how the element was written."),
    "offset": (
        "exposures must be finite and not negative",
        "Give --offset the exposures themselves, not their logs.",
    ),
}


@dataclass(frozen=True)
class Labels:
    """Names for error messages. Cell names are too many to pickle, so Dask workers get none."""

    cells: np.ndarray | None
    genes: np.ndarray
    contents: str = ""  # what the file holds
    chosen: np.ndarray | None = None  # the genes that are checked, if not all

    def __reduce__(self) -> tuple[Any, ...]:
        return Labels, (None, self.genes, self.contents, self.chosen)

    def at(self, cell: int | None, gene: int | None) -> str:
        parts = [] if gene is None else [f"gene {self.genes[gene]}"]
        if cell is not None:
            parts.insert(
                0, f"cell {f'number {cell + 1}' if self.cells is None else self.cells[cell]}"
            )
        return " at " + ", ".join(parts) if parts else ""


def checked_values(
    role: str, values: np.ndarray, place: str, labels: Labels, start: int | None
) -> np.ndarray:
    """As means, exposures, alpha or pi, all in range. `start` is the first row's cell, if any."""
    values = np.require(
        values, np.float32 if values.dtype == np.float32 else np.float64, ["C", "W"]
    )
    with np.errstate(all="ignore"):
        result = values
        if role == "theta":
            result = 1 / values
        elif role == "log_theta":
            result = np.exp(-values)
        elif role == "pi_logit":
            # float32 rounds a logit above 17 to a pi of 1, which would forbid any count.
            result = np.minimum(1 / (1 + np.exp(-values)), 1 - np.finfo(values.dtype).epsneg)
    # A quick range check in one pass: read as unsigned integers, floats from 0 up keep their order,
    # and negative ones and NaN are larger than any of them.
    bits = f"u{result.itemsize}"
    highest = result.dtype.type(1 if role in INFLATIONS else np.finfo(result.dtype).max)
    if result.view(bits).max(initial=0) <= highest.view(bits):
        return result
    bad = ~((result >= 0) & (result <= highest)) | (role == "theta") & (values < 0)
    if labels.chosen is not None and values.shape[1] == len(labels.genes):
        unfitted = np.isnan(values)  # NaN is allowed in genes that --genes leaves out
        unfitted[:, labels.chosen] = False
        result, bad = np.where(unfitted, 0, result), bad & ~unfitted
    if not bad.any():
        return np.abs(result)  # only -0.0 or an allowed NaN failed the quick check
    row, column = divmod(int(bad.argmax()), values.shape[1])
    value = values[row, column]
    gene = column if values.shape[1] == len(labels.genes) else None
    where = labels.at(None if start is None else start + row, gene)
    rule, cure = _RULES[role]
    if np.isnan(value):
        cure = "Fit the model again, or leave out what it could not fit (for genes, --genes)."
    problem = f"holds {'NaN' if np.isnan(value) else f'{value:.6g}'}{where}, but {rule}"
    raise InputError(place, problem, f"{cure} {labels.contents}".strip())


@dataclass(frozen=True)
class PerGene:
    """One row, already checked, that serves all cells."""

    row: np.ndarray
    draws = None

    def read(self, start: int, stop: int, draw: int = 0) -> np.ndarray:
        return self.row


@dataclass(frozen=True)
class PerEntry:
    """A cells × genes matrix. Posterior draws of one are stacked along the cells."""

    role: str
    place: str
    matrix: Matrix
    labels: Labels
    draws: int | None = None

    def read(self, start: int, stop: int, draw: int = 0) -> np.ndarray:
        skipped = draw * (self.matrix.shape[0] // self.draws) if self.draws else 0
        values = dense(self.matrix.read(skipped + start, skipped + stop))
        return checked_values(self.role, values, self.place, self.labels, start)


Parameter = PerGene | PerEntry


def block_parameters(
    mean: np.ndarray, alpha: np.ndarray, pi: np.ndarray | None, counts: csr_array, scale: bool
) -> Parameters:
    """Gives each cell a row of means. `scale` makes that row add up to the cell's total count."""
    if len(mean) != counts.shape[0]:
        mean = np.repeat(mean, counts.shape[0], axis=0)
    if scale:
        totals = mean.sum(axis=1, dtype=np.float64)
        factors = counts.sum(axis=1, dtype=np.int64) / np.where(totals > 0, totals, 1)
        mean = mean * factors.astype(mean.dtype)[:, None]
    return Parameters(mean, alpha, pi)


def family_of(overdispersed: bool, inflated: bool) -> Literal["poisson", "nb", "zinb"]:
    return "zinb" if inflated else "nb" if overdispersed else "poisson"


def _any_positive(parameter: Parameter) -> bool:
    """Stops at the first positive value, which is usually in the first block."""
    if isinstance(parameter, PerGene):
        return bool(parameter.row.any())
    rows, genes = parameter.matrix.shape
    cells, step = rows // (parameter.draws or 1), 1 + 500_000 // genes
    return any(
        parameter.read(start, min(start + step, cells), draw).any()
        for draw in range(parameter.draws or 1)
        for start in range(0, cells, step)
    )


class StoredDecoder:
    """`parameters` are keyed by role: the mean, and at most one dispersion and one pi."""

    def __init__(
        self, parameters: Mapping[str, Parameter], genes: int, scale: bool, description: str
    ) -> None:
        dispersion: Any = next((role for role in DISPERSIONS if role in parameters), "missing")
        pi = next((parameters[role] for role in INFLATIONS if role in parameters), None)
        self._mean = parameters["mean"]
        self._alpha = parameters.get(dispersion) or PerGene(np.zeros((1, genes)))
        self._pi = None if isinstance(pi, PerGene) and not pi.row.any() else pi
        self._scale = scale
        draws = max(parameter.draws or 0 for parameter in parameters.values()) or None
        self.info = DecoderInfo(
            source="stored",
            family=family_of(
                dispersion == "missing" or _any_positive(self._alpha), self._pi is not None
            ),
            description=description,
            latent="posterior" if draws else "fixed",
            draws=draws,
            dispersion=dispersion,
            per_cell_means=scale or isinstance(self._mean, PerEntry),
        )

    def _draw(self, start: int, stop: int, counts: csr_array, draw: int) -> Parameters:
        mean, alpha = (each.read(start, stop, draw) for each in (self._mean, self._alpha))
        pi = None if self._pi is None else self._pi.read(start, stop, draw)
        return block_parameters(mean, alpha, pi, counts, self._scale)

    def parameters(self, start: int, stop: int, counts: csr_array) -> Parameters:
        first = self._draw(start, stop, counts, 0)
        if not self.info.draws:
            return first
        names = [name for name, values in vars(first).items() if values is not None]
        sums = {name: getattr(first, name).astype(np.float64) for name in names}
        for draw in range(1, self.info.draws):
            drawn = self._draw(start, stop, counts, draw)
            for name in names:
                sums[name] += getattr(drawn, name)
        return Parameters(**{name: total / self.info.draws for name, total in sums.items()})

    def draws(
        self, start: int, stop: int, counts: csr_array, number: int, seed: int
    ) -> Iterator[Parameters]:
        for replicate in range(number):
            yield self._draw(start, stop, counts, replicate % (self.info.draws or 1))
