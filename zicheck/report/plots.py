"""The data of each plot, for the page and for `zicheck.pl`."""

from typing import Any

import numpy as np
import pandas as pd

from zicheck.outputs import wording
from zicheck.outputs.answers import familiar_names, gain_in_words
from zicheck.outputs.names import printable, shortened
from zicheck.outputs.wording import Summary, number, signed
from zicheck.ranking import rank_genes, ranked_genes
from zicheck.report.chart import BLUE, GREY, INK, PALE, VERMILION, Axis, Chart, Label, Series, spans
from zicheck.report.labels import distinct_labels

MAX_GROUPS = 60
SURPLUS = "Surplus zeros (percentage points)"
_PI = "Extra-zero probability, pi (%)"
# The shapes differ too, for print in grey. Later ones are drawn on top.
_VERDICT_MARKS: dict[str, dict[str, Any]] = {
    "cannot_tell": {"colour": GREY, "marker": "square", "size": 4},
    "no_excess": {"colour": BLUE, "marker": "circle", "size": 5},
    "excess": {"colour": VERMILION, "marker": "triangle", "size": 9},
}
# The last range of counts holds at least so many entries, and this share of them.
_LEAST_IN_RANGE, _LEAST_RANGE_SHARE = 20, 0.001
_LEAST_SURPLUS_SHOWN = 2  # points each way, so that a trivial gap looks trivial
_FURTHEST_RATIO = 1_000
_MANY_POINTS = 500  # are drawn smaller
_MOST_INTERVALS, _MOST_LABELS = 40, 6
_LABEL_ROOM = (0.2, 0.05)  # of the plot's width and height


def _by_verdict(genes: pd.DataFrame, x: np.ndarray, y: np.ndarray) -> list[Series]:
    if "verdict" not in genes:
        return [Series("points", x, y, **_VERDICT_MARKS["no_excess"])]
    series = []
    for verdict, mark in _VERDICT_MARKS.items():
        if len(rows := np.flatnonzero(genes["verdict"] == verdict)):
            name, places = wording.GENE_VERDICT_WORDS[verdict], genes.index.to_numpy()[rows]
            mark = mark | {"size": 0.7 * mark["size"]} if len(rows) > _MANY_POINTS else mark
            series.append(Series("points", x[rows], y[rows], name=name, genes=places, **mark))
    return series


def likelihood_gains(summary: Summary) -> Chart:
    """Each step's share, with two standard errors each way, against the threshold."""
    likelihood = summary["likelihood"]
    gains = pd.DataFrame([likelihood["gains"][step] for step in wording.GAIN_STEPS], dtype=float)
    gains = gains.fillna(0)
    share, rows = 100 * gains["share"].to_numpy(), np.arange(len(gains))
    error = 2 * (gains["standard_error"] / gains["per_cell"]).abs().to_numpy()
    error = np.where(np.isfinite(error), error, 0) * abs(share)
    threshold = 100 * likelihood["threshold_share"]
    left, right = threshold / 100, 10 * max(threshold, share.max())
    low, middle, high = (np.maximum(x, left) for x in (share - error, share, share + error))
    tips = [f"{gain_in_words(gain)} per cell" for gain in gains.to_dict("records")]
    series = [
        Series("line", *spans(np.full(len(rows), left), middle, rows), PALE, size=18),
        Series("rule", [threshold], dashed=True, name=f"worth taking from {threshold:g}%"),
        Series("line", *spans(low, high, rows), BLUE, size=2),
        Series("points", middle, rows, BLUE, size=8, tips=tips),
    ]
    labels = [
        Label(end, row, f"{float(f'{value:.2g}'):g}%" if value >= left else "none")
        for row, (end, value) in enumerate(zip(high, share, strict=True))
    ]
    x = Axis("Gain in log-likelihood (%)", (0.9 * left, right), log=True)
    return Chart(x, Axis(names=[*wording.GAIN_STEPS.values()]), series, labels)


def range_labels(low: np.ndarray) -> list[str]:
    """For ranges of counts that start at `low`, of which the last is open."""
    ends = zip(low[:-1], low[1:] - 1, strict=True)
    return [*(f"{a}" if a == b else f"{a}–{b}" for a, b in ends), f"{low[-1]}+"]


def count_frequencies(summary: Summary) -> Chart:
    """Observed over expected, with the thin far tail pooled into one range."""
    table = pd.DataFrame(summary["shape"]["frequencies"])
    table = table.set_index("count")[["observed", "expected"]]
    beyond = table[::-1].cumsum()[::-1]
    enough = max(_LEAST_IN_RANGE, _LEAST_RANGE_SHARE * table["observed"].sum())
    last = max((beyond.max(axis=1) >= enough).sum() - 1, 1)
    table = pd.concat([table.iloc[:last], beyond.iloc[[last]]])
    labels, (observed, expected) = range_labels(table.index.to_numpy()), table.to_numpy(float).T
    ratio = np.clip((observed + 0.5) / (expected + 0.5), 1 / _FURTHEST_RATIO, _FURTHEST_RATIO)
    places = np.arange(len(table))
    tips = [
        f"{label}: {number(seen)} observed, {wording.amount(due)} expected"
        for label, seen, due in zip(labels, observed, expected, strict=True)
    ]
    along, across = spans(np.ones(len(ratio)), ratio, places)
    series = [
        Series("line", across, along, PALE, size=9),
        Series("rule", y=[1]),
        Series("points", places[1:], ratio[1:], BLUE, size=8, tips=tips[1:]),
        Series("points", places[:1], ratio[:1], VERMILION, size=8, tips=tips[:1]),
    ]
    limits = (min(0.5, ratio.min() / 1.3), max(2, ratio.max() * 1.3))
    y = Axis("Observed ÷ expected", limits, log=True)
    return Chart(Axis("Count", names=labels), y, series)


def gene_zeros(genes: pd.DataFrame, cells: int) -> Chart:
    expected, observed = (
        100 * genes[key].to_numpy(float) / cells for key in ("expected_zeros", "observed_zeros")
    )
    series = [Series("line", [0, 100], [0, 100]), *_by_verdict(genes, expected, observed)]
    x, y = (Axis(f"{side} zeros (% of cells)", (-3, 103)) for side in ("Expected", "Observed"))
    return Chart(x, y, series)


def shown_groups(groups: pd.DataFrame, by: str) -> pd.DataFrame:
    """One grouping's rows in their order; of very many, those furthest from the model."""
    rows = groups[(groups["by"] == by) & (groups["entries"] > 0)]
    return rows.sort_values("d0", key=abs, ascending=False).head(MAX_GROUPS).sort_index()


def residuals(groups: pd.DataFrame) -> Chart:
    rows, series = np.arange(len(groups)), []
    if "sim_low" in groups:
        low, high = (
            100 * (groups[key] - groups["expected_zeros"]) / groups["entries"].astype(float)
            for key in ("sim_low", "sim_high")
        )
        series.append(Series("line", *spans(low, high, rows), PALE, 12, name="95% of simulations"))
    points = groups["excess_points"].to_numpy()
    tips = [
        f"{printable(name)}: {signed(gap)} points"
        for name, gap in zip(groups["group"], points, strict=True)
    ]
    series += [Series("rule", [0]), Series("points", points, rows, BLUE, 8, tips=tips)]
    reach = 1.1 * np.concatenate([np.asarray(each.x, float) for each in series])
    limits = (np.nanmin([-_LEAST_SURPLUS_SHOWN, *reach]), np.nanmax([_LEAST_SURPLUS_SHOWN, *reach]))
    return Chart(Axis(SURPLUS, limits), Axis(names=distinct_labels(groups["group"])), series)


def pi_intervals(genes: pd.DataFrame, top: int) -> Chart:
    genes = ranked_genes(genes[genes["pi"].notna()]).head(top)
    pi, low, high = (100 * genes[key].to_numpy(float) for key in ("pi", "pi_low", "pi_high"))
    rows, right = np.arange(len(genes)), np.nanmax([10, *high, *pi])
    series = [Series("line", *spans(low, high, rows), GREY, 1.5), *_by_verdict(genes, pi, rows)]
    names = distinct_labels(genes["gene"])
    return Chart(Axis(_PI, (-0.02 * right, 1.05 * right)), Axis(names=names), series)


def pi_by_expression(genes: pd.DataFrame, cells: int) -> Chart:
    """Every tested gene. The clearest genes in excess get their intervals and names."""
    genes = genes[genes["pi"].notna() & (genes["total_counts"] > 0)]
    mean = genes["total_counts"].to_numpy(float) / cells
    pi, low, high = (100 * genes[key].to_numpy(float) for key in ("pi", "pi_low", "pi_high"))
    clearest = rank_genes(genes)[: min((genes["verdict"] == "excess").sum(), _MOST_INTERVALS)]
    along, across = spans(low[clearest], high[clearest], mean[clearest])
    top = 1.08 * np.nanmax([25, *pi, *high[clearest]])
    left, right = mean.min(initial=1) / 1.5, mean.max(initial=1) * 3
    places = np.column_stack([np.log(mean) / np.log(right / left), pi / top])
    labelled = _with_room_for_a_label(places, clearest, (genes["verdict"] == "excess").to_numpy())
    named = zip(labelled, familiar_names(genes.iloc[labelled]), strict=True)
    return Chart(
        Axis("Mean count per cell", (left, right), log=True),
        Axis(_PI, (-0.03 * top, top)),
        [Series("line", across, along, "#EBB38C"), *_by_verdict(genes, mean, pi)],
        [Label(mean[row], pi[row], shortened(name, 18)) for row, name in named],
    )


def _with_room_for_a_label(places: np.ndarray, wanted: np.ndarray, marked: np.ndarray) -> list[int]:
    """The first of the `wanted` points whose labels would cover no other, and no `marked` point."""
    labelled: list[int] = []
    for row in wanted:
        across, up = (places[marked] - places[row]).T
        covers = (across > 0) & (across < _LABEL_ROOM[0]) & (abs(up) < _LABEL_ROOM[1] / 2)
        crowded = (abs(places[labelled] - places[row]) < _LABEL_ROOM).all(axis=1)
        if not covers.any() and not crowded.any():
            labelled.append(row)
    return labelled[:_MOST_LABELS]


def flagged_cells(cells: pd.DataFrame, summary: Summary, most: int | None = None) -> Chart:
    """On the file's coordinates, or else pi against depth. `most` caps each kind of cell."""
    coordinates = summary.get("coordinates")
    x, y = (cells["plot_x"], cells["plot_y"]) if coordinates else (cells["library"], cells["pi"])
    x, y = x.to_numpy(float), y.to_numpy(float) * (1 if coordinates else 100)
    flagged, placed = (cells["verdict"] == "excess").to_numpy(), np.isfinite(x) & np.isfinite(y)
    rng = np.random.default_rng(0)

    def some(wanted: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(wanted & placed)
        return rows if most is None or len(rows) <= most else rng.choice(rows, most, replace=False)

    others, marked = some(~flagged), some(flagged)
    shown = cells.iloc[marked]
    tips = [
        f"{printable(name)}: pi {pi:.0%}"
        for name, pi in zip(shown["cell"], shown["pi"], strict=True)
    ]
    size = 7 if len(marked) < _MANY_POINTS else 4.5
    series = [
        Series("points", x[others], y[others], GREY, 3.5, name="other cells"),
        Series("points", x[marked], y[marked], VERMILION, size, name="extra zeros", tips=tips),
    ]
    if coordinates:
        name = coordinates.rpartition("/")[2].removeprefix("X_")
        return Chart(Axis(f"{name} 1"), Axis(f"{name} 2"), series, is_map=True)
    return Chart(Axis("Total count of the cell", log=True), Axis(_PI), series)


def gene_counts(labels: list[str], observed: np.ndarray, expected: np.ndarray) -> Chart:
    places = np.arange(len(labels))
    series = [
        Series("bars", places, observed, PALE, name="observed"),
        Series("points", places, expected, INK, 7, name="expected"),
    ]
    return Chart(Axis("Count", names=labels), Axis("Cells"), series)


def gene_zeros_by_group(labels: list[str], observed: np.ndarray, expected: np.ndarray) -> Chart:
    """The zeros are in percent of each group's cells."""
    rows = np.arange(len(labels))
    series = [
        Series("bars", observed, rows, PALE, name="observed"),
        Series("points", expected, rows, INK, 7, name="expected"),
    ]
    return Chart(Axis("Zeros (% of the group's cells)"), Axis(names=labels), series)
