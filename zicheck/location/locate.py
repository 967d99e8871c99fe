"""What `check` adds after the genes' verdicts, to say where the extra zeros are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from zicheck.checks.zeros import Columns, ZeroChecks
from zicheck.findings import GENE_VERDICTS, Finding
from zicheck.location import extra_zeros, flagged_cells
from zicheck.location.annotations import FileAnnotations
from zicheck.location.corrected_counts import corrected_counts
from zicheck.location.extra_zeros import GeneFits
from zicheck.location.unused_annotation import annotation_finding, find_unused_annotation
from zicheck.verdict.steps import Judgement
from zicheck.verdict.within import still_in_excess

_KEPT_SHARE = 1 / 16  # of --max-memory, for the probabilities of extra zeros
# A gene is tested again if the flagged cells could hold this share of its extra zeros.
_LEAST_AFFECTED_SHARE = 0.02


@dataclass(frozen=True)
class Location:
    summary: dict[str, Any]
    findings: list[Finding]
    extra_zeros: csr_array | None  # cells × genes; None where that needs another pass


def locate(checks: ZeroChecks, judged: Judgement, cells: Columns) -> Location:
    """`cells` is the table of cells, with their verdicts."""
    run, library = checks.run, checks.margins.library
    fits = GeneFits.in_excess(judged.columns, run.genes)
    excess = len(fits.genes)
    annotations = FileAnnotations(run.dataset, library, len(run.genes) - cells["observed_zeros"])
    flagged = cells["verdict"] == "excess"
    left = _in_excess_without(flagged, judged, fits)
    summary: dict[str, Any] = {
        "cell_verdicts": {name: (cells["verdict"] == name).sum() for name in GENE_VERDICTS},
        "genes_excess_without_flagged_cells": len(left.genes),
        "flagged_cells": None,
        "unused_annotation": None,
    }
    findings = list(corrected_counts(run.dataset, library))
    # Corrected counts get no hint: their zeros follow the raw totals, which it would then name.
    if len(left.genes) and not findings:
        summary["unused_annotation"] = find_unused_annotation(judged, left, annotations)
        findings += annotation_finding(summary["unused_annotation"], excess)
    if flagged_cells.worth_a_finding(flagged):
        about = flagged_cells.describe(flagged, cells["pi"], library, annotations)
        summary["flagged_cells"] = about
        findings.append(flagged_cells.cells_finding(summary, excess))
    return Location(summary, findings, _extra_zeros_if_at_hand(judged, fits))


def _in_excess_without(flagged: np.ndarray, judged: Judgement, fits: GeneFits) -> GeneFits:
    affected = flagged.sum() > _LEAST_AFFECTED_SHARE * fits.pi * len(flagged)
    if not affected.any():
        return fits
    left = still_in_excess(judged, fits.genes[affected], cells=np.flatnonzero(~flagged))
    return fits.take(~affected | np.isin(fits.genes, left))


def _extra_zeros_if_at_hand(judged: Judgement, fits: GeneFits) -> csr_array | None:
    subject, run = judged.subject, judged.subject.run
    if not len(fits.genes):
        return csr_array((run.cells, len(run.genes)), dtype=np.float32)
    nbytes = extra_zeros.BYTES_PER_ZERO * (run.cells - subject.margins.nonzeros[fits.genes]).sum()
    if len(subject.sample) < run.cells or nbytes > _KEPT_SHARE * run.options.memory:
        return None
    matrix = extra_zeros.from_gathered(subject.sampled.gathered(fits.genes), fits)
    return extra_zeros.widened(matrix, np.searchsorted(run.genes, fits.genes), len(run.genes))
