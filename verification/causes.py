"""Whether a single fault of the decoder is named, on counts that have no extra zeros.

A fault affects a gene if, by the true law, it raises the gene's zeros by at least five of the
decoder's standard deviations. That is settled before any count is drawn.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from verification.populations import Population, log_uniform, zero_probability
from verification.study import Study, genes_with_truth, row, share_row
from zicheck.simulator import CAUSES, simulate

LEAST_NAMED = 0.9
CELLS, GENES, MEANS, PLANTED_MEANS = 2_000, 150, (0.1, 20), (1, 10)
DATA_SETS = {10: 6, 75: 2}  # by the number of genes with the fault
_AFFECTED_D0 = 5


class Fault(NamedTuple):
    """Factors by which the decoder is wrong, or by which cells differ unknown to it."""

    cause: str
    decoder_mean: Callable[[Population], np.ndarray | float] = lambda _: 1.0
    true_mean: Callable[[Population], np.ndarray | float] = lambda _: 1.0
    decoder_theta: float = 1.0


def _balanced(factor: np.ndarray) -> np.ndarray:
    """A decoder that misses a pattern still gets the gene's total about right."""
    return factor[:, None] / factor.mean()


def _exponent(exponent: float) -> Fault:
    return Fault(
        "library_size",
        decoder_mean=lambda p: _balanced(p.depth**exponent) / _balanced(p.depth),
    )


def _batch(fold: float) -> Fault:
    return Fault("group:batch", true_mean=lambda p: _balanced(np.where(p.second_batch, 1, fold)))


def _cluster(fold: float) -> Fault:
    return Fault(
        "cell_structure", true_mean=lambda p: _balanced(np.where(p.cell_type == 0, 1, fold))
    )


FAULTS = {
    "means 1.3 times too high": Fault("mean", decoder_mean=lambda _: 1.3),
    "means 2 times too high": Fault("mean", decoder_mean=lambda _: 2.0),
    "theta 5 times too high": Fault("dispersion", decoder_theta=5),
    "library size ignored": _exponent(0),
    "library size to the power 0.5": _exponent(0.5),
    "3-fold shift between batches": _batch(3),
    "5-fold shift between batches": _batch(5),
    "4-fold lower in one batch, total unadjusted": Fault(
        "group:batch", true_mean=lambda p: np.where(p.second_batch, 0.25, 1)[:, None]
    ),
    "off in one batch": _batch(1e3),
    "5-fold lower in a hidden cluster": _cluster(5),
    "off in a hidden cluster": _cluster(1e3),
    "a hidden continuous factor": Fault(
        "cell_structure", true_mean=lambda p: _balanced(np.exp(0.8 * p.state))
    ),
}


def planted(case: tuple[str, int], rng: np.random.Generator) -> pd.DataFrame:
    name, number = case
    fault, hit = FAULTS[name], np.arange(GENES) < number
    level = np.where(hit, log_uniform(rng, PLANTED_MEANS, GENES), log_uniform(rng, MEANS, GENES))
    cells = Population.drawn(rng, CELLS, level)
    mean = cells.mean * np.where(hit, fault.decoder_mean(cells), 1)
    theta = cells.theta * np.where(hit, fault.decoder_theta, 1)
    cells.mean *= np.where(hit, fault.true_mean(cells), 1)
    expected = zero_probability(mean, theta)
    surplus = (zero_probability(cells.mean, cells.theta) - expected).sum(axis=0)
    affected = surplus >= _AFFECTED_D0 * np.sqrt((expected * (1 - expected)).sum(axis=0))
    adata = cells.observed(cells.counts(), mean, theta, hit=hit, affected=affected)
    return genes_with_truth(adata, by="batch")


def _simulated(cause: str, rng: np.random.Generator) -> pd.DataFrame:
    adata = simulate(CELLS, GENES, int(rng.integers(2**32)), causes={cause: 15})
    adata.var["hit"] = adata.var["affected"] = adata.var.true_cause == cause
    return genes_with_truth(adata, by="batch")


def _named_row(name: str, genes: pd.DataFrame, cause: str) -> dict:
    right = genes.cause[genes.affected] == cause
    return share_row(f"{cause}: {name}", right, "affected genes", least=LEAST_NAMED)


def measure(study: Study) -> list[dict]:
    rows, tables = [], []
    for cause in [name for name in CAUSES if name != "excess"]:
        tables.append(pd.concat(study.repeat(_simulated, cause, 3)))
        rows.append(_named_row("as in the sample data", tables[-1], cause))
    for name, fault in FAULTS.items():
        for number, times in DATA_SETS.items():
            tables.append(pd.concat(study.repeat(planted, (name, number), times)))
            rows.append(_named_row(f"{name}, {number} of {GENES} genes", tables[-1], fault.cause))
    genes = pd.concat(tables)
    return [
        *rows,
        row(
            "genes with a fault called excess",
            (genes.verdict[genes.hit] == "excess").sum(),
            f"of {genes.hit.sum():,}",
        ),
        share_row("sound genes given a cause", genes.cause[~genes.hit].notna(), "genes", most=0.01),
    ]
