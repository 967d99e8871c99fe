"""The figure of `versus --out`: each run's difference from the best, and its two parts."""

import io
import warnings

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zicheck.outputs.names import printable
from zicheck.outputs.versus import PARTS, Comparison, ranking_table
from zicheck.outputs.wording import FAMILY_NAMES

_FAMILY_STYLES = {"poisson": ("#009e73", "s"), "nb": ("#0072b2", "o"), "zinb": ("#d55e00", "D")}
_PART_COLOURS = {"from_means": "#b0b0b0", "from_likelihood": "#332288"}
_NAME_LENGTH = 40
_MOST_INCHES = 100


def ranking_png(comparison: Comparison, software: str) -> bytes:
    table, image = ranking_table(comparison), io.BytesIO()
    has_split = table["from_means"].notna().any()
    height = min(1.8 + 0.3 * len(table), _MOST_INCHES)
    figure = Figure((6 + 4 * has_split, height), dpi=150, layout="constrained")
    panels = figure.subplots(1, 1 + int(has_split), sharey=True, squeeze=False)[0]
    difference, error = table[["difference", "standard_error"]].to_numpy(float).T
    for family, (colour, marker) in _FAMILY_STYLES.items():
        if len(rows := np.flatnonzero(table["family"] == family)):
            style = {"fmt": marker, "color": colour, "label": FAMILY_NAMES[family]}
            panels[0].errorbar(difference[rows], rows, xerr=2 * error[rows], **style)
    _finish(panels[0], f"On {PARTS[comparison['ranked_on']]}, with two standard errors")
    if has_split:
        for shift, (part, colour) in zip((-0.2, 0.2), _PART_COLOURS.items(), strict=True):
            values, label = table[part].to_numpy(float), part.replace("_", " the ")
            panels[1].barh(table.index + shift, values, 0.4, color=colour, label=label)
        _finish(panels[1], "Its two parts, on all cells")
    # Paths differ at their ends, so that is what a long name keeps.
    names = [printable(name) for name in table["name"]]
    names = [name if len(name) <= _NAME_LENGTH else f"…{name[-_NAME_LENGTH:]}" for name in names]
    panels[0].set_yticks(table.index, names, parse_math=False)
    panels[0].set_ylim(len(table) - 0.4, -0.6)
    if recommended := comparison["recommended"]:
        figure.suptitle(f"Recommended likelihood: {FAMILY_NAMES[recommended]}")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of missing glyphs
        figure.savefig(image, format="png", metadata={"Software": software})
    return image.getvalue()


def _finish(panel: Axes, title: str) -> None:
    panel.axvline(0, color="black", linewidth=0.8, zorder=0)
    panel.set_title(title, fontsize=10)
    panel.set_xlabel("Log-likelihood per cell, minus the best run's")
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False)
