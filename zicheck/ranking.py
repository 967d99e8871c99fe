"""The one order in which genes are listed, drawn and chosen for a closer look."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def rank_genes(genes: Mapping[str, Any] | pd.DataFrame) -> np.ndarray:
    """Row positions: genes in excess first, then by likelihood ratio, then by the size of D0.

    Without a verdict only D0 counts. Missing values go last, and ties keep their order.
    """
    keys = [np.abs(genes["d0"])]
    if "verdict" in genes:
        keys += [genes["lr"], genes["verdict"] == "excess"]
    return np.lexsort([-np.nan_to_num(np.asarray(key, float), nan=-np.inf) for key in keys])


def ranked_genes(genes: pd.DataFrame) -> pd.DataFrame:
    return genes.iloc[rank_genes(genes)]
