"""From the evidence to a verdict for each gene, and for the whole."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zicheck.findings import DECODER_ALONE, GENE_VERDICTS
from zicheck.verdict.evidence import Evidence, boundary_p
from zicheck.verdict.subject import Subject
from zicheck.verdict.thresholds import Thresholds


def large_enough(evidence: Evidence, thresholds: Thresholds) -> np.ndarray:
    return (
        (evidence.pi >= thresholds.min_pi)
        & (evidence.pi * evidence.cells >= thresholds.min_extra_zeros)
        & (evidence.lr >= 2 * evidence.cells * thresholds.min_gain)
    )


def suspects(evidence: Evidence, subject: Subject) -> np.ndarray:
    """Significant genes, unless the excess is too small both to matter and to show in a sample."""
    sampled = np.minimum(len(subject.sample) / np.maximum(evidence.cells, 1), 1)
    visible = boundary_p(evidence.lr * sampled) <= subject.thresholds.explained_p
    significant = evidence.q < subject.thresholds.fdr
    return significant & (visible | large_enough(evidence, subject.thresholds))


def gene_verdicts(evidence: Evidence, subject: Subject) -> np.ndarray:
    thresholds, run = subject.thresholds, subject.run
    excess = (evidence.q < thresholds.fdr) & large_enough(evidence, thresholds)
    clear = (evidence.pi_high < thresholds.clear_pi) & (evidence.cause != DECODER_ALONE)
    # Means that are scaled to the total of a few genes follow each one's own zeros.
    clear &= run.has_library or not run.options.scale_by_library
    return np.select([excess, clear], ["excess", "no_excess"], "cannot_tell").astype(object)


def gene_columns(evidence: Evidence, subject: Subject) -> dict[str, np.ndarray]:
    """For all of the run's genes, tested or not."""
    genes, verdicts = subject.run.genes, gene_verdicts(evidence, subject)
    names = ["pi", "pi_low", "pi_high", "lr", "q", "set_aside"]
    names += ["bootstrap_p"] * bool(subject.run.options.bootstrap)
    tested = {name: getattr(evidence, name) for name in names}
    tested |= {
        "verdict": verdicts,
        "cause": evidence.updated(verdicts == "excess", cause=None).cause,
    }
    blank: dict[str, Any] = {"verdict": "cannot_tell", "cause": None}
    columns = {}
    for name, values in tested.items():
        columns[name] = np.full(len(genes), blank.get(name, np.nan), dtype=values.dtype)
        columns[name][np.searchsorted(genes, evidence.gene)] = values
    return columns


def whole_verdict(
    genes: Mapping[str, np.ndarray], tested: int, thresholds: Thresholds
) -> dict[str, Any]:
    numbers = {name: int((genes["verdict"] == name).sum()) for name in GENE_VERDICTS}
    excess, assessed = numbers["excess"], numbers["excess"] + numbers["no_excess"]
    needed = max(thresholds.least_assessed_genes, thresholds.least_assessed_share * tested)
    if excess >= max(thresholds.widespread_genes, thresholds.widespread_share * assessed):
        verdict = "widespread_excess"
    elif excess:
        verdict = "isolated_excess"
    elif assessed < needed or DECODER_ALONE in genes["cause"]:
        verdict = "cannot_tell"
    else:
        verdict = "no_excess"
    return {"verdict": verdict, "gene_verdicts": numbers}
