"""The base of records that hold arrays with the genes on their first axis."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class GeneArrays:
    """Methods take genes as a mask, or as positions in these arrays."""

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, genes: np.ndarray | slice) -> Self:
        return type(self)(*(values[genes] for values in vars(self).values()))

    def updated(self, genes: np.ndarray, /, **values: Any) -> Self:
        """A copy in which these genes have new values in some of the fields."""
        changed = {name: getattr(self, name).copy() for name in values}
        for name, new in values.items():
            changed[name][genes] = new
        return replace(self, **changed)
