"""Whether the verdict hangs on the seed, or on which cells its fits have drawn."""

from unittest import mock

import numpy as np
import pandas as pd
from anndata import AnnData

from verification.public_data import SHARED, public_counts
from verification.study import Study, check, row
from zicheck.passes import sampling
from zicheck.simulator import simulate_tissue

SEEDS, SAMPLE_CELLS = 10, 20_000
MOST_CHANGED = 2
BRAIN = "real/xenium_mouse_brain.h5"
Case = tuple[str, int | None]  # the data, and a cap on the sampled cells


def _genes(case: Case, seed: int) -> pd.DataFrame:
    name, most = case
    if name == BRAIN:
        adata = AnnData(public_counts(BRAIN))
    else:
        adata = simulate_tissue(60_000, 100, planted=15, noise=0.3)
        adata.layers["mu"] = adata.layers["mu"] ** 0.8  # a decoder that misses some structure
    with mock.patch.object(sampling, "SAMPLE_CELLS", most or sampling.SAMPLE_CELLS):
        return check(adata, seed=seed).genes


def _rows(
    name: str, study: Study, case: Case, most: int | None, most_reversed: int | None
) -> list[dict]:
    seeds = range(max(2, round(SEEDS * study.share)))
    genes = pd.concat(study.map(_genes, [case] * len(seeds), seeds)).groupby(level=0)
    verdicts = genes.verdict.agg(frozenset)
    changed = int((verdicts.map(len) > 1).sum())
    reversed_ = int(np.sum([{"excess", "no_excess"} <= words for words in verdicts]))
    apart = int((genes.pi_low.max() > genes.pi_high.min()).sum())
    unit = f"of {len(verdicts)} genes"

    def limited(what: str, number: int, limit: int | None) -> dict:
        target = "" if limit is None else f"at most {limit}"
        return row(what, number, unit, target, limit is None or number <= limit)

    return [
        limited(f"{name}: verdict changes", changed, most),
        limited("  between excess and no_excess", reversed_, most_reversed),
        limited("  intervals that do not overlap", apart, 0),
    ]


def measure(study: Study) -> list[dict]:
    rows = _rows("60,000 cells in tissue order, stored means", study, ("simulated", None), None, 0)
    if SHARED.is_dir():
        rows += _rows("Xenium brain", study, (BRAIN, None), MOST_CHANGED, 0)
        rows += _rows(
            "the same, forced to sample 20,000 cells", study, (BRAIN, SAMPLE_CELLS), None, None
        )
    return rows
