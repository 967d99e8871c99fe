"""The findings about the model as given, and whether they make its fit poor."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd

from zicheck.checks import zero_findings
from zicheck.checks.droplets import empty_droplets
from zicheck.checks.group_findings import against_the_rest, group_misfit
from zicheck.checks.misfits import LEAST_RANGE_SHARE, Misfit
from zicheck.checks.shape import Shape
from zicheck.checks.shape_findings import shape_misfits
from zicheck.checks.zeros import Columns, ZeroChecks
from zicheck.errors import listing
from zicheck.findings import DECODER_ALONE, FINDING_CODES, Finding

# A cause of surplus zeros is reported if it holds for this number, and share, of the tested genes.
_LEAST_GENES, _LEAST_GENE_SHARE, _GRAVE_GENE_SHARE = 3, 0.02, 0.2
_GRAVE_IMPOSSIBLE_SHARE = 0.001  # of the positive counts
_CAUSES = {
    "dispersion": (
        "dispersion_misfit",
        "{} genes have more zeros than their theta allows, and a refitted theta accounts for "
        "them. Train longer, or check how the dispersion is shared.",
    ),
    "cell_structure": (
        "structure_misfit",
        "The surplus zeros of {} genes follow cell states that the model misses. "
        "Train longer, or give the model more latent dimensions.",
    ),
    "library_size": (
        "library_misfit",
        "Library size explains the surplus zeros of {} genes. " + zero_findings.LIBRARY_ADVICE,
    ),
}


class Diagnosis(NamedTuple):
    findings: list[Finding]
    grave_codes: list[str]

    @property
    def summary(self) -> dict[str, Any]:
        fit = "poor" if self.grave_codes else "good"
        return {"decoder_fit": fit, "decoder_fit_reasons": self.grave_codes}


def diagnose(
    checks: ZeroChecks, shape: Shape | None, tables: dict[str, Any], summary: dict[str, Any]
) -> Diagnosis:
    misfits = [*(shape_misfits(shape, summary) if shape else ())]
    misfits += _zero_misfits(checks, tables, summary)
    # Each code is reported once, with its gravest evidence; group_misfit once for each annotation.
    kept: dict[str, Misfit] = {}
    for misfit in sorted(misfits, key=lambda each: not each.grave):
        kept.setdefault(misfit.message if misfit.code == "group_misfit" else misfit.code, misfit)
    findings = [Finding(misfit.code, misfit.message) for misfit in kept.values()]
    findings += _unconfirmed(tables["genes"], tables.get("within", {}))
    findings += empty_droplets(checks.margins.library) if checks.run.has_library else ()
    grave = {misfit.code for misfit in misfits if misfit.grave}
    return Diagnosis(findings, [code for code in FINDING_CODES if code in grave])


def _zero_misfits(
    checks: ZeroChecks, tables: dict[str, Any], summary: dict[str, Any]
) -> Iterator[Misfit]:
    """The built-in model gets only those that point to the counts or their groups."""
    builtin, zeros = checks.run.decoder.info.source == "builtin", summary["zeros"]
    impossible = checks.sums.impossible_counts
    grave = impossible >= _GRAVE_IMPOSSIBLE_SHARE * (zeros["entries"] - zeros["observed"])
    yield from (Misfit(each.code, each.message, grave) for each in impossible_counts(impossible))
    yield from zero_findings.overall_zeros(zeros, builtin)
    assessment = summary.get("assessment", {"causes": {}, "tested": 0})
    enough = max(_LEAST_GENES, _LEAST_GENE_SHARE * assessment["tested"])
    causes = {cause: number for cause, number in assessment["causes"].items() if number >= enough}
    widespread = {
        name for name in causes if causes[name] >= _GRAVE_GENE_SHARE * assessment["tested"]
    }
    if not builtin:
        yield from zero_findings.means_misfit(checks, tables["genes"], zeros)
        for cause, (code, message) in _CAUSES.items():
            if cause in causes:
                # They are not the genes in excess, which the summary has just counted.
                number = f"{causes[cause]:,}" + " other" * bool(summary["gene_verdicts"]["excess"])
                yield Misfit(code, message.format(number), cause in widespread)
        if "held_out" in summary:
            yield from zero_findings.held_out_gap(summary["held_out"])
    if "groups" not in tables:
        return
    for by, rows in pd.DataFrame(tables["groups"]).groupby("by", sort=False):
        if by == "mean":
            yield from zero_findings.zeros_by_mean(rows, builtin)
        elif by == "library":
            yield from () if builtin else zero_findings.zeros_by_library(rows, checks)
        else:
            large = rows["entries"] >= LEAST_RANGE_SHARE * zeros["entries"]
            far = (against_the_rest(rows)[0][large] >= zero_findings.FAR_POINTS).any()
            for found in group_misfit(str(by), rows, causes.get(f"group:{by}"), checks):
                yield Misfit(found.code, found.message, far or f"group:{by}" in widespread)


def _unconfirmed(*tables: Columns) -> Iterator[Finding]:
    judged = (table for table in tables if "cause" in table)
    doubted = (table["gene"][table["cause"] == DECODER_ALONE] for table in judged)
    if names := dict.fromkeys(chain.from_iterable(doubted)):
        message = (
            f"Only the model's means explain the zeros of {listing(names)}, and an autoencoder "
            "can copy zeros from the counts. Give `--by` any annotation that the model used, or "
            "judge these genes with `--model builtin`."
        )
        yield Finding("unconfirmed_zeros", message)


def impossible_counts(number: int) -> Iterator[Finding]:
    if number:
        message = (
            f"{number:,} counts are positive where the predicted mean is 0; fits leave them "
            "out. Check that the means were not rounded, and belong to these counts."
        )
        yield Finding("impossible_counts", message)
