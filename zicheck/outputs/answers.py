"""The answers to the three questions of a check, in plain words.

A result saved by an earlier version lacks the likelihood, the fit and the cells' verdicts.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import pandas as pd

from zicheck.errors import listing
from zicheck.outputs import wording
from zicheck.outputs.names import shortened
from zicheck.outputs.wording import Summary, amount, counted, number, signed
from zicheck.ranking import ranked_genes
from zicheck.result import ResultData

_NAMED = 3  # genes or groups in one sentence
_NAME_LENGTH = 30
_ENSEMBL_ID = re.compile(r"ENS[A-Z]*\d{6}")
_LIKELIHOODS = {"poisson": "Poisson", "nb": "Negative binomial", "zinb": "Zero-inflated NB"}
# The findings that say where extra zeros are; the others are about the fit.
_LOCATION_FINDINGS = ("cells_with_extra_zeros", "unused_annotation", "unconfirmed_zeros")


class Tone(IntEnum):
    """How bad a piece of news is, which sets its colour."""

    GOOD = 0
    UNSURE = 1
    WARNING = 2
    BAD = 3


@dataclass(frozen=True)
class Answer:
    question: str
    words: str
    code: str  # the same answer as scripts see it
    tone: Tone
    evidence: list[str]
    extras: Sequence[str] = ()  # what a crowded screen can do without


def three_answers(result: ResultData, repair_first: bool) -> tuple[Answer, Answer, Answer]:
    """With `repair_first`, the next step is a repair, after which no ZINB may be needed."""
    summary, genes = result.summary, result.tables["genes"]
    return _likelihood(summary, genes, repair_first), _fit(summary), _location(summary, genes)


def recommended(summary: Summary) -> str | None:
    return summary.get("likelihood", {}).get("recommended")


def flagged_cells(summary: Summary) -> int:
    return summary.get("cell_verdicts", {}).get("excess", 0)


def special_groups(summary: Summary) -> list[str]:
    """The groups of --within whose excess is beyond chance, the strongest first."""
    return summary.get("within", {}).get("special", [])


def has_own_model(summary: Summary) -> bool:
    return summary["decoder"]["source"] != "builtin"


def poor_fit_reasons(summary: Summary) -> list[str]:
    """Finding codes. An earlier version did not grade them, so all of its misfits count."""
    return summary.get("decoder_fit_reasons", misfit_codes(summary))


def misfit_codes(summary: Summary) -> list[str]:
    return [code for code in by_question(finding_codes(summary))[1] if code != "padded_genes"]


def needs_richer_likelihood(summary: Summary) -> bool:
    order = list(_LIKELIHOODS)
    wanted, given = recommended(summary) or "poisson", summary["decoder"]["family"]
    return order.index(wanted) > order.index(given)


def finding_codes(summary: Summary) -> list[str]:
    return list(dict.fromkeys(finding["code"] for finding in summary["findings"]))


def by_question(codes: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The findings that belong under each of the three questions."""
    located = [code for code in codes if code in _LOCATION_FINDINGS]
    return [], [code for code in codes if code not in located], located


def familiar_names(genes: pd.DataFrame) -> list[str]:
    """The genes' names, with the symbol in place of an Ensembl id where the file has both."""
    aliases = genes["alias"].fillna("") if "alias" in genes else genes["gene"]
    pairs = zip(genes["gene"], aliases, strict=True)
    return [alias if alias and _ENSEMBL_ID.match(name) else name for name, alias in pairs]


def some_names(names: list[str]) -> str:
    return listing((shortened(name, _NAME_LENGTH) for name in names), _NAMED)


def likelihood_tone(summary: Summary) -> Tone:
    if needs_richer_likelihood(summary):
        return Tone.WARNING
    return Tone.GOOD if summary.get("likelihood", {}).get("decisive") else Tone.UNSURE


def location_tone(summary: Summary) -> Tone:
    if summary["verdict"] == "widespread_excess" and summary["decoder"]["family"] != "zinb":
        return Tone.BAD
    if summary["gene_verdicts"]["excess"] or flagged_cells(summary) or special_groups(summary):
        return Tone.WARNING
    return Tone.GOOD if summary["verdict"] == "no_excess" else Tone.UNSURE


def gain_in_words(gain: Summary) -> str:
    size = abs(gain["per_cell"])
    form = ",.0f" if size >= 100 else "z.1f" if size >= 10 else "z.2f" if size >= 0.1 else "z.3f"
    return f"{number(gain['per_cell'], form)}±{number(gain['standard_error'], form)}"


def _likelihood(summary: Summary, genes: pd.DataFrame, repair_first: bool) -> Answer:
    question, tone = "Which likelihood should I use?", likelihood_tone(summary)
    if not (family := recommended(summary)):
        evidence = ["Run the check again for a recommendation."]
        return Answer(question, "Not in this result", "", tone, evidence)
    likelihood = summary["likelihood"]
    evidence = [
        f"Log-likelihood gained per cell: NB over Poisson "
        f"{gain_in_words(likelihood['gains']['nb_over_poisson'])}, ZINB over NB "
        f"{gain_in_words(likelihood['gains']['zinb_over_nb'])}."
    ]
    if family == "zinb":
        number_of_genes = likelihood["genes_with_half_of_zinb_gain"]
        only = "only " * likelihood["zinb_gain_in_few_genes"]
        evidence.append(
            f"Half the ZINB's gain is in {only}{counted(number_of_genes, 'gene')}, led by "
            f"{some_names(familiar_names(genes.nlargest(1, 'zinb_gain')))}."
        )
    if not likelihood["decisive"]:
        evidence.append("The counts are too few to be sure.")
    if family == "zinb" and repair_first:
        evidence.append("The next step may remove that gain.")
        return Answer(question, f"{_LIKELIHOODS[family]}, for now", family, tone, evidence)
    evidence.append(f"In scvi-tools: `{likelihood['setting']}`.")
    return Answer(question, _LIKELIHOODS[family], family, tone, evidence)


def _fit(summary: Summary) -> Answer:
    zeros = summary["zeros"]
    evidence = [
        f"{number(zeros['observed'])} zeros observed, {amount(zeros['expected'])} expected: "
        f"{signed(zeros['excess_points'])} percentage points (D0 {signed(zeros['d0'])})."
    ]
    words, tone = "Yes", Tone.GOOD
    if poor_fit_reasons(summary):
        words, tone = "No", Tone.BAD
    elif misfit_codes(summary):
        words, tone = "Mostly", Tone.WARNING
    code = summary.get("decoder_fit", "")
    return Answer("Does the model fit the counts?", words, code, tone, evidence)


def _location(summary: Summary, genes: pd.DataFrame) -> Answer:
    excess, cells = summary["gene_verdicts"]["excess"], flagged_cells(summary)
    assessment, groups = summary["assessment"], special_groups(summary)
    places = [counted(excess, "gene")] * bool(excess) + [counted(cells, "cell")] * bool(cells)
    places += [counted(len(groups), "group")] * bool(groups)
    words = "None found" if summary["verdict"] == "no_excess" else "Cannot tell"
    evidence = [
        f"{assessment['assessed']:,} of {counted(summary['input']['genes'], 'gene')} "
        "could be judged."
    ]
    if summary["verdict"] == "cannot_tell" and assessment["assessed"]:
        evidence.append("None of them has extra zeros, but that does not clear the whole.")
    if excess:
        clearest = ranked_genes(genes[genes["verdict"] == "excess"])
        evidence.insert(0, f"Genes: {some_names(familiar_names(clearest))}.")
    if cells and excess:
        left = counted(summary["genes_excess_without_flagged_cells"], "gene")
        evidence.append(f"Without those cells: {left}.")
    if groups:
        by = wording.annotation_title(summary["within"]["by"])
        evidence.append(f"Standing out in {shortened(by, _NAME_LENGTH)}: {some_names(groups)}.")
    extras = ["No cell stands out."] * ("cell_verdicts" in summary and not cells)
    if outliers := assessment["set_aside"]:
        extras.append(f"Set aside: {counted(outliers, 'outlying count')}.")
    if places:
        words = "In " + " and ".join(filter(None, [", ".join(places[:-1]), places[-1]]))
    question, tone = "Where are the extra zeros?", location_tone(summary)
    return Answer(question, words, summary["verdict"], tone, evidence, extras)
