"""report.html: one page that needs no network."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib
import pandas as pd
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from zicheck.outputs import wording
from zicheck.outputs.names import printable, shortened
from zicheck.outputs.sections import summary_sections
from zicheck.ranking import ranked_genes
from zicheck.report import plots
from zicheck.report.html import render
from zicheck.result import Result

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "zicheck",  # equal results give equal pages
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # else every tick label is measured to place an empty title
    "axes.formatter.useoffset": False,
    "path.simplify": False,
}
_PI_GENES = 20
_WIDE = 10.2  # inches across the page
# Column, heading, and decimals; or None for text.
_GENE_COLUMNS = (
    ("gene", "Gene", None),
    ("verdict", "Verdict", None),
    ("cause", "Simpler cause", None),
    ("observed_zeros", "Observed zeros", 0),
    ("expected_zeros", "Expected zeros", 1),
    ("excess_points", "Gap (points)", 2),
    ("d0", "D0", 2),
    ("pi", "pi", 3),
    ("pi_low", "pi low", 3),
    ("pi_high", "pi high", 3),
    ("q", "q", -1),
)


@dataclass(frozen=True)
class Picture:
    title: str
    svg: Markup
    reading: str = ""


def report_html(result: Result) -> str:
    summary, tables = result.summary, result.tables
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        # The browser sets the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        pictures = {
            "overall": _overall(result),
            "groups": _groups(tables["groups"]),
            "pi": _pi(tables["genes"]),
            "rootograms": _rootograms(result),
        }
    verdict, used, *details, next_step = summary_sections(result)
    return render(
        "report.html",
        summary=summary,
        opening=[verdict, used, next_step],
        details=sorted(details, key=lambda section: not section.items),
        gene_table=_gene_table(tables["genes"]),
        **pictures,
    )


def _svg(
    draw: Callable[..., None],
    *data: Any,
    size: tuple[float, float],
    left: float = 0.65,
    bottom: float = 0.5,
    top: float = 0.08,
) -> Markup:
    """Sizes are in inches. With fixed margins and label positions, a figure is drawn only once."""
    width, height = size
    figure = Figure(figsize=size, frameon=False)
    across, up = width - left - 0.2, height - bottom - top
    ax = figure.add_axes((left / width, bottom / height, across / width, up / height))
    ax.xaxis.set_label_coords(0.5, (0.2 - bottom) / up)
    ax.yaxis.set_label_coords(-0.45 / across, 0.5)
    draw(ax, *data)
    page = io.StringIO()
    unstamped = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.set_dpi(200)  # of crowded points, which are kept as an image
    FigureCanvasSVG(figure).print_svg(page, metadata=unstamped)
    text = page.getvalue()
    return Markup(text[text.index("<svg") :])


def _rows_svg(
    draw: Callable[..., None], rows: pd.DataFrame, names: pd.Series, width: float = 5
) -> Markup:
    longest = max(len(shortened(name, plots.LABEL_LENGTH)) for name in names)
    return _svg(draw, rows, size=(width, 0.7 + 0.19 * len(rows)), left=0.25 + 0.08 * longest)


def _overall(result: Result) -> list[Picture]:
    summary = result.summary
    genes, cells = result.tables["genes"], summary["input"]["cells"]
    return [
        Picture(
            "Each gene",
            _svg(plots.gene_zeros, genes, cells, size=(5, 3.7)),
            "A gene above the line has more zeros than the decoder expects; only for a triangle "
            "does that survive refitting the NB.",
        ),
        Picture(
            "All genes together",
            _svg(plots.replicates, summary, size=(5, 3.7)),
            "The bars are data sets simulated from the decoder. With many cells even a trivial "
            "gap falls outside them, so read its size on the axis.",
        ),
    ]


def _groups(groups: pd.DataFrame) -> list[Picture]:
    pictures = []
    for by, total in groups[groups["entries"] > 0]["by"].value_counts(sort=False).items():
        rows = plots.shown_groups(groups, str(by))
        title = f"By {plots.grouping_words(str(by))}"
        title += f": the {len(rows)} furthest of {total:,} groups" if total > len(rows) else ""
        lesson = {
            "mean": "A trend with the mean points to the dispersion or to the means themselves.",
            "library": "A trend with depth points to how the decoder handles library size.",
        }.get(str(by), "A group far from the others is one that the decoder describes badly.")
        pictures.append(Picture(title, _rows_svg(plots.residuals, rows, rows["group"]), lesson))
    return pictures


def _pi(genes: pd.DataFrame) -> list[Picture]:
    rows = plots.shown_pi(genes, _PI_GENES)
    if rows.empty:
        return []
    title = f"The {len(rows)} genes with most evidence" if len(genes) > len(rows) else ""
    reading = (
        "Lines are 95% intervals; triangles mark an excess, circles none, and squares cannot "
        "tell. Among many genes some intervals miss 0 by chance, so an excess also needs a small q."
    )
    return [Picture(title, _rows_svg(plots.pi_intervals, rows, rows["gene"], _WIDE), reading)]


def _rootograms(result: Result) -> list[Picture]:
    if "frequencies" not in result.tables:
        return []
    genes = ranked_genes(result.tables["genes"]).drop_duplicates("gene").set_index("gene")
    pictures = []
    for table in plots.frequency_tables(result.tables["frequencies"]):
        name = table["gene"].iloc[0]
        verdict, cause = genes.loc[name, ["verdict", "cause"]]
        title = f"{name}: {verdict.replace('_', ' ')}"
        title += (
            f"; its surplus of zeros is explained by {wording.cause_words(cause)}"
            if isinstance(cause, str)
            else ""
        )
        svg = _svg(plots.rootogram, table, size=(_WIDE, 1.9), bottom=0.26, top=0.22)
        pictures.append((genes.index.get_loc(name), Picture(title, svg)))
    return [picture for _, picture in sorted(pictures, key=lambda pair: pair[0])]


def _gene_table(genes: pd.DataFrame) -> list[dict[str, Any]]:
    """Rounded columns for the page's script, which shows a screenful of rows at a time."""
    genes = ranked_genes(genes)
    columns = []
    for key, heading, decimals in _GENE_COLUMNS:
        present = genes[key].dropna()
        if decimals is None:
            present = present.map(printable)
        elif decimals < 0:
            present = present.map("{:.2g}".format).astype(float)
        elif decimals:
            present = present.round(decimals)
        values = present.astype(object).reindex(genes.index)
        shown = values.where(values.notna(), None).tolist()
        columns.append({"heading": heading, "decimals": decimals, "values": shown})
    return columns
