"""A check's headline and its one next step, which follow the worst news and its likeliest cause.

Wrong input, bad cells and a poor model all give extra zeros, and a ZINB would only hide them. So
each comes before the advice to train one.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from zicheck.outputs import answers, wording
from zicheck.outputs.answers import Tone
from zicheck.outputs.wording import FAMILY_NAMES, Summary, counted

_WRONG_INPUT = (
    *("dispersion_convention", "unused_pi", "pi_sigmoid_twice", "pi_above_zero_rate"),
    *("total_misfit", "impossible_counts", "empty_droplets", "corrected_counts"),
)
# A model without extra zeros shows these on counts that have them.
_SYMPTOMS_OF_EXTRA_ZEROS = ("too_many_zeros", "range_misfit", "held_out_gap")
_MANY_CELLS = 0.01  # flagged cells come before other news from this share on
_SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z`])")

# For findings whose message names no command or setting.
_REPAIRS = {
    "means_misfit": "Train the model longer (scvi-tools: raise `max_epochs`), then check again.",
    "dispersion_misfit": "Train longer, with a dispersion for each gene (scvi-tools: "
    '`dispersion="gene"`).',
    "structure_misfit": "Train longer, with more latent dimensions (scvi-tools: raise `n_latent`).",
    "library_misfit": "Scale the means by each cell's total count: `--scale-by-library`.",
    "impossible_counts": "Give the means unrounded, as `--mean ELEMENT`.",
    "pi_above_zero_rate": "Store the probability of an extra zero, and give it as `--pi ELEMENT`.",
    "too_many_zeros": "Run again with `--model builtin` to tell a fault of the model from one of "
    "the counts.",
}


@dataclass(frozen=True)
class Advice:
    headline: str
    tone: Tone
    step: str
    code: str = ""  # of the finding that it rests on
    problem: str = ""  # that finding's first sentence
    background: str = ""  # and those between it and the step


def advise(summary: Summary) -> Advice:
    """The first news in the order of `_NEWS`, in the colour of the worst."""
    news = [item for source in _NEWS for item in source(summary)]
    return replace(news[0], tone=max(item.tone for item in news))


def _findings(summary: Summary, wanted: Callable[[str], bool], tone: Tone) -> Iterator[Advice]:
    for finding in summary["findings"]:
        if wanted(code := finding["code"]):
            *account, step = _SENTENCE_END.split(finding["message"])
            problem, background = " ".join(account[:1]), " ".join(account[1:])
            title = wording.finding_title(code)
            yield Advice(title, tone, _REPAIRS.get(code, step), code, problem, background)


def _wrong_input(summary: Summary) -> Iterator[Advice]:
    yield from _findings(summary, _WRONG_INPUT.__contains__, Tone.BAD)


def _cells(summary: Summary) -> Iterator[Advice]:
    headline = f"{_have(answers.flagged_cells(summary), 'cell')} extra zeros, and may be damaged"
    for found in _findings(summary, "cells_with_extra_zeros".__eq__, Tone.WARNING):
        yield replace(found, headline=headline)


def _cells_as_the_cause(summary: Summary) -> Iterator[Advice]:
    excess = summary["gene_verdicts"]["excess"]
    if excess and 2 * summary.get("genes_excess_without_flagged_cells", excess) <= excess:
        yield from _cells(summary)


def _unused_annotation(summary: Summary) -> Iterator[Advice]:
    for found in _findings(summary, "unused_annotation".__eq__, Tone.WARNING):
        name = wording.annotation_title(summary["unused_annotation"]["name"])
        headline = f"The annotation {name} may explain the extra zeros"
        yield replace(found, headline=headline)


def _misfits(summary: Summary, wanted: Callable[[str], bool]) -> Iterator[Advice]:
    reasons = answers.poor_fit_reasons(summary)
    for found in _findings(summary, wanted, Tone.WARNING):
        headline = f"Poor fit: {found.headline[0].lower()}{found.headline[1:]}"
        yield replace(found, headline=headline, tone=Tone.BAD) if found.code in reasons else found


def _poor_fit(summary: Summary) -> Iterator[Advice]:
    faults = set(answers.poor_fit_reasons(summary))
    if answers.recommended(summary) == "zinb" and summary["decoder"]["family"] != "zinb":
        faults -= set(_SYMPTOMS_OF_EXTRA_ZEROS)
    yield from _misfits(summary, faults.__contains__)


def _many_cells(summary: Summary) -> Iterator[Advice]:
    if answers.flagged_cells(summary) >= _MANY_CELLS * summary["input"]["cells"]:
        yield from _cells(summary)


def _special_group(summary: Summary) -> Iterator[Advice]:
    if groups := answers.special_groups(summary):
        by = wording.annotation_title(summary["within"]["by"])
        headline = f"The extra zeros are in {by} {answers.some_names(groups)}"
        step = "See how those cells were prepared. With `--out DIR`, the report lists their genes."
        yield Advice(headline, Tone.WARNING, step)


def _zero_inflation(summary: Summary) -> Iterator[Advice]:
    if answers.recommended(summary) != "zinb":
        return
    tone = max(Tone.WARNING, answers.location_tone(summary))
    if summary["decoder"]["family"] == "zinb":
        headline = "The counts have extra zeros, and the zero-inflated model allows for them"
        yield Advice(headline, Tone.WARNING, 'Keep the ZINB: `gene_likelihood="zinb"`.')
    else:
        headline = "The counts have more zeros than the negative binomial (NB) allows"
        yield Advice(headline, tone, 'Train a zero-inflated model: `gene_likelihood="zinb"`.')


def _genes_in_excess(summary: Summary) -> Iterator[Advice]:
    if not (excess := summary["gene_verdicts"]["excess"]):
        return
    headline = f"{_have(excess, 'gene')} more zeros than the negative binomial (NB) allows"
    options = summary["options"]
    if options["by"] or options["within"] or options["covariates"]:
        gene = shlex.quote(summary["assessment"]["leading_genes"][0])
        step = f"See how other count families fit: `zicheck compare FILE --genes {gene}`."
    else:
        step = "Rule out donor, batch or cell type: run again with `--by ANNOTATION`."
    yield Advice(headline, answers.location_tone(summary), step)


def _lesser_news(summary: Summary) -> Iterator[Advice]:
    yield from _misfits(summary, wording.is_misfit)
    yield from _findings(summary, "unconfirmed_zeros".__eq__, Tone.WARNING)
    yield from _cells(summary)


def _no_extra_zeros(summary: Summary) -> Iterator[Advice]:
    family, given = answers.recommended(summary), summary["decoder"]["family"]
    unsure = summary["verdict"] == "cannot_tell"
    if family is None and unsure:
        headline = "Too little to tell whether the negative binomial (NB) explains the zeros"
        yield Advice(headline, Tone.UNSURE, "Run `zicheck check` again, with more cells or genes.")
        return
    family = family or "nb"
    name = "Poisson" if family == "poisson" else "negative binomial (NB)"
    verb = "Keep" if family == given and answers.has_own_model(summary) else "Use"
    step = f'{verb} the {FAMILY_NAMES[family]}: `gene_likelihood="{family}"`.'
    if unsure:
        headline = f"The {name} is enough overall; few genes could be judged singly"
        yield Advice(headline, Tone.UNSURE, step)
    else:
        yield Advice(f"The {name} explains the zeros", Tone.GOOD, step)


def _have(count: int, noun: str) -> str:
    return f"{counted(count, noun)} {'has' if count == 1 else 'have'}"


_NEWS = (
    _wrong_input,
    _cells_as_the_cause,
    _unused_annotation,
    _poor_fit,
    _many_cells,
    _special_group,
    _zero_inflation,
    _genes_in_excess,
    _lesser_news,
    _no_extra_zeros,
)
