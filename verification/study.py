"""What the parts of the study share: seeded repeats of a trial, and rows of figures."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

import zicheck

MODELS = {"stored decoder": None, "counts alone": "builtin"}


@dataclass(frozen=True)
class Study:
    """`share` scales the number of data sets; `map` may spread them over processes."""

    share: float = 1.0
    most_cells: int = 100_000
    seed: int = 0
    map: Callable = map

    def repeat(self, trial: Callable, case: object, times: int) -> list:
        """`trial(case, rng)` on new data each time. A case's seeds follow from its description."""
        stream = zlib.crc32(repr(case).encode())
        repeats = range(max(1, round(times * self.share)))
        generators = [np.random.default_rng([self.seed, stream, number]) for number in repeats]
        return list(self.map(trial, [case] * len(generators), generators))

    def over_sizes(self, trial: Callable, data_sets: dict[int, int]) -> pd.DataFrame:
        """The tables of `trial(cells, rng)`, for so many data sets of each number of cells."""
        return pd.concat(
            table
            for cells, times in data_sets.items()
            if cells <= self.most_cells
            for table in self.repeat(trial, cells, times)
        ).reset_index(drop=True)


def check(adata: AnnData, **options: object) -> zicheck.Result:
    """With the default thresholds. Replicates have no part in the verdict."""
    return zicheck.check(adata, threads=1, replicates=1, **options)


def genes_with_truth(adata: AnnData, **options: object) -> pd.DataFrame:
    return check(adata, **options).genes.join(adata.var, on="gene")


def row(name: str, value: float, unit: str, target: str = "", passed: bool = True) -> dict:
    return {"name": name, "value": value, "unit": unit, "target": target, "passed": bool(passed)}


def share_row(name: str, hits: object, of: str, least: float = 0, most: float = 1) -> dict:
    """The share of true values. With a limit, having nothing to count is a miss."""
    hits = np.asarray(hits, dtype=bool)
    share = hits.mean() if hits.size else np.nan
    target = f"at least {least:.0%}" if least else f"at most {most:.0%}" if most < 1 else ""
    passed = not target or least <= share <= most
    return row(name, 100 * share, f"% of {hits.size:,} {of}", target, passed)
