"""Matches two lists of cell or gene names."""

from typing import Any

import numpy as np
import pandas as pd

from zicheck.errors import InputError, listing


def match_names(wanted: Any, available: Any, place: str, kind: str) -> np.ndarray:
    """The position in `available` of each wanted name, or -1 where it is absent.

    Repeated names are matched in order if both lists hold their shared names in the same order,
    and are refused otherwise. `place` and `kind` ("cells" or "genes") word that refusal.
    """
    wanted, available = pd.Index(wanted, dtype=object), pd.Index(available, dtype=object)
    found, sources = wanted.isin(available), np.flatnonzero(available.isin(wanted))
    ours, theirs = wanted[found], available[sources]
    if not ours.equals(theirs):
        if len(repeated := ours[ours.duplicated()].union(theirs[theirs.duplicated()]).unique()):
            problem = f"repeated names make the order of its {kind} ambiguous: "
            advice = f"Make the names unique, or give the same {kind} in the same order."
            raise InputError(place, problem + listing(map(str, repeated), 5), advice)
        sources = sources[theirs.get_indexer(ours)]
    positions = np.full(len(wanted), -1)
    positions[found] = sources
    return positions
