"""Each plot once, for the report and for `zicheck.pl`. All draw on the axis they are given."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from zicheck.columns import FAMILIES
from zicheck.outputs.names import shortened
from zicheck.outputs.wording import FAMILY_NAMES, Summary
from zicheck.ranking import ranked_genes

# Okabe and Ito's colours, which stay apart under colour blindness; the shapes differ as well.
BLUE, VERMILION, GREY, PALE, INK = "#0072B2", "#D55E00", "#999999", "#BBD7EA", "#222222"
_VERDICT_MARKS: dict[str, dict[str, Any]] = {
    "cannot_tell": {"color": GREY, "marker": "s", "markersize": 2.5},
    "no_excess": {"color": BLUE, "marker": "o", "markersize": 3},
    "excess": {"color": VERMILION, "marker": "^", "markersize": 5},
}
MAX_GROUPS = 60
LABEL_LENGTH = 32
_ROOTOGRAM_BARS = 14
_MAX_VECTOR_POINTS = 2_000
_GAP = "Observed − expected zeros (% points)"
_GROUPINGS = {"mean": "predicted mean", "library": "library size"}


def _few_ticks(ax: Axes, axis: str = "x", **rules: bool) -> None:
    getattr(ax, f"{axis}axis").set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], **rules))


def _name_rows(ax: Axes, names: pd.Series) -> None:
    """Plain texts, since a tick costs five times as much to make and draw."""
    ax.set_yticks([])
    ax.set_ylim(len(names) - 0.4, -0.6)
    place = ax.get_yaxis_transform() + ScaledTranslation(-0.06, 0, ax.figure.dpi_scale_trans)
    for row, name in enumerate(names):
        label = shortened(name, LABEL_LENGTH)
        ax.text(0, row, label, transform=place, ha="right", va="center", parse_math=False)


def _spans(ax: Axes, low: pd.Series, high: pd.Series, rows: np.ndarray, **style: Any) -> None:
    """Horizontal bars as one broken line."""
    ends = np.column_stack([low, high, np.full(len(rows), np.nan)]).ravel()
    ax.plot(ends, np.repeat(rows, 3), **style)


def _by_verdict(ax: Axes, genes: pd.DataFrame, x: np.ndarray, y: np.ndarray, size: float) -> None:
    verdicts = genes["verdict"].to_numpy() if "verdict" in genes else np.full(len(x), "no_excess")
    for verdict, mark in _VERDICT_MARKS.items():
        if (chosen := verdicts == verdict).any():
            (dots,) = ax.plot(x[chosen], y[chosen], linestyle="", markeredgewidth=0, **mark)
            dots.set(markersize=dots.get_markersize() * size, label=verdict.replace("_", " "))
            dots.set_rasterized(chosen.sum() > _MAX_VECTOR_POINTS)


def gene_zeros(ax: Axes, genes: pd.DataFrame, cells: int) -> None:
    expected, observed = (
        100 * genes[key].to_numpy(float) / cells for key in ("expected_zeros", "observed_zeros")
    )
    ax.plot([0, 100], [0, 100], color=INK, linewidth=0.7, zorder=3)
    _by_verdict(ax, genes, expected, observed, size=2 if len(genes) < 100 else 1)
    ax.set(xlim=(-3, 103), ylim=(-3, 103), xticks=[0, 50, 100], yticks=[0, 50, 100])
    ax.set(xlabel="Expected zeros (% of cells)", ylabel="Observed zeros (% of cells)")
    if "verdict" in genes:
        ax.legend(loc="lower right", title="Verdict", fancybox=False, handletextpad=0)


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
    ax.set_xlabel(_GAP)
    _few_ticks(ax)
    _few_ticks(ax, "y", integer=True)


def grouping_words(by: str) -> str:
    return _GROUPINGS.get(by, by)


def shown_groups(groups: pd.DataFrame, by: str) -> pd.DataFrame:
    """One grouping's rows in their order; of very many, those furthest from the decoder."""
    rows = groups[(groups["by"] == by) & (groups["entries"] > 0)]
    return rows.sort_values("d0", key=abs, ascending=False).head(MAX_GROUPS).sort_index()


def residuals(ax: Axes, groups: pd.DataFrame) -> None:
    rows = np.arange(len(groups))
    if "sim_low" in groups:
        low, high = (
            100 * (groups[key] - groups["expected_zeros"]) / groups["entries"].astype(float)
            for key in ("sim_low", "sim_high")
        )
        _spans(ax, low, high, rows, color=PALE, linewidth=9, solid_capstyle="butt")
    ax.axvline(0, color=INK, linewidth=0.7)
    ax.plot(groups["excess_points"].to_numpy(), rows, "o", color=BLUE, markersize=5)
    ax.set_xlabel(_GAP)
    _name_rows(ax, groups["group"])
    _few_ticks(ax)


def shown_pi(genes: pd.DataFrame, top: int) -> pd.DataFrame:
    return ranked_genes(genes[genes["pi"].notna()]).head(top)


def pi_intervals(ax: Axes, genes: pd.DataFrame) -> None:
    rows = np.arange(len(genes))
    _spans(ax, 100 * genes["pi_low"], 100 * genes["pi_high"], rows, color=GREY, linewidth=1.2)
    _by_verdict(ax, genes, 100 * genes["pi"].to_numpy(), rows, size=1.7)
    right = 100 * np.nanmax([0.1, *genes["pi_high"], *genes["pi"]])
    ax.set(xlim=(-0.02 * right, 1.05 * right), xlabel="Extra zeros, pi (% of cells)")
    _name_rows(ax, genes["gene"])
    _few_ticks(ax)


def frequency_tables(frequencies: pd.DataFrame) -> list[pd.DataFrame]:
    """A table for each gene. Names may repeat, but each gene's rows start at a count of zero."""
    starts = (frequencies["count"] == 0).cumsum()
    return [table for _, table in frequencies.groupby(starts)]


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
    _few_ticks(ax, "y")
