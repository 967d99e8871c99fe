"""The sentences and number formats that terminal, report and notebook share.

An excess is more zeros than an NB allows, never a mechanism; a tail is never a p-value.
"""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import pandas as pd

from zicheck.findings import DECODER_ALONE

Summary = dict[str, Any]

FAMILY_NAMES = {
    "poisson": "Poisson",
    "nb": "NB",
    "zip": "ZIP",
    "zinb": "ZINB",
    "hurdle_poisson": "hurdle Poisson",
    "hurdle_nb": "hurdle NB",
}
# What each finding says, in a few words that stand beside its code.
FINDING_TITLES = {
    "dispersion_convention": "The dispersion looks inverted",
    "unused_pi": "The model's pi was not used",
    "pi_sigmoid_twice": "The model's pi looks transformed twice",
    "pi_above_zero_rate": "The model's pi looks reversed",
    "total_misfit": "The means have the wrong scale",
    "impossible_counts": "The model forbids some counts",
    "empty_droplets": "The file holds empty droplets",
    "corrected_counts": "The counts look corrected, not raw",
    "padded_genes": "Padded genes were left out",
    "cells_with_extra_zeros": "Some cells may be damaged",
    "unused_annotation": "An annotation may explain them",
    "unconfirmed_zeros": "The model may have memorised zeros",
    "means_misfit": "The predicted means are off",
    "dispersion_misfit": "The dispersion is off",
    "library_misfit": "Sequencing depth is mishandled",
    "group_misfit": "Groups of cells differ",
    "structure_misfit": "Cell states are missed",
    "frequency_misfit": "Count frequencies are off",
    "range_misfit": "Zeros are off at some means",
    "heavy_tail": "Very large counts are too common",
    "too_many_zeros": "Zeros are commoner than predicted",
    "too_few_zeros": "Zeros are rarer than predicted",
    "held_out_gap": "Held-out data fit worse",
    "unequal_exposure": "Depths differ too much for moment fits",
}
GAIN_STEPS = {
    "nb_over_poisson": "NB over Poisson",
    "zinb_over_nb": "ZINB over NB",
    "heavy_tail_over_nb": "Heavier tail over NB",
}
GENE_VERDICT_WORDS = {
    "excess": "extra zeros",
    "no_excess": "no excess",
    "cannot_tell": "cannot tell",
}
VERDICT_WORDS = {
    "no_excess": "none found",
    "isolated_excess": "in a few genes",
    "widespread_excess": "in many genes",
    "cannot_tell": "cannot tell",
}
_CAUSES = {
    "mean": "a wrong mean",
    "dispersion": "a wrong dispersion",
    "library_size": "sequencing depth",
    "cell_structure": "cell states",
    DECODER_ALONE: "the model alone",
}
_REASONS = {
    "too_few_counts": "too few counts to test",
    "wide_interval": "pi could be small or large",
    "heavy_tail": "a heavy tail could hide extra zeros",
    "small_excess": "significant, but too small to matter",
    "unconfirmed": "the model and the other genes disagree",
    "unknown_depth": "the cells' depth is not known",
}
_GROUPINGS = {"mean": "predicted mean", "library": "library size"}
_TRAINED_ON = {
    "all": "The model was fitted to these same cells, which flatters it.",
    "none": "The model was trained on none of these cells.",
    "some": "The model was trained on all but the held-out {unit}.",
    "unknown": "Whether the model was trained on these cells is not known (see --held-out).",
}
DIAGNOSTIC = (
    "D0 is the gap in standard deviations, so with many counts even a trivial gap gives a large "
    "one. D0 and the tails describe this model; they are not tests of zero inflation."
)
MEANING_OF_EXCESS = (
    "Extra zeros are more zeros than any NB with these means allows. Biology can give them as well "
    "as technique. Finding none puts no bound on lost molecules, which an NB can absorb."
)
MEANING_OF_PI = (
    "pi is the ZINB's mixture weight: the chance that a cell's count is zero, whatever the NB part "
    "would have given. Many of those counts would be zero anyway, so pi can be far larger than "
    "the surplus of zeros."
)
_LARGEST_PLAIN = 1e6  # a signed number past this is written with an exponent


def number(value: Any, form: str = ",.0f") -> str:
    return "-" if pd.isna(value) else format(value, form)


def amount(value: Any) -> str:
    """An expected number of zeros: decimals only where they matter."""
    return number(value, ",.0f" if pd.isna(value) or value >= 1000 else ".1f")


def signed(value: Any) -> str:
    return number(value, "+z.2f" if pd.isna(value) or abs(value) < _LARGEST_PLAIN else "+.3g")


def tail(value: Any) -> str:
    return "<1e-12" if not pd.isna(value) and value < 1e-12 else number(value, ".2g")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tally(counts: Iterable[tuple[str, int]]) -> str:
    ranked = sorted(counts, key=lambda pair: -pair[1])
    return ", ".join(f"{name} ({count:,})" for name, count in ranked if count)


def cause_words(cause: str) -> str:
    return _CAUSES.get(cause) or f"groups of {annotation_title(cause.removeprefix('group:'))}"


def reason_words(reason: str) -> str:
    return _REASONS.get(reason) or reason.replace("_", " ")


def finding_title(code: str) -> str:
    return FINDING_TITLES.get(code) or code.replace("_", " ").capitalize()


def verdict_in_words(verdict: str) -> str:
    return f"{VERDICT_WORDS[verdict]} ({verdict})"


def annotation_title(by: str) -> str:
    """A grouping's name; for an annotation given as `FILE:column`, the column."""
    file, _, column = by.rpartition(":")
    if "." in file or "/" in file:
        return column
    return _GROUPINGS.get(by) or (PurePath(by).name if PurePath(by).is_absolute() else by)


def causes_in_words(summary: Summary) -> list[str]:
    """The genes whose surplus of zeros has a simpler cause, and so is no excess."""
    causes = dict(summary["assessment"]["causes"])
    doubted, lines = causes.pop(DECODER_ALONE, 0), []
    if genes := sum(causes.values()):
        other = "other gene" if summary["gene_verdicts"]["excess"] else "gene"
        listed = tally((cause_words(name), count) for name, count in causes.items())
        lines.append(
            f"In {counted(genes, other)}, zeros that the model did not predict have a simpler "
            f"cause, and do not count as extra: {listed}."
        )
    if doubted:
        lines.append(
            f"In {counted(doubted, 'gene')}, nothing but the model itself explains the zeros."
        )
    return lines


def annotations_used(summary: Summary) -> list[str]:
    roles = {"labels": "labels", "number": "a number"}
    entered = summary.get("annotations", {})
    listed = ", ".join(f"{annotation_title(name)} as {roles[entered[name]]}" for name in entered)
    return [f"Used {listed}."] if listed else []


def input_notes(summary: Summary) -> list[str]:
    return [note.rstrip(".") + "." for note in summary["input"]["notes"]]


def data_size(summary: Summary) -> str:
    data = summary["input"]
    return f"{counted(data['cells'], 'cell')} × {counted(data['genes'], 'gene')}"


def checked_in_brief(summary: Summary) -> str:
    decoder = summary["decoder"]
    model = f"{FAMILY_NAMES[decoder['family']]}, {decoder['description'].rstrip('.')}"
    model = "built-in, from the counts alone" if decoder["source"] == "builtin" else model
    return f"{data_size(summary)} (counts: {summary['input']['counts']}). Model: {model}."


def data_used(summary: Summary) -> str:
    data = summary["input"]
    counts = f"Data: {data_size(summary)}, counts {data['counts']} of {data['file']}."
    return " ".join([counts, *input_notes(summary), *annotations_used(summary)])


def decoder_used(summary: Summary) -> str:
    decoder = summary["decoder"]
    latent = "Latent states are held fixed."
    if decoder["latent"] == "posterior":
        draws = f" ({counted(decoder['draws'], 'draw')})" if decoder["draws"] else ""
        latent = f"Latent states are drawn from the posterior{draws}."
    unit = summary.get("held_out", {}).get("unit", "cells")
    trained = _TRAINED_ON[decoder["trained_on"]].format(unit=unit)
    described = decoder["description"].rstrip(".")
    return f"Model: {FAMILY_NAMES[decoder['family']]}; {described}. {latent} {trained}"


def zeros_in_words(summary: Summary) -> str:
    zeros = summary["zeros"]
    observed, expected = (zeros[key] / (zeros["entries"] or 1) for key in ("observed", "expected"))
    return (
        f"{observed:.2%} of the counts are zero and the model expects {expected:.2%}: "
        f"a gap of {signed(zeros['excess_points'])} percentage points."
    )


def replicates_in_words(summary: Summary) -> str:
    simulation, observed = summary["simulation"], summary["zeros"]["observed"]
    low, high = simulation["low"], simulation["high"]
    place = "below" if observed < low else "above" if observed > high else "inside"
    side = "lower" if simulation["lower_tail"] < simulation["upper_tail"] else "upper"
    replicates = counted(simulation["replicates"], "simulated data set")
    return (
        f"The total is {place} the central 95% of {replicates}, {number(low)} to {number(high)} "
        f"({side} tail {tail(simulation[f'{side}_tail'])})."
    )
