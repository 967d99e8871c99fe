"""How often the recommended likelihood is the one that the true gains call for."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from verification.populations import Population, log_uniform
from verification.study import Study, check, share_row
from zicheck.comparison.likelihood import THRESHOLD_SHARE
from zicheck.comparison.likelihood_gains import gene_gains
from zicheck.families.count_table import CountTable

LAWS = ("Poisson", "NB", "heavy-tailed NB", "constant extra zeros", "dropout falling with the mean")
LEAST_RIGHT, DATA_SETS = 0.95, 60
CELLS, COUNTS_PER_CELL, GENES, ENTRIES = (200, 100_000), (10, 1e6), (40, 300), 1e6
TRUTH_ENTRIES = 1.5e6
ALONE_CELLS = 2_000  # larger data sets have too few genes to show the cells' states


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


def _trial(case: tuple[str, int, float], rng: np.random.Generator) -> dict:
    law, most_cells, most_counts = case
    number = round(log_uniform(rng, (CELLS[0], most_cells), 1)[0])
    depth, strength = log_uniform(rng, (COUNTS_PER_CELL[0], most_counts), 1)[0], rng.random()
    levels = rng.lognormal(0, 1.3, int(np.clip(ENTRIES / number, *GENES)))
    cells = Population.drawn(rng, number, depth * levels / levels.sum())
    adata = cells.observed(*_draw(law, cells, strength))
    # No gene is tested for the verdict, which is most of the time and has no part in this.
    stored = check(adata, min_nonzero=number + 1).summary["likelihood"]
    alone = check(adata, model="builtin").summary["likelihood"] if number <= ALONE_CELLS else {}
    return {
        "cells": number,
        "depth": depth,
        "right": _right_answer(law, cells, strength),
        "stored": stored["recommended"],
        "decisive": stored["decisive"],
        "alone": alone.get("recommended"),
    }


def _clear_sets(study: Study, case: tuple[str, int, float], times: int) -> pd.DataFrame:
    """The data sets whose true gains leave no doubt."""
    sets = pd.DataFrame(study.repeat(_trial, case, times))
    return sets[sets.right.notna()]


def measure(study: Study) -> list[dict]:
    """The right answer is that for the true means, so only the stored decoder has a limit."""
    rows, most_cells = [], min(CELLS[1], study.most_cells)
    for law in LAWS:
        sets = _clear_sets(study, (law, most_cells, COUNTS_PER_CELL[1]), DATA_SETS)
        right, alone = sets.stored == sets.right, (sets.alone == sets.right)[sets.alone.notna()]
        rows += [
            share_row(f"{law}: right recommendation", right, "data sets", least=LEAST_RIGHT),
            share_row(f"  from counts alone, up to {ALONE_CELLS:,} cells", alone, "data sets"),
        ]
    smallest = CELLS[0], COUNTS_PER_CELL[0]
    sets = pd.concat(_clear_sets(study, (law, *smallest), DATA_SETS // 5) for law in LAWS)
    right = sets.stored == sets.right
    return [
        *rows,
        share_row("All laws, at {} cells of {} counts".format(*smallest), right, "data sets"),
        share_row("  wrong, and called decisive", ~right & sets.decisive, "data sets"),
    ]
