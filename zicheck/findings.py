"""Verdicts, and the findings that stand beside them."""

from dataclasses import dataclass

VERDICTS = ("no_excess", "isolated_excess", "widespread_excess", "cannot_tell")
GENE_VERDICTS = ("excess", "no_excess", "cannot_tell")
DECODER_ALONE = "decoder_alone"  # the cause that leaves a gene's verdict open

# In the order in which to repair them.
FINDING_CODES = {
    "empty_droplets": "Many barcodes have far too few counts to be cells.",
    "corrected_counts": "The file shows that another tool has corrected the counts.",
    "dispersion_convention": "The reciprocal of the dispersion fits far better: theta for alpha.",
    "padded_genes": "Genes that a query lacks, and scArches filled with zeros, were left out.",
    "unused_pi": "The file holds an extra-zero probability that was not used.",
    "pi_sigmoid_twice": "Every pi lies in [0.5, 0.731], as after a second sigmoid.",
    "pi_above_zero_rate": "pi alone predicts more zeros than there are; it may be 1 - pi.",
    "total_misfit": "The predicted total is far from the observed one.",
    "impossible_counts": "Counts are positive where the decoder allows only zero.",
    "frequency_misfit": "One count is far rarer or commoner than its neighbours allow.",
    "cells_with_extra_zeros": "Some cells have more extra zeros than the others.",
    "unused_annotation": "An annotation that was not named would explain genes in excess.",
    "unconfirmed_zeros": "Nothing but the decoder's means explains some genes' zeros.",
    "means_misfit": "The typical gene's predicted total is far from its observed one.",
    "dispersion_misfit": "The variance is far off, or another theta explains many genes' zeros.",
    "library_misfit": "The misfit of the zeros follows library size.",
    "group_misfit": "The zeros of one group of cells stand out.",
    "structure_misfit": "Many genes' zeros are explained by cell structure the decoder misses.",
    "heavy_tail": "Many counts are far larger than the decoder allows.",
    "too_many_zeros": "The decoder as given predicts clearly fewer zeros than there are.",
    "too_few_zeros": "The decoder as given predicts clearly more zeros than there are.",
    "range_misfit": "The zeros are far off in one range of predicted means.",
    "held_out_gap": "Held-out data have clearly more excess zeros than training data.",
    "unequal_exposure": "Library sizes differ too much for moment fits.",
}

GATE_CODES = (*VERDICTS, "poor_fit", *FINDING_CODES)


@dataclass(frozen=True)
class Finding:
    """Something to repair or to know, in a sentence or two that end with the next step."""

    code: str
    message: str
