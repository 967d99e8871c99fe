"""A check's headline and its one next step, which follow the worst news and its likeliest cause.

Wrong input, bad cells and a poor model all give extra zeros, and a ZINB would only hide them. So
each comes before the advice to train one.
"""

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from zicheck.outputs import answers, wording
from zicheck.outputs.answers import Tone
from zicheck.outputs.wording import FAMILY_NAMES, Summary, counted

_WRONG_INPUT = (
    *("dispersion_convention", "unused_pi", "pi_sigmoid_twice", "pi_above_zero_rate"),
    *("total_misfit", "impossible_counts", "empty_droplets", "corrected_counts"),
)
# What a model shows when its likelihood is too simple, and a richer one repairs.
_TOO_MANY_ZEROS = ("too_many_zeros", "range_misfit", "held_out_gap")
_SYMPTOMS = {
    "poisson": (*_TOO_MANY_ZEROS, "dispersion_misfit", "heavy_tail"),
    "nb": _TOO_MANY_ZEROS,
}
_MANY_CELLS = 0.01  # flagged cells come before other news from this share on
_SETTING = re.compile(r"--[a-z]|=")
_SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z`])")

_RAW_COUNTS = "Choose raw counts with `--counts ELEMENT`."
_BUILTIN = "`--model builtin` shows whether the model or the counts are at fault."
# Follows a finding's own advice, where that names no command or setting.
_SETTINGS = {
    "pi_above_zero_rate": "Give it as `--pi ELEMENT`.",
    "impossible_counts": "Give them as `--mean ELEMENT`.",
    "frequency_misfit": _RAW_COUNTS,
    "cells_with_extra_zeros": "`--out DIR` writes that table.",
    "means_misfit": "In scvi-tools, raise `max_epochs`.",
    "dispersion_misfit": "In scvi-tools, raise `max_epochs`.",
    "library_misfit": "`--scale-by-library` makes them do so.",
    "group_misfit": "In scvi-tools, set `batch_key`.",
    "structure_misfit": "In scvi-tools, raise `max_epochs` or `n_latent`.",
    "heavy_tail": 'Meanwhile use `gene_likelihood="{family}"`.',
    "too_many_zeros": _BUILTIN,
    "too_few_zeros": _RAW_COUNTS,
    "range_misfit": _BUILTIN,
    "held_out_gap": "`--verbose` shows both parts.",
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


def _findings(summary: Summary, codes: Collection[str], tone: Tone) -> Iterator[Advice]:
    for finding in summary["findings"]:
        if (code := finding["code"]) in codes:
            *account, step = _SENTENCE_END.split(finding["message"])
            problem, background = " ".join(account[:1]), " ".join(account[1:])
            if code in _SETTINGS and not _SETTING.search(step):
                step += " " + _SETTINGS[code].format(family=answers.recommended(summary))
            yield Advice(wording.finding_title(code), tone, step, code, problem, background)


def _wrong_input(summary: Summary) -> Iterator[Advice]:
    yield from _findings(summary, _WRONG_INPUT, Tone.BAD)


def _cells(summary: Summary) -> Iterator[Advice]:
    headline = f"{_have(answers.flagged_cells(summary), 'cell')} extra zeros, and may be damaged"
    if groups := answers.special_groups(summary):
        headline += f" (see {_named(summary, groups[:1])})"
    for found in _findings(summary, ["cells_with_extra_zeros"], Tone.WARNING):
        yield replace(found, headline=headline)


def _cells_as_the_cause(summary: Summary) -> Iterator[Advice]:
    """Flagged cells account for half the genes in excess or, with none, half the surplus zeros."""
    if excess := summary["gene_verdicts"]["excess"]:
        if 2 * summary.get("genes_excess_without_flagged_cells", excess) <= excess:
            yield from _cells(summary)
    elif summary.get("flagged_cells") and "too_many_zeros" in answers.finding_codes(summary):
        zeros, share = summary["zeros"], answers.flagged_cells(summary) / summary["input"]["cells"]
        positive = zeros["entries"] - zeros["expected"]
        lost = share * summary["flagged_cells"]["median_pi"] * positive
        if 2 * lost >= zeros["observed"] - zeros["expected"]:
            yield from _cells(summary)


def _unused_annotation(summary: Summary) -> Iterator[Advice]:
    for found in _findings(summary, ["unused_annotation"], Tone.WARNING):
        name = wording.annotation_title(summary["unused_annotation"]["name"])
        headline = f"The annotation {name} may explain the extra zeros"
        yield replace(found, headline=headline)


def _misfits(summary: Summary, codes: Collection[str]) -> Iterator[Advice]:
    for found in _findings(summary, codes, Tone.WARNING):
        words = found.headline[0].lower() + found.headline[1:]
        if answers.poor_fit_reasons(summary):
            yield replace(found, headline=f"Poor fit: {words}", tone=Tone.BAD)
        else:
            yield replace(found, headline=f"{_all_clear(summary).headline}, but {words}")


def _poor_fit(summary: Summary) -> Iterator[Advice]:
    faults = set(answers.poor_fit_reasons(summary))
    # Several lesser faults can together explain more genes than have extra zeros.
    if (
        faults
        and sum(summary["assessment"]["causes"].values()) > summary["gene_verdicts"]["excess"]
    ):
        faults |= {*answers.misfit_codes(summary)} - {"heavy_tail"}
    if answers.needs_richer_likelihood(summary):
        faults -= set(_SYMPTOMS[summary["decoder"]["family"]])
        # Extra zeros in most genes also put the typical gene's total and variance off.
        if 2 * summary["gene_verdicts"]["excess"] > summary["assessment"]["assessed"]:
            faults -= {"means_misfit", "dispersion_misfit"}
    if answers.special_groups(summary):  # no covariate explains a group's own extra zeros
        faults -= {"group_misfit", *_TOO_MANY_ZEROS}
    yield from _misfits(summary, faults)


def _notable_cells(summary: Summary) -> Iterator[Advice]:
    """A few odd cells must not crowd out extra zeros in the counts as a whole."""
    widespread = summary["verdict"] == "widespread_excess" or answers.recommended(summary) == "zinb"
    if not widespread or answers.flagged_cells(summary) >= _MANY_CELLS * summary["input"]["cells"]:
        yield from _cells(summary)


def _named(summary: Summary, groups: list[str]) -> str:
    return f"{wording.annotation_title(summary['within']['by'])} {answers.some_names(groups)}"


def _special_group(summary: Summary) -> Iterator[Advice]:
    if groups := answers.special_groups(summary):
        headline = f"The extra zeros are in {_named(summary, groups)}"
        step = "See how those cells were prepared. With `--out DIR`, the report lists their genes."
        yield Advice(headline, Tone.WARNING, step)


def _likelihood(summary: Summary) -> Iterator[Advice]:
    family, richer = answers.recommended(summary), answers.needs_richer_likelihood(summary)
    if family == "zinb" and richer:
        headline = "The counts have more zeros than the negative binomial (NB) allows"
        yield Advice(headline, Tone.WARNING, 'Train a zero-inflated NB: `gene_likelihood="zinb"`.')
    elif family == "zinb":
        headline = "The counts have extra zeros, and the zero-inflated model allows for them"
        yield Advice(headline, Tone.WARNING, 'Keep the ZINB: `gene_likelihood="zinb"`.')
    elif richer:
        headline = "The counts vary more than a Poisson allows"
        yield Advice(headline, Tone.WARNING, 'Train a negative binomial: `gene_likelihood="nb"`.')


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
    yield from _findings(summary, ["unconfirmed_zeros"], Tone.WARNING)
    yield from _misfits(summary, answers.misfit_codes(summary))
    yield _all_clear(summary)


def _all_clear(summary: Summary) -> Advice:
    family, given = answers.recommended(summary), summary["decoder"]["family"]
    family, unsure = family or "nb", summary["verdict"] == "cannot_tell"
    if unsure and answers.likelihood_tone(summary) == Tone.UNSURE:
        headline = "Too little to tell whether the negative binomial (NB) explains the zeros"
        step = f'Use `gene_likelihood="{family}"` for now; check again with more cells or genes.'
        return Advice(headline, Tone.UNSURE, step)
    name = "Poisson" if family == "poisson" else "negative binomial (NB)"
    verb = "Keep" if family == given and answers.has_own_model(summary) else "Use"
    step = f'{verb} the {FAMILY_NAMES[family]}: `gene_likelihood="{family}"`.'
    if unsure:
        return Advice(f"The {name} is enough for the counts as a whole", Tone.UNSURE, step)
    return Advice(f"The {name} explains the zeros", Tone.GOOD, step)


def _have(count: int, noun: str) -> str:
    return f"{counted(count, noun)} {'has' if count == 1 else 'have'}"


_NEWS = (
    _wrong_input,
    _cells_as_the_cause,
    _unused_annotation,
    _poor_fit,
    _special_group,
    _notable_cells,
    _likelihood,
    _genes_in_excess,
    _lesser_news,
)
