"""The sentences and number formats that terminal, report and notebook share.

An excess is more zeros than an NB allows, never a mechanism; a tail is never a p-value.
"""

from collections.abc import Iterable
from typing import Any

import pandas as pd

Summary = dict[str, Any]

FAMILY_NAMES = {
    "poisson": "Poisson",
    "nb": "NB",
    "zip": "ZIP",
    "zinb": "ZINB",
    "hurdle_poisson": "hurdle Poisson",
    "hurdle_nb": "hurdle NB",
}
HEADLINES = {
    "no_excess": "The negative binomial explains the zeros",
    "isolated_excess": "The negative binomial explains the zeros of most genes, but not all",
    "widespread_excess": "Many genes have more zeros than the negative binomial allows",
    "cannot_tell": "These data cannot tell whether the negative binomial explains the zeros",
}
_CAUSES = {
    "mean": "a misfit mean",
    "dispersion": "a misfit dispersion",
    "library_size": "library size",
    "cell_structure": "cell structure",
}
_TRAINED_ON = {
    "all": "The model was fitted to these same cells, which flatters it.",
    "some": "The model was trained on all but the held-out {unit}.",
    "unknown": "Whether the model was trained on these cells is not known (see --held-out).",
}
DIAGNOSTIC = (
    "The gap is observed minus expected zeros, and D0 is the gap in standard deviations. D0 and "
    "tails are diagnostics of this decoder, not tests of zero inflation."
)


def number(value: Any, form: str = ",.0f") -> str:
    return "-" if pd.isna(value) else format(value, form)


def amount(value: Any) -> str:
    """An expected number of zeros: decimals only where they matter."""
    return number(value, ",.0f" if pd.isna(value) or value >= 1000 else ".1f")


def signed(value: Any) -> str:
    return number(value, "+z.2f")


def tail(value: Any) -> str:
    return "<1e-12" if not pd.isna(value) and value < 1e-12 else number(value, ".2g")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tally(counts: Iterable[tuple[str, int]]) -> str:
    ranked = sorted(counts, key=lambda pair: -pair[1])
    return ", ".join(f"{name} ({count:,})" for name, count in ranked if count)


def cause_words(cause: str) -> str:
    return _CAUSES.get(cause) or cause.removeprefix("group:")


def answer(summary: Summary) -> list[str]:
    """What the verdict says, and on how many genes it rests."""
    assessment, genes = summary["assessment"], summary["input"]["genes"]
    assessed, excess = assessment["assessed"], summary["gene_verdicts"]["excess"]
    text = f"{assessed:,} of {counted(genes, 'gene')} could be assessed"
    text += "." if assessed == genes else "; for the rest the counts cannot tell."
    if excess:
        text += (
            f" {counted(excess, 'gene')} {'has' if excess == 1 else 'have'} more zeros than a "
            "negative binomial (NB) with these means allows, even after refitting. That does not "
            "say why: biology can give such zeros as well as technique."
        )
    elif summary["verdict"] == "no_excess":
        text += (
            " None has more zeros than a refitted negative binomial (NB) allows. That puts no "
            "bound on lost molecules, which an NB can absorb."
        )
    elif assessed:
        text += " No excess was seen, but that is too few genes for a verdict on the whole."
    causes = tally((cause_words(name), count) for name, count in assessment["causes"].items())
    return [text, f"Genes whose surplus of zeros has a simpler cause: {causes}."][
        : 1 + bool(causes)
    ]


def data_used(summary: Summary) -> str:
    data = summary["input"]
    size = f"{counted(data['cells'], 'cell')} × {counted(data['genes'], 'gene')}"
    notes = [note.rstrip(".") + "." for note in data["notes"]]
    return " ".join([f"Data: {size}, counts {data['counts']} of {data['file']}.", *notes])


def decoder_used(summary: Summary) -> str:
    decoder = summary["decoder"]
    latent = "Latent states are held fixed."
    if decoder["latent"] == "posterior":
        draws = f" ({counted(decoder['draws'], 'draw')})" if decoder["draws"] else ""
        latent = f"Latent states are drawn from the posterior{draws}."
    unit = summary.get("held_out", {}).get("unit", "cells")
    trained = _TRAINED_ON[decoder["trained_on"]].format(unit=unit)
    described = decoder["description"].rstrip(".")
    return f"Decoder: {FAMILY_NAMES[decoder['family']]}; {described}. {latent} {trained}"


def zeros_in_words(summary: Summary) -> str:
    zeros = summary["zeros"]
    observed, expected = (zeros[key] / (zeros["entries"] or 1) for key in ("observed", "expected"))
    return (
        f"{observed:.2%} of the counts are zero and the decoder expects {expected:.2%}: "
        f"{signed(zeros['excess_points'])} percentage points."
    )


def replicates_in_words(summary: Summary) -> str:
    simulation, observed = summary["simulation"], summary["zeros"]["observed"]
    low, high = simulation["low"], simulation["high"]
    place = "below" if observed < low else "above" if observed > high else "inside"
    replicates = counted(simulation["replicates"], "replicate")
    return (
        f"The total lies {place} the central 95% of {replicates}, {number(low)} to {number(high)} "
        f"(upper tail {tail(simulation['upper_tail'])}, lower {tail(simulation['lower_tail'])})."
    )


def next_step(summary: Summary) -> str:
    verdict, decoder = summary.get("verdict"), summary.get("decoder", {})
    if verdict is None:
        return "This alone does not show zero inflation. `zicheck check` gives a verdict."
    own_model = decoder["source"] != "builtin"
    versus = "with some cells held out, and compare the two checks with `zicheck versus`."
    if verdict == "cannot_tell":
        step = (
            "Read the genes' own verdicts and intervals. A verdict on the whole needs at least "
            "20 genes that can be assessed: more genes, more cells or deeper counts."
        )
    elif verdict == "no_excess" and decoder["family"] == "zinb":
        step = f"These zeros give no reason for a ZINB decoder. Train an NB one too, {versus}"
    elif verdict == "no_excess":
        step = "These zeros give no reason for a zero-inflated model."
    elif verdict == "isolated_excess":
        step = (
            "An NB serves the other genes. See whether the excess sits in one batch or cell type "
            "(--within ANNOTATION), and how other families fit it (`zicheck compare --genes`)."
        )
    else:
        rule_out = "--by" if own_model else "--covariates"
        step = (
            f"Rule out known batches and cell types ({rule_out} ANNOTATION). If the excess stays, "
            f"train both an NB and a ZINB model, {versus}"
        )
    if own_model and summary["findings"]:
        first = summary["findings"][0]["code"]
        return f"{step} For this decoder, see to the findings first, starting with {first}."
    return step
