"""A plot as data. `axes.py` draws it with matplotlib, and the page's `charts.js` with Plotly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, VERMILION, ORANGE = "#0072B2", "#D55E00", "#E69F00"
GREY, PALE, INK = "#A6ADB5", "#BBD7EA", "#1F2933"


@dataclass(frozen=True)
class Series:
    """Points, bars, a line that breaks at NaN, or a rule across the plot at one `x` or `y`."""

    kind: Literal["points", "bars", "line", "rule"]
    x: ArrayLike = ()
    y: ArrayLike = ()
    colour: str = INK
    size: float = 1  # in pixels: a point's diameter, or a line's width
    marker: Literal["circle", "square", "triangle"] = "circle"
    dashed: bool = False
    name: str = ""  # for the legend
    tips: Sequence[str] = ()  # on the page, shown under the pointer
    genes: ArrayLike = ()  # on the page, the row in the gene table that each point opens
    links: Sequence[str] = ()  # on the page, the address that each point leads to


@dataclass(frozen=True)
class Axis:
    title: str = ""
    limits: tuple[float, float] | None = None
    log: bool = False
    names: Sequence[str] = ()  # in place of the numbers 0, 1, ...; on the y axis, from the top


@dataclass(frozen=True)
class Label:
    x: float
    y: float
    text: str


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: list[Series]
    labels: list[Label] = field(default_factory=list)
    is_map: bool = False  # both axes have one scale, and no ticks


def spans(low: ArrayLike, high: ArrayLike, at: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Parallel strokes as one broken line: its coordinates along them, and across."""
    ends = np.column_stack([low, high, np.full(np.size(at), np.nan)]).astype(float)
    return ends.ravel(), np.repeat(np.asarray(at, float), 3)
