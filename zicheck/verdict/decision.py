"""From the evidence to a verdict for each gene, and for the whole."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zicheck.findings import DECODER_ALONE, GENE_VERDICTS
from zicheck.verdict.evidence import Evidence
from zicheck.verdict.subject import Subject
from zicheck.verdict.thresholds import Thresholds

_UNTESTED: dict[str, Any] = {"verdict": "cannot_tell", "reason": "too_few_counts", "cause": None}


def is_significant(evidence: Evidence, thresholds: Thresholds) -> np.ndarray:
    return evidence.q < thresholds.fdr


def is_large_enough(evidence: Evidence, thresholds: Thresholds) -> np.ndarray:
    return (
        (evidence.pi >= thresholds.min_pi)
        & (evidence.pi * evidence.effective_cells >= thresholds.min_extra_zeros)
        & (evidence.lr >= 2 * evidence.effective_cells * thresholds.min_gain)
    )


def is_excess(evidence: Evidence, thresholds: Thresholds) -> np.ndarray:
    return is_significant(evidence, thresholds) & is_large_enough(evidence, thresholds)


def gene_verdicts(evidence: Evidence, subject: Subject) -> np.ndarray:
    thresholds, run = subject.thresholds, subject.run
    # Shallow cells give zeros too, so without their depth an excess cannot be told from them.
    excess = is_excess(evidence, thresholds)
    clear = ~excess & (evidence.pi_high < thresholds.clear_pi)
    excess &= run.decoder.info.knows_depth
    # Means that are scaled to the total of a few genes absorb those genes' own extra zeros.
    clear &= run.has_library or not run.options.scale_by_library
    return np.select([excess, clear], ["excess", "no_excess"], "cannot_tell").astype(object)


def _reasons(evidence: Evidence, verdicts: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """Why a gene is `cannot_tell`, or significant and yet not `excess`. The first that applies."""
    undecided, excess = verdicts == "cannot_tell", is_excess(evidence, thresholds)
    reasons = {
        "unconfirmed": undecided & evidence.unconfirmed,
        "small_excess": is_significant(evidence, thresholds) & ~excess,
        "unknown_depth": undecided & (excess | (evidence.pi_high < thresholds.clear_pi)),
        "heavy_tail": undecided & (evidence.pi_high_nb < thresholds.clear_pi),
        "wide_interval": undecided,
    }
    return np.select(list(reasons.values()), list(reasons), np.array(None))


def gene_columns(evidence: Evidence, subject: Subject) -> dict[str, np.ndarray]:
    """For all of the run's genes, tested or not."""
    genes, verdicts = subject.run.genes, gene_verdicts(evidence, subject)
    names = ["pi", "pi_low", "pi_high", "lr", "q", "set_aside", "cause", "zinb_scale", "zinb_alpha"]
    names += ["bootstrap_p"] * bool(subject.run.options.bootstrap)
    tested = {name: getattr(evidence, name) for name in names}
    tested |= {"verdict": verdicts, "reason": _reasons(evidence, verdicts, subject.thresholds)}
    columns, rows = {}, np.searchsorted(genes, evidence.gene)
    for name, values in tested.items():
        columns[name] = np.array([_UNTESTED.get(name, np.nan)], values.dtype).repeat(len(genes))
        columns[name][rows] = values
    return columns


def whole_verdict(
    genes: Mapping[str, np.ndarray], tested: int, thresholds: Thresholds
) -> dict[str, Any]:
    numbers = {name: int((genes["verdict"] == name).sum()) for name in GENE_VERDICTS}
    excess, assessed = numbers["excess"], numbers["excess"] + numbers["no_excess"]
    needed = max(thresholds.least_assessed_genes, thresholds.least_assessed_share * tested)
    many = max(thresholds.widespread_genes, thresholds.widespread_share * assessed)
    could_hide_many = (genes["reason"] == "heavy_tail").sum() >= many
    if excess >= many:
        verdict = "widespread_excess"
    elif excess:
        verdict = "isolated_excess"
    elif assessed < needed or could_hide_many or DECODER_ALONE in genes["cause"]:
        verdict = "cannot_tell"
    else:
        verdict = "no_excess"
    return {"verdict": verdict, "gene_verdicts": numbers}
