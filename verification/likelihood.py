"""How often the recommended likelihood is the one that the true gains call for."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from verification.populations import Population, log_uniform
from verification.study import MODELS, Study, check, share_row
from zicheck.comparison.likelihood import THRESHOLD_SHARE
from zicheck.comparison.likelihood_gains import gene_gains
from zicheck.families.count_table import CountTable

LAWS = ("Poisson", "NB", "heavy-tailed NB", "constant extra zeros", "dropout falling with the mean")
LEAST_RIGHT, DATA_SETS = 0.95, 60
CELLS, COUNTS_PER_CELL, GENES, ENTRIES = (200, 100_000), (10, 1e6), (40, 300), 1e6
TRUTH_ENTRIES = 2e6


def _draw(law: str, cells: Population, strength: float) -> tuple[np.ndarray, np.ndarray]:
    """Counts and their means. `strength`, from 0 to 1, sets the noise or the extra zeros."""
    if law == "Poisson":
        return cells.rng.poisson(cells.mean), cells.mean
    noise = cells.noise(0.3 + 0.9 * strength) if law == "heavy-tailed NB" else 1.0
    pi = np.zeros(1)
    if law == "constant extra zeros":
        pi += 0.02 + 0.38 * strength
    elif law == "dropout falling with the mean":
        half_lost_at = np.median(cells.mean.mean(axis=0)) * 10 ** (1.5 * strength - 1.5)
        pi = expit(np.log(half_lost_at / cells.mean))
    return cells.counts(noise) * cells.kept(pi), cells.mean * (1 - pi)


def _right_answer(law: str, cells: Population, strength: float) -> str | None:
    """From the gains on many fresh counts. None if one that decides is near the threshold."""
    number, genes = cells.mean.shape
    many = replace(cells, mean=cells.mean[np.arange(int(TRUTH_ENTRIES / genes)) % number])
    counts, mean = _draw(law, many, strength)
    table = CountTable.of_cells(counts.T.astype(np.int32), mean.T.astype(np.float32))
    records = gene_gains(table.rows(np.flatnonzero(counts.any(axis=0))))
    for richer, step in (("zinb", "zinb_over_nb"), ("nb", "nb_over_poisson")):
        thresholds = records[step]["gain"].sum() / -records["nb"].sum() / THRESHOLD_SHARE
        if thresholds > 0.5:
            return richer if thresholds > 2 else None
    return "poisson"


def _trial(case: tuple[str, int], rng: np.random.Generator) -> dict:
    law, most_cells = case
    number = int(log_uniform(rng, (CELLS[0], min(CELLS[1], most_cells)), 1)[0])
    depth, strength = log_uniform(rng, COUNTS_PER_CELL, 1)[0], rng.random()
    levels = rng.lognormal(0, 1.3, int(np.clip(ENTRIES / number, *GENES)))
    cells = Population.drawn(rng, number, depth * levels / levels.sum())
    adata = cells.observed(*_draw(law, cells, strength))
    found = {
        name: check(adata, model=model).summary["likelihood"] for name, model in MODELS.items()
    }
    return {
        "cells": number,
        "depth": depth,
        "right": _right_answer(law, cells, strength),
        "decisive": found["stored decoder"]["decisive"],
        **{name: answer["recommended"] for name, answer in found.items()},
    }


def trials(study: Study, law: str) -> pd.DataFrame:
    """The data sets whose true gains leave no doubt."""
    sets = pd.DataFrame(study.repeat(_trial, (law, study.most_cells), DATA_SETS))
    return sets[sets.right.notna()]


def measure(study: Study) -> list[dict]:
    """The right answer is that for the true means, so only the stored decoder has a limit."""
    rows = []
    for law in LAWS:
        sets = trials(study, law)
        stored, alone = (sets[name] == sets.right for name in MODELS)
        rows += [
            share_row(f"{law}: right recommendation", stored, "data sets", least=LEAST_RIGHT),
            share_row("  of those called decisive", stored[sets.decisive], "data sets"),
            share_row("  from counts alone", alone, "data sets"),
        ]
    return rows
