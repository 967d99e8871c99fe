"""The report's plots, on a matplotlib axis. Each returns the axis; without one it makes one."""

import pandas as pd
from matplotlib.axes import Axes

from zicheck.errors import UsageError
from zicheck.outputs.names import printable
from zicheck.report import plots
from zicheck.result import Result

__all__ = ["pi", "replicates", "residuals", "rootogram", "zeros"]


def zeros(result: Result, ax: Axes | None = None) -> Axes:
    """Observed against expected zeros, a point for each gene."""
    _require("genes" in result.tables, "zeros", "check, zeros or d0")
    ax = _axis(ax)
    plots.gene_zeros(ax, result.tables["genes"], result.summary["input"]["cells"])
    return ax


def replicates(result: Result, ax: Axes | None = None) -> Axes:
    """The observed total of zeros on the histogram of its replicates."""
    _require("simulation" in result.summary, "replicates", "check or simulate")
    ax = _axis(ax)
    plots.replicates(ax, result.summary)
    return ax


def residuals(result: Result, by: str = "mean", ax: Axes | None = None) -> Axes:
    """Excess zeros by `mean`, `library` or an annotation, with the replicates' bands."""
    _require("groups" in result.tables, "residuals", "check, residuals or simulate")
    groups = result.tables["groups"]
    _require_among(by, groups["by"], "by")
    ax = _axis(ax)
    plots.residuals(ax, plots.shown_groups(groups, by))
    ax.set_title(printable(f"By {plots.grouping_words(by)}"), parse_math=False)
    return ax


def pi(result: Result, top: int = 20, ax: Axes | None = None) -> Axes:
    """The share of extra zeros with its 95% interval, for the genes with most evidence."""
    _require("verdict" in result.summary, "pi", "check")
    ax = _axis(ax)
    plots.pi_intervals(ax, plots.shown_pi(result.tables["genes"], top))
    return ax


def rootogram(result: Result, gene: str | None = None, ax: Axes | None = None) -> Axes:
    """A gene's hanging rootogram under each family; by default the first gene fitted."""
    _require(len(result.tables.get("frequencies", ())) > 0, "rootogram", "compare")
    frequencies = result.tables["frequencies"]
    gene = frequencies["gene"].iloc[0] if gene is None else gene
    _require_among(gene, frequencies["gene"], "gene")
    ax = _axis(ax, figsize=(10, 2.8))
    plots.rootogram(ax, plots.frequency_tables(frequencies[frequencies["gene"] == gene])[0])
    ax.set_title(printable(gene), parse_math=False, pad=20)
    return ax


def _axis(ax: Axes | None, figsize: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here, as importing it picks a backend

    return pyplot.subplots(figsize=figsize, layout="constrained")[1]


def _require(present: bool, plot: str, commands: str) -> None:
    if not present:
        problem = "this result lacks what the plot shows"
        raise UsageError(f"zicheck.pl.{plot}", problem, f"Give a result of {commands}.")


def _require_among(name: str, column: pd.Series, argument: str) -> None:
    if name not in (names := list(column.unique())):
        advice = f"Give one that is, such as: {', '.join(names[:10])}."
        raise UsageError(argument, f"{name!r} is not in this result", advice)
