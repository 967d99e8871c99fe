"""Drawing on a matplotlib axis. The page never imports this module."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from zicheck.report.chart import Axis, Chart, Series

_MARKERS = {"circle": "o", "square": "s", "triangle": "^"}
_POINTS_PER_PIXEL = 0.75
_MOST_VECTOR_POINTS = 2_000  # more would make a saved PDF slow to open


def draw(chart: Chart, ax: Axes) -> None:
    for series in chart.series:
        _draw_series(series, ax, lying=bool(chart.y.names))
    for label in chart.labels:
        place = {"xytext": (4, 3), "textcoords": "offset points"}
        ax.annotate(label.text, (label.x, label.y), fontsize="small", parse_math=False, **place)  # type: ignore[arg-type]
    _set_axis(ax, "x", chart.x)
    _set_axis(ax, "y", chart.y)
    if chart.is_map:
        ax.set(aspect="equal", xticks=[], yticks=[])
    if any(series.name for series in chart.series):
        # The search for the best place is slow among many points.
        crowded = max(np.size(series.x) for series in chart.series) > _MOST_VECTOR_POINTS
        ax.legend(loc="upper right" if crowded else "best", fancybox=False, handletextpad=0.3)


def _draw_series(series: Series, ax: Axes, lying: bool) -> None:
    x, y = np.asarray(series.x, float), np.asarray(series.y, float)
    size = series.size * _POINTS_PER_PIXEL
    style: dict = {"color": series.colour, "label": series.name or None}
    line: dict = style | {"linewidth": size, "linestyle": "--" if series.dashed else "-"}
    if series.kind == "points":
        style |= {"markersize": size, "rasterized": len(x) > _MOST_VECTOR_POINTS}
        ax.plot(x, y, _MARKERS[series.marker], markeredgewidth=0, **style)
    elif series.kind == "line":
        ax.plot(x, y, solid_capstyle="butt", **line)
    elif series.kind == "rule":
        (ax.axvline if len(x) else ax.axhline)(*x, *y, **line)
    elif lying:
        ax.barh(y, x, height=0.6, **style)
    else:
        ax.bar(x, y, **style)


def _set_axis(ax: Axes, side: str, axis: Axis) -> None:
    ax.set(**{f"{side}label": axis.title, f"{side}scale": "log" if axis.log else "linear"})
    if axis.limits:
        ax.set(**{f"{side}lim": axis.limits})
    if axis.names and side == "x":
        ax.set_xticks(range(len(axis.names)), axis.names, rotation=90 * (len(axis.names) > 7))
    elif axis.names:
        _name_rows(ax, axis)
    elif axis.log:
        _plain_log_ticks(ax, side)
    else:
        few_ticks(ax, side)


def _plain_log_ticks(ax: Axes, side: str) -> None:
    """Numbers such as 0.5 and 2, in place of powers of ten."""
    ticks = getattr(ax, f"{side}axis")
    low, high = ticks.get_view_interval()
    ticks.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    ticks.set_major_formatter("{x:,g}")
    ticks.set_minor_formatter(NullFormatter())


def few_ticks(ax: Axes, side: str, integer: bool = False) -> None:
    locator = MaxNLocator(4, steps=[1, 2, 5, 10], integer=integer)
    getattr(ax, f"{side}axis").set_major_locator(locator)


def _name_rows(ax: Axes, axis: Axis) -> None:
    """Plain texts, since a tick costs five times as much to make and draw."""
    ax.set_yticks([])
    ax.set_ylim(len(axis.names) - 0.4, -0.6)
    place = ax.get_yaxis_transform() + ScaledTranslation(-0.06, 0, ax.figure.dpi_scale_trans)
    for row, name in enumerate(axis.names):
        ax.text(0, row, name, transform=place, ha="right", va="center", parse_math=False)
