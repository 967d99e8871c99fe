"""The report's plots, on a matplotlib axis. Each returns the axis; without one it makes one."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from zicheck.errors import UsageError
from zicheck.outputs.names import printable
from zicheck.outputs.wording import annotation_title
from zicheck.report import axes, gene_details, histograms, plots
from zicheck.report.chart import Chart
from zicheck.result import ResultData

__all__ = [
    "cells",
    "frequencies",
    "gains",
    "gene_counts",
    "gene_groups",
    "pi",
    "pi_expression",
    "replicates",
    "residuals",
    "rootogram",
    "zeros",
]


def gains(result: ResultData, ax: Axes | None = None) -> Axes:
    """What each richer likelihood gains, against the threshold for taking it."""
    _require("likelihood" in result.summary, "gains", "check")
    return _draw(plots.likelihood_gains(result.summary), ax)


def frequencies(result: ResultData, ax: Axes | None = None) -> Axes:
    """Observed over expected frequencies of each count."""
    _require("shape" in result.summary, "frequencies", "check")
    return _draw(plots.count_frequencies(result.summary), ax)


def zeros(result: ResultData, ax: Axes | None = None) -> Axes:
    """Observed against expected zeros, a point for each gene."""
    _require("genes" in result.tables, "zeros", "check, zeros or d0")
    return _draw(plots.gene_zeros(result.tables["genes"], result.summary["input"]["cells"]), ax)


def replicates(result: ResultData, ax: Axes | None = None) -> Axes:
    """The observed total of zeros on the histogram of its replicates."""
    _require("simulation" in result.summary, "replicates", "check or simulate")
    ax = _axis(ax)
    histograms.replicates(ax, result.summary)
    return ax


def residuals(result: ResultData, by: str = "mean", ax: Axes | None = None) -> Axes:
    """Surplus zeros by `mean`, `library` or an annotation, with the replicates' bands."""
    _require("groups" in result.tables, "residuals", "check, residuals or simulate")
    groups = result.tables["groups"]
    _require_among(by, groups["by"], "by")
    return _draw(plots.residuals(plots.shown_groups(groups, by)), ax, f"By {annotation_title(by)}")


def pi(result: ResultData, top: int = 20, ax: Axes | None = None) -> Axes:
    """pi with its 95% interval, for the genes with most evidence."""
    _require("verdict" in result.summary, "pi", "check")
    return _draw(plots.pi_intervals(result.tables["genes"], top), ax)


def pi_expression(result: ResultData, ax: Axes | None = None) -> Axes:
    """pi against the mean count, a point for each tested gene."""
    _require("verdict" in result.summary, "pi_expression", "check")
    chart = plots.pi_by_expression(result.tables["genes"], result.summary["input"]["cells"])
    return _draw(chart, ax)


def cells(result: ResultData, ax: Axes | None = None) -> Axes:
    """The cells with extra zeros on the file's coordinates; without any, pi against depth."""
    _require("verdict" in result.tables.get("cells", ()), "cells", "check")
    return _draw(plots.flagged_cells(result.tables["cells"], result.summary), ax)


def gene_counts(result: ResultData, gene: str, ax: Axes | None = None) -> Axes:
    """How many cells have each count of a gene, observed and under the model as given."""
    _require("decoder_frequencies" in result.tables, "gene_counts", "check")
    _require_among(gene, result.tables["genes"]["gene"], "gene")
    counts = gene_details.gene_counts(result, _row(result, gene))
    labels = plots.range_labels(counts.low)
    return _draw(plots.gene_counts(labels, counts.observed, counts.expected), ax, gene)


def gene_groups(result: ResultData, gene: str, by: str = "library", ax: Axes | None = None) -> Axes:
    """A gene's observed and expected zeros in each group of `library` or of an annotation."""
    _require("gene_groups" in result.tables, "gene_groups", "check or residuals")
    _require_among(gene, result.tables["genes"]["gene"], "gene")
    _require_among(by, gene_details.cell_groups(result), "by")
    zeros = gene_details.group_zeros(result, _row(result, gene))[by]
    (shown,) = zeros.shown
    observed, expected = (100 * n[0] / zeros.cells[shown] for n in (zeros.observed, zeros.expected))
    chart = plots.gene_zeros_by_group([zeros.labels[group] for group in shown], observed, expected)
    return _draw(chart, ax, f"{gene} by {zeros.title}")


def rootogram(result: ResultData, gene: str | None = None, ax: Axes | None = None) -> Axes:
    """A gene's hanging rootogram under each family; by default the first gene fitted."""
    _require(len(result.tables.get("frequencies", ())) > 0, "rootogram", "compare")
    table = result.tables["frequencies"]
    gene = table["gene"].iloc[0] if gene is None else gene
    _require_among(gene, table["gene"], "gene")
    table = table[table["gene"] == gene]
    first = (table["count"] == 0).cumsum() == 1  # genes may share a name
    ax = _axis(ax, figsize=(10, 2.8))
    histograms.rootogram(ax, table[first])
    ax.set_title(printable(gene), parse_math=False, pad=20)
    return ax


def _row(result: ResultData, gene: str) -> np.ndarray:
    return np.flatnonzero(result.tables["genes"]["gene"] == gene)[:1]


def _draw(chart: Chart, ax: Axes | None, title: str = "") -> Axes:
    ax = _axis(ax)
    axes.draw(chart, ax)
    if title:
        ax.set_title(printable(title), parse_math=False)
    return ax


def _axis(ax: Axes | None, figsize: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here, as importing it picks a backend

    return pyplot.subplots(figsize=figsize, layout="constrained")[1]


def _require(present: bool, plot: str, commands: str) -> None:
    if not present:
        problem = "this result lacks what the plot shows"
        raise UsageError(f"zicheck.pl.{plot}", problem, f"Give a new result of {commands}.")


def _require_among(name: str, column: Iterable[str], argument: str) -> None:
    if name not in (names := list(dict.fromkeys(column))):
        advice = f"Give one that is, such as: {', '.join(names[:10])}."
        raise UsageError(argument, f"{name!r} is not in this result", advice)
