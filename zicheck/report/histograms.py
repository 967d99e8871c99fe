"""Two plots that only `zicheck.pl` offers: the replicates' histogram, and rootograms."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from zicheck.columns import FAMILIES
from zicheck.outputs.wording import FAMILY_NAMES, Summary
from zicheck.report.axes import few_ticks
from zicheck.report.chart import BLUE, INK, PALE, VERMILION
from zicheck.report.plots import SURPLUS

_ROOTOGRAM_BARS = 14


def replicates(ax: Axes, summary: Summary) -> None:
    simulation, zeros = summary["simulation"], summary["zeros"]

    def points(total: object) -> np.ndarray:
        return 100 * (np.asarray(total, float) - zeros["expected"]) / zeros["entries"]

    counts, observed = simulation["histogram"]["counts"], float(points(zeros["observed"]))
    ax.stairs(counts, points(simulation["histogram"]["edges"]), fill=True, color=BLUE)
    top = max(counts)
    ax.plot([observed, observed], [0, 1.06 * top], color=VERMILION, linewidth=2)
    ax.text(observed, 1.08 * top, "observed", color=VERMILION, ha="center", va="bottom")
    ax.margins(x=0.12)
    ax.use_sticky_edges = False
    ax.set(ylim=(0, 1.2 * top), ylabel="Replicates")
    ax.set_xlabel(SURPLUS)
    few_ticks(ax, "x")
    few_ticks(ax, "y", integer=True)


def _legible(table: pd.DataFrame, families: list[str]) -> tuple[pd.DataFrame, str]:
    """Without the far tail, and with positive counts pooled, so that the zeros' bar is wide."""
    positive = table["observed"].to_numpy(float)[1:]
    needed = int(np.searchsorted(positive.cumsum(), 0.99 * positive.sum())) + 1
    step = -(-needed // _ROOTOGRAM_BARS)
    shown = table.iloc[: 1 + max(4, step * -(-needed // step))]
    last = shown.iloc[-1]
    end = f"{last['count']}+" if pd.isna(last["count_to"]) else last["count_to"]
    pooled = shown[["observed", *families]].groupby(-(-np.arange(len(shown)) // step)).sum()
    return pooled, f"counts 0 to {end}" if step == 1 else f"zero, then counts 1 to {end} in ranges"


def rootogram(ax: Axes, table: pd.DataFrame) -> None:
    """One gene's hanging rootograms, the families side by side on one scale."""
    families = [name for name in FAMILIES if name in table and table[name].notna().any()]
    table, extent = _legible(table, families)
    bins = len(table)
    stride = bins * 1.15 + 0.5
    x = np.arange(bins) + stride * np.arange(len(families))[:, None]
    top = np.sqrt(table[families].to_numpy(float).T)
    bottom = top - np.sqrt(table["observed"].to_numpy(float))
    corners = [(x - 0.42, bottom), (x - 0.42, top), (x + 0.42, top), (x + 0.42, bottom)]
    bars = np.stack([np.stack(corner, axis=-1) for corner in corners], axis=2)
    for part, colour in ((bars[:, :1], VERMILION), (bars[:, 1:], PALE)):
        outline = Path.make_compound_path_from_polys(part.reshape(-1, 4, 2))
        ax.add_artist(PathPatch(outline, facecolor=colour, linewidth=0))
    ax.update_datalim(bars.reshape(-1, 2))
    gaps = np.full((len(families), 1), np.nan)
    ax.plot(np.hstack([x, gaps]).ravel(), np.hstack([top, gaps]).ravel(), color=BLUE, linewidth=1.2)
    ax.axhline(0, color=INK, linewidth=0.7)
    place = ax.get_xaxis_transform()
    for family, centre in zip(families, x.mean(axis=1), strict=True):
        ax.text(centre, 1, FAMILY_NAMES[family], transform=place, ha="center", va="bottom")
    ax.set(xticks=[], xlim=(-1.5, stride * max(len(families), 1) - 1), ylabel="√cells")
    ax.set_xlabel(f"Each panel: {extent}")
    ax.spines["bottom"].set_visible(False)
    few_ticks(ax, "y")
