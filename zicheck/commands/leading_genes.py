"""Every count family for the few genes that users will look at first."""

from typing import Any

import numpy as np

from zicheck.comparison.family_tables import Genes, Tables, concatenated, fit_cells
from zicheck.ranking import rank_genes
from zicheck.verdict.subject import Subject

_LEADING_GENES = 6


def leading_genes(genes: dict[str, Any], subject: Subject) -> tuple[list[str], Tables]:
    """Their names, and their rows of families.tsv and frequencies.tsv."""
    order = rank_genes(genes)
    leading = subject.run.genes[order[genes["total_counts"][order] > 0][:_LEADING_GENES]]
    gathered, names = subject.sampled.holding(leading), subject.run.dataset.genes[leading]
    batch = Genes(np.arange(len(leading)), gathered.counts(leading), gathered.exposure(leading))
    return names.tolist(), concatenated(fit_cells(None, batch), names)
