"""report.html of a batch: the samples side by side, each linked to its own report."""

import os
from typing import Any
from urllib.parse import quote

import pandas as pd

from zicheck.outputs.advice import Advice, advise
from zicheck.outputs.answers import Tone
from zicheck.outputs.listings import SAMPLE_HEADER, batch_headline, sample_fields
from zicheck.outputs.names import printable
from zicheck.outputs.wording import Summary
from zicheck.report.chart import BLUE, GREY, ORANGE, VERMILION, Axis, Chart, Series
from zicheck.report.html import render
from zicheck.report.labels import path_hider
from zicheck.report.parts import Field, Figure, Table
from zicheck.version import __version__

_TONE_MARKS: dict[Tone, dict[str, Any]] = {
    Tone.GOOD: {"name": "all clear", "colour": BLUE, "marker": "circle"},
    Tone.UNSURE: {"name": "unsure", "colour": GREY, "marker": "circle"},
    Tone.WARNING: {"name": "worth a look", "colour": ORANGE, "marker": "square"},
    Tone.BAD: {"name": "needs action", "colour": VERMILION, "marker": "triangle"},
}
_NOTES = (
    "Depth is the mean total count of a cell. Theta is the median gene's inverse dispersion: the "
    "lower, the noisier. The surplus is observed minus expected zeros, in percentage points. "
    "Deeper and larger samples show more genes with extra zeros, as more can be judged.",
)


def batch_html(samples: pd.DataFrame, summaries: list[Summary]) -> str:
    """`samples` is the table of samples.tsv, with a row for each of the `summaries`."""
    is_checked = (samples["status"] == "ok").to_numpy()
    advice = [advise(summary) for summary, ok in zip(summaries, is_checked, strict=True) if ok]
    checked = samples[is_checked].assign(
        link=[f"{quote(os.fsencode(name))}/report.html" for name in samples["sample"][is_checked]],
        tone=[item.tone for item in advice],
    )
    rows: list[list[str | Field]] = [
        [Field(row["sample"], row["link"], item.tone.name.lower()), *sample_fields(row)]
        for row, item in zip(checked.to_dict("records"), advice, strict=True)
    ]
    figures = _figures(checked)
    return render(
        "batch.html",
        path_hider(summaries),
        version=__version__,
        headline=batch_headline(samples),
        tone=max(item.tone for item in advice) if is_checked.all() else Tone.BAD,
        failed=samples[~is_checked].to_dict("records"),
        news=_shared_news(checked, advice),
        table=Table("Samples", SAMPLE_HEADER, rows, _NOTES),
        figures=figures,
        data={"sample": "samples", "figures": figures},
    )


def _shared_news(checked: pd.DataFrame, advice: list[Advice]) -> list[tuple[Advice, list[Field]]]:
    """Each headline and next step once, the worst first, with the samples that have it."""
    news: dict[Advice, list[Field]] = {}
    for name, link, item in zip(checked["sample"], checked["link"], advice, strict=True):
        news.setdefault(Advice(item.headline, item.tone, item.step), []).append(Field(name, link))
    return sorted(news.items(), key=lambda pair: -pair[0].tone)


def _figures(checked: pd.DataFrame) -> list[Figure]:
    if len(checked) < 2:
        return []

    def against_depth(values: pd.Series, axis: Axis) -> list[Chart]:
        series = [
            Series(
                "points",
                rows["depth"].to_numpy(float),
                values[rows.index].to_numpy(float),
                size=10,
                tips=[printable(name) for name in rows["sample"]],
                links=rows["link"].tolist(),
                **mark,
            )
            for tone, mark in _TONE_MARKS.items()
            if len(rows := checked[checked["tone"] == tone])
        ]
        return [Chart(Axis("Depth (counts per cell)", log=True), axis, series)]

    judged = checked["genes_assessed"].astype(float)
    share = 100 * checked["genes_excess"].astype(float) / judged.where(judged > 0)
    return [
        Figure(
            "zeros",
            "Zeros against depth",
            "Shallow samples have more zeros under any model. Click a sample for its report.",
            against_depth(100 * checked["zero_fraction"], Axis("Zeros (% of all counts)")),
        ),
        Figure(
            "excess",
            "Extra zeros against depth",
            "Of the genes that could be judged. Compare samples of like depth.",
            against_depth(share, Axis("Genes with extra zeros (%)")),
        ),
    ]
