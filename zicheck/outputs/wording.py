"""The sentences and number formats that terminal, report and notebook share.

An excess is more zeros than an NB allows, never a mechanism; a tail is never a p-value.
"""

from collections.abc import Iterable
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
_HEADLINES = {
    "no_excess": "The negative binomial (NB) explains the zeros",
    "isolated_excess": "{genes} more zeros than the negative binomial (NB) allows",
    "widespread_excess": "Many genes have more zeros than the negative binomial (NB) allows",
    "cannot_tell": "Too little to tell whether the negative binomial (NB) explains the zeros",
}
_CAUSES = {
    "mean": "the mean",
    "dispersion": "the dispersion",
    "library_size": "library size",
    "cell_structure": "cell structure",
    DECODER_ALONE: "the decoder alone",
}
_SYMPTOMS = ("too_many_zeros", "held_out_gap")  # findings that name nothing to repair
_TRAINED_ON = {
    "all": "The model was fitted to these same cells, which flatters it.",
    "none": "The model was trained on none of these cells.",
    "some": "The model was trained on all but the held-out {unit}.",
    "unknown": "Whether the model was trained on these cells is not known (see --held-out).",
}
DIAGNOSTIC = (
    "D0 is the gap in standard deviations, so with many counts even a trivial gap gives a large "
    "one. D0 and tails are diagnostics of this decoder, not tests of zero inflation."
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
    return _CAUSES.get(cause) or f"groups of {cause.removeprefix('group:')}"


def _genes_have(count: int) -> str:
    return f"{counted(count, 'gene')} {'has' if count == 1 else 'have'}"


def headline(summary: Summary) -> str:
    verdict, excess = summary["verdict"], summary["gene_verdicts"]["excess"]
    return f"{_HEADLINES[verdict].format(genes=_genes_have(excess))} ({verdict})"


def answer(summary: Summary) -> list[str]:
    """What the verdict says, and on how many genes it rests."""
    assessment, genes = summary["assessment"], summary["input"]["genes"]
    assessed, excess = assessment["assessed"], summary["gene_verdicts"]["excess"]
    simpler = dict(assessment["causes"])
    doubted = simpler.pop(DECODER_ALONE, 0)
    text = f"{assessed:,} of {counted(genes, 'gene')} could be assessed"
    text += "." if assessed == genes else "; for the rest the counts cannot tell."
    if excess:
        text += (
            f" In {counted(excess, 'gene')} the excess survives refitting the NB. That does not "
            "say why: biology can give such zeros as well as technique."
        )
    elif summary["verdict"] == "no_excess":
        text += (
            " None has more zeros than a refitted NB allows. That puts no bound on lost "
            "molecules, which an NB can absorb."
        )
    elif assessed and not doubted:
        text += " No excess was seen, but that is too few genes for a verdict on the whole."
    if doubted:
        text += f" {_genes_have(doubted)} zeros that nothing but the decoder explains."
    if causes := tally((cause_words(name), count) for name, count in simpler.items()):
        return [text, f"Genes with a simpler cause for surplus zeros: {causes}."]
    return [text]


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
        f"a gap of {signed(zeros['excess_points'])} percentage points."
    )


def replicates_in_words(summary: Summary) -> str:
    simulation, observed = summary["simulation"], summary["zeros"]["observed"]
    low, high = simulation["low"], simulation["high"]
    place = "below" if observed < low else "above" if observed > high else "inside"
    side = "lower" if simulation["lower_tail"] < simulation["upper_tail"] else "upper"
    replicates = counted(simulation["replicates"], "replicate")
    return (
        f"The total is {place} the central 95% of {replicates}, {number(low)} to {number(high)} "
        f"({side} tail {tail(simulation[f'{side}_tail'])})."
    )


def next_step(summary: Summary) -> str:
    verdict, decoder = summary.get("verdict"), summary.get("decoder", {})
    if verdict is None:
        return "This alone does not show zero inflation. `zicheck check` gives a verdict."
    own_model = decoder["source"] != "builtin"
    versus = "with some cells held out, and compare the two checks with `zicheck versus`."
    groups = summary.get("within", {}).get("groups", {})
    most = max((group["gene_verdicts"]["excess"] for group in groups.values()), default=0)
    if most > summary["gene_verdicts"]["excess"]:
        step = (
            f"More genes have an excess within a group of {summary['within']['by']} than over "
            "all cells, which dilute it. within.tsv names them: see what sets that group apart."
        )
    elif verdict == "cannot_tell" and DECODER_ALONE in summary["assessment"]["causes"]:
        step = "Run again with --model builtin, which never shows a gene its own counts."
    elif verdict == "cannot_tell":
        step = (
            "Read the genes' own verdicts and intervals. A verdict on the whole needs at least "
            "20 genes that can be assessed: more genes, more cells or deeper counts."
        )
    elif verdict == "no_excess" and decoder["family"] == "zinb":
        step = f"These zeros give no reason for a ZINB decoder. Train an NB one too, {versus}"
    elif verdict == "no_excess":
        step = "Keep the NB: these zeros give no reason for a zero-inflated model."
    elif verdict == "isolated_excess" and groups:
        step = "See how other families fit these genes (`zicheck compare --genes NAME`)."
    elif verdict == "isolated_excess":
        step = (
            "Rule out any known donor, batch or cell type not yet given (--by ANNOTATION). Then "
            "see whether the excess sits in one group (--within ANNOTATION), and how other "
            "families fit it (`zicheck compare --genes NAME`)."
        )
    else:
        rule_out = "--by" if own_model else "--covariates"
        step = (
            f"Rule out any known batch or cell type not yet given ({rule_out} ANNOTATION). "
            f"If the excess stays, train both an NB and a ZINB model, {versus}"
        )
    faults = [found["code"] for found in summary["findings"] if found["code"] not in _SYMPTOMS]
    if own_model and faults:
        return f"{step} To improve the decoder, start with {faults[0]}."
    return step
