"""The groups of --within whose excess is larger than chance would give one of them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from zicheck.checks.group_findings import LEAST_GROUP_CELLS

_FALSE_GROUPS = 0.002  # the chance of any, over all genes and groups
_Z_95 = 1.96


def special_groups(within: pd.DataFrame, genes: Any, groups: dict[str, Any]) -> list[str]:
    """Those in which a gene's pi is clearly above its pi in all cells; the clearest first.

    `within` and `genes` are the tables, and `groups` is that part of the summary's `within`.
    """
    cells = within["group"].map({name: group["cells"] for name, group in groups.items()})
    rest = 1 - cells / sum(group["cells"] for group in groups.values())
    overall = pd.Series(np.resize(np.nan_to_num(genes["pi"]), len(within)), within.index)
    chosen = (within["verdict"] == "excess") & (cells >= LEAST_GROUP_CELLS) & (rest > 0)
    pi, low, lr = (within.loc[chosen, name] for name in ("pi", "pi_low", "lr"))
    # z is the square root of the group's profile likelihood ratio at the overall pi. It is known
    # at 0, pi_low and the group's pi, so it is interpolated in two ways, and the smaller is taken:
    # linearly in sqrt(pi) through the last two points, and linearly in pi through the first two.
    on_roots = _Z_95 * (pi**0.5 - overall[chosen] ** 0.5) / (pi**0.5 - low**0.5)
    on_line = lr**0.5 - (lr**0.5 - _Z_95) * overall[chosen] / low
    z = np.minimum(on_roots, on_line)
    # A group is part of all cells, so its pi strays less from theirs than from the truth.
    z = np.minimum(z / np.maximum(rest[chosen], 0.25) ** 0.5, lr**0.5)
    clear = z[ndtr(-z) * within["lr"].count() < _FALSE_GROUPS]
    strength = (clear**2).groupby(within["group"][clear.index], sort=False).sum()
    return strength.sort_values(ascending=False, kind="stable").index.tolist()
