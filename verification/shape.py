"""Findings about the whole distribution: absent on true NB counts, present on planted faults."""

from typing import NamedTuple

import numpy as np
from anndata import AnnData

from verification.populations import Population, log_uniform
from verification.study import MODELS, Study, check, share_row

MOST_FALSE, LEAST_FOUND = 0.02, 0.95
SHAPE_FINDINGS = {"heavy_tail", "frequency_misfit", "range_misfit"}
DATA_SETS = {40: 20, 200: 20, 2_000: 10, 30_000: 2}  # for each depth and model
# The ranges of the genes' means, and of their thetas.
DEPTHS = {
    "sparse": ((0.005, 0.5), (0.5, 10.0)),
    "UMIs": ((0.05, 20.0), (1.0, 30.0)),
    "reads": ((1.0, 5_000.0), (0.3, 5.0)),
}
FAULTS = {"outliers": "heavy_tail", "no ones": "frequency_misfit", "no zeros": "too_few_zeros"}
GENES = 150


class Case(NamedTuple):
    cells: int
    depth: str
    model: str
    fault: str = ""


def _counts(case: Case, rng: np.random.Generator) -> AnnData:
    means, thetas = DEPTHS[case.depth]
    cells = Population.drawn(rng, case.cells, log_uniform(rng, means, GENES), thetas)
    counts = cells.counts()
    if case.fault == "outliers":
        counts *= cells.outliers(0.01)
    elif case.fault == "no ones":
        counts[counts == 1] = 2
    elif case.fault == "no zeros":
        counts[counts == 0] = 1
    return cells.observed(counts)


def _findings(case: Case, rng: np.random.Generator) -> tuple[set[str], bool]:
    summary = check(_counts(case, rng), model=MODELS[case.model]).summary
    return {each["code"] for each in summary["findings"]}, summary["decoder_fit"] == "poor"


def measure(study: Study) -> list[dict]:
    rows = []
    for model in MODELS:
        true = [
            outcome
            for cells, times in DATA_SETS.items()
            for depth in DEPTHS
            if cells <= study.most_cells
            for outcome in study.repeat(_findings, Case(cells, depth, model), times)
        ]
        false = [bool(codes & SHAPE_FINDINGS) for codes, _ in true]
        rows.append(share_row(f"true NB, {model}: a shape finding", false, "sets", most=MOST_FALSE))
        rows.append(share_row("  a poor fit", [poor for _, poor in true], "sets", most=MOST_FALSE))
        for fault, code in FAULTS.items():
            outcomes = study.repeat(_findings, Case(1_000, "UMIs", model, fault), 10)
            found = [code in codes and poor for codes, poor in outcomes]
            rows.append(share_row(f"  {fault}: {code}, and poor", found, "sets", least=LEAST_FOUND))
    return rows
