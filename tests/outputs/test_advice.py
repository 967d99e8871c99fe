"""The headline, colour and next step, mostly on summaries put together by hand."""

import numpy as np
import pytest

import zicheck
from tests.reference import draw_counts, make_adata
from zicheck.findings import FINDING_CODES
from zicheck.outputs import wording
from zicheck.outputs.advice import advise
from zicheck.outputs.answers import Tone


def summary(*codes, excess=0, family="nb", cells=0, left=None, poor=(), given="nb", **more):
    verdict = "widespread_excess" if excess > 5 else "isolated_excess" if excess else "no_excess"
    return {
        "input": {"cells": 1000},
        "decoder": {"source": "stored", "family": given},
        "likelihood": {"recommended": family, "decisive": True, "zinb_gain_in_few_genes": False},
        "decoder_fit_reasons": list(poor),
        "verdict": verdict,
        "gene_verdicts": {"excess": excess},
        "cell_verdicts": {"excess": cells},
        "genes_excess_without_flagged_cells": excess if left is None else left,
        "unused_annotation": {"name": "donor"},
        "assessment": {"leading_genes": ["XIST"], "causes": {}, "assessed": 200},
        "options": {"by": [], "within": None, "covariates": []},
        "findings": [
            {"code": code, "message": f"It is 2.5 times off. Repair `{code}`."}
            for code in FINDING_CODES
            if code in (*codes, *poor)
        ],
    } | more


INFLATED = {"excess": 50, "family": "zinb"}
DAMAGED = "cells_with_extra_zeros"


@pytest.mark.parametrize(
    ("result", "code"),
    [
        (
            summary("dispersion_convention", poor=["dispersion_misfit"], **INFLATED),
            "dispersion_convention",
        ),
        (summary("empty_droplets", DAMAGED, cells=90, left=0, **INFLATED), "empty_droplets"),
        (summary("corrected_counts", "unused_annotation", **INFLATED), "corrected_counts"),
        (summary(DAMAGED, poor=["heavy_tail"], cells=5, left=2, **INFLATED), DAMAGED),
        (summary(DAMAGED, cells=50, **INFLATED), DAMAGED),
        (summary("unused_annotation", **INFLATED), "unused_annotation"),
        (
            summary(
                "group_misfit",
                poor=["too_many_zeros"],
                assessment={"causes": {"group:lab": 51}, "assessed": 200, "leading_genes": ["a"]},
                **INFLATED,
            ),
            "group_misfit",
        ),
        (summary(poor=["frequency_misfit", "too_many_zeros"], **INFLATED), "frequency_misfit"),
        (summary(DAMAGED, poor=["means_misfit"], cells=3, **INFLATED), "means_misfit"),
    ],
)
def test_a_likelier_cause_comes_before_a_zinb(result, code):
    advice = advise(result)
    assert (advice.code, advice.tone, advice.problem) == (code, Tone.BAD, "It is 2.5 times off.")
    assert "zinb" not in advice.step


def test_the_zinb_comes_before_its_own_symptoms_and_before_a_few_odd_cells():
    advice = advise(summary(DAMAGED, poor=["too_many_zeros"], cells=2, **INFLATED))
    assert advice.tone == Tone.BAD
    assert advice.step.startswith("Train") and 'gene_likelihood="zinb"' in advice.step
    assert advise(summary(given="zinb", **INFLATED)).step.startswith("Keep the ZINB")


@pytest.mark.parametrize(
    ("result", "tone", "words"),
    [
        (summary(), Tone.GOOD, 'Keep the NB: `gene_likelihood="nb"`'),
        (summary("padded_genes"), Tone.GOOD, "explains the zeros"),
        (summary(family="poisson"), Tone.GOOD, 'gene_likelihood="poisson"'),
        (summary(given="zinb"), Tone.GOOD, "Use the NB"),
        (summary(verdict="cannot_tell"), Tone.UNSURE, "enough for the counts as a whole"),
        (summary(excess=1), Tone.WARNING, "1 gene has more zeros"),
        (summary(DAMAGED, cells=2, excess=1), Tone.WARNING, "2 cells have extra zeros"),
        (summary(within={"by": "/a/b.tsv:lab", "special": ["B"]}), Tone.WARNING, "in lab B"),
        (summary(poor=["too_few_zeros"]), Tone.BAD, "Poor fit: zeros are rarer"),
        (summary(poor=["too_many_zeros"]), Tone.BAD, "Poor fit: zeros are commoner"),
        (summary("heavy_tail"), Tone.WARNING, "explains the zeros, but very large counts"),
        (
            summary(given="poisson", poor=["dispersion_misfit"]),
            Tone.BAD,
            "Train a negative binomial",
        ),
    ],
)
def test_colour_and_headline_follow_the_worst_news(result, tone, words):
    advice = advise(result)
    assert advice.tone == tone and words in f"{advice.headline} {advice.step}"


def test_too_few_counts_still_give_the_recommended_setting():
    likelihood = {"recommended": "poisson", "decisive": False}
    assert '"poisson"' in advise(summary(verdict="cannot_tell", likelihood=likelihood)).step


def deep_counts(level, theta):
    rng = np.random.default_rng(0)
    mu = np.exp(rng.normal(0, 0.3, (600, 1)) + rng.normal(level, 1, 100))
    return rng, draw_counts(rng, mu, theta), mu, np.full(100, float(theta))


@pytest.mark.parametrize("model", [None, "builtin"])
@pytest.mark.parametrize(("level", "theta", "pi"), [(1, 2, 0.3), (2, 10, 0.3), (4, 10, 0.3)])
def test_plain_dropout_calls_for_a_zinb_at_any_depth(model, level, theta, pi):
    rng, counts, *decoder = deep_counts(level, theta)
    result = zicheck.check(
        make_adata(counts * (rng.random(counts.shape) > pi), *decoder), model=model
    )
    assert "frequency_misfit" not in [finding.code for finding in result.findings]
    assert advise(result.summary).step.startswith("Train a zero-inflated NB")


def test_nearly_empty_cells_come_before_the_misfit_that_they_cause():
    rng, counts, *decoder = deep_counts(1, 4)
    counts[:12] *= rng.random((12, 100)) > 0.9
    result = zicheck.check(make_adata(counts, *decoder))
    assert result.summary["decoder_fit"] == "poor"
    assert result.summary["gene_verdicts"]["excess"] == 0
    assert advise(result.summary).code == DAMAGED


@pytest.mark.parametrize("model", [None, "builtin"])
def test_a_group_with_its_own_extra_zeros_is_named_in_the_headline(model):
    rng, counts, *decoder = deep_counts(1, 4)
    counts[:200, :30] *= rng.random((200, 30)) > 0.4
    data = make_adata(counts, *decoder)
    data.obs["donor"] = np.repeat(["Ann", "Bob", "Cy"], 200)
    advice = advise(zicheck.check(data, model=model, within="donor").summary)
    assert "donor Ann" in advice.headline and "covariate" not in advice.step
    findings = zicheck.check(data, model=model, by="donor").findings
    (message,) = (finding.message for finding in findings if finding.code == "group_misfit")
    assert "--within donor" in message
    assert ("covariate" in message) == (model is None)  # the built-in model has it already


def test_every_finding_has_a_title_of_its_own():
    assert FINDING_CODES.keys() <= wording.FINDING_TITLES.keys()


@pytest.mark.parametrize(("d0", "text"), [(1e31, "+1e+31"), (-2.5e7, "-2.5e+07"), (-1e-3, "+0.00")])
def test_a_huge_d0_prints_short(d0, text):
    assert wording.signed(d0) == text
