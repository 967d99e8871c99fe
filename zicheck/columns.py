"""Every output table and column, once, with its type and meaning."""

from typing import NamedTuple


class Column(NamedTuple):
    dtype: str  # as pandas names it; every type can hold a missing value
    meaning: str


def _text(meaning: str) -> Column:
    return Column("object", meaning)


def _whole(meaning: str) -> Column:
    return Column("Int64", meaning)


def _real(meaning: str) -> Column:
    return Column("float64", meaning)


COLUMNS = {
    "gene": _text("The gene's name."),
    "cell": _text("The cell's name."),
    "alias": _text("The gene's id beside its symbol, or the reverse, where the file has both."),
    "plot_x": _real(
        "The cell's first coordinate in the file's tissue or embedding, if it has any."
    ),
    "plot_y": _real("Its second coordinate."),
    "by": _text("The grouping: `mean`, `library` or an annotation."),
    "group": _text("The group, or the range of a bin."),
    "cells": _whole("Cells that the row rests on."),
    "entries": _whole("Cell-gene pairs in the group."),
    "library": _whole("The cell's total count over all genes."),
    "held_out": Column("boolean", "Whether the model was not trained on the cell."),
    "total_counts": _whole("The observed total count."),
    "expected_counts": _real("The total count that the decoder predicts."),
    "variance_ratio": _real("Squared distances from the decoder's means, over their expectation."),
    "observed_zeros": _whole("Entries with a count of zero."),
    "expected_zeros": _real("The sum of P(0) over the entries."),
    "expected_zeros_from_average": _real("What the gene's average mean would wrongly predict."),
    "variance": _real("Of the number of zeros; in `families`, of the counts under the fit."),
    "excess_points": _real("Observed minus expected zeros, in percentage points of the entries."),
    "d0": _real("(observed - expected) / sqrt(variance); empty where the variance is 0."),
    "exact_upper_tail": _real("The decoder's probability of at least this many zeros."),
    "exact_lower_tail": _real("The decoder's probability of at most this many zeros."),
    "sim_low": _real("The 2.5% point of the replicates' zeros."),
    "sim_high": _real("The 97.5% point of the replicates' zeros."),
    "sim_upper_tail": _real("(1 + replicates with at least this many zeros) / (1 + replicates)."),
    "sim_lower_tail": _real("(1 + replicates with at most this many zeros) / (1 + replicates)."),
    "mean_residual": _real("The mean Pearson zero residual over entries with 0 < P(0) < 1."),
    "loglik": _real("The log-likelihood of the cell under the decoder, or of the gene's fit."),
    "pi": _real("The fitted share of extra zeros."),
    "pi_low": _real("The lower end of pi's 95% profile interval."),
    "pi_high": _real("Its upper end, raised where a heavier tail than the NB's could hide zeros."),
    "lr": _real("The likelihood ratio of ZINB against NB: the smallest over the refits."),
    "q": _real("The Benjamini-Hochberg adjusted p-value of `lr`."),
    "zinb_scale": _real("The refitted ZINB's factor on the decoder's means."),
    "zinb_alpha": _real("The refitted ZINB's 1 / theta."),
    "bootstrap_p": _real("The plus-one tail of `lr` among refits of simulated NB counts."),
    "set_aside": _whole("Unusually large counts left out of the verdict's fits."),
    "verdict": _text("`excess`, `no_excess` or `cannot_tell`."),
    "reason": _text("Why a gene is `cannot_tell`, or significant and yet not `excess`."),
    "cause": _text("What explains a surplus of zeros that is not `excess`."),
    "zinb_gain": _real("What a ZINB adds to the NB's log-likelihood per cell, less chance."),
    "family": _text("`poisson`, `nb`, `zip`, `zinb`, `hurdle_poisson` or `hurdle_nb`."),
    "method": _text("`ml` or `moments`."),
    "observed_mean": _real("The mean of the counts."),
    "observed_variance": _real("The variance of the counts, with divisor n."),
    "mean": _real("The fit's mean, extra zeros included."),
    "component_mean": _real("The mean of the fit's Poisson or NB component."),
    "zero_fraction": _real("The fit's share of zeros."),
    "theta": _real("The fitted inverse dispersion; empty at the Poisson limit."),
    "alpha": _real("The fitted dispersion, 1 / theta."),
    "n_params": _whole("Fitted parameters, those on a boundary included."),
    "aic": _real("2 n_params - 2 loglik."),
    "bic": _real("log(cells) n_params - 2 loglik."),
    "status": _text("`ok`, or why the fit needs care."),
    "count": _whole("A count value, or the first of a range."),
    "count_to": _whole("The last value of the range; empty where it is open."),
    "observed": _whole("Cells with such a count."),
    "expected": _real("Cells with such a count that the decoder as given expects."),
    "poisson": _real("Cells with such a count that the Poisson fit expects."),
    "nb": _real("The same for the NB fit."),
    "zip": _real("The same for the zero-inflated Poisson fit."),
    "zinb": _real("The same for the ZINB fit."),
    "hurdle_poisson": _real("The same for the hurdle Poisson fit."),
    "hurdle_nb": _real("The same for the hurdle NB fit."),
}

FAMILIES = ("poisson", "nb", "zip", "zinb", "hurdle_poisson", "hurdle_nb")

_ZEROS = ("observed_zeros", "expected_zeros", "variance", "d0", "excess_points")
_TAILS = ("exact_upper_tail", "exact_lower_tail")
_SIMULATION = ("sim_low", "sim_high", "sim_upper_tail", "sim_lower_tail")
_VERDICT = (
    "pi",
    "pi_low",
    "pi_high",
    "lr",
    "q",
    "bootstrap_p",
    "set_aside",
    "verdict",
    "reason",
    "cause",
)
_TOTALS = ("expected_zeros_from_average", "total_counts", "expected_counts")
_ZINB = ("zinb_scale", "zinb_alpha")
_OBSERVED = ("observed_mean", "observed_variance", "observed_zeros")
_FITTED = ("mean", "component_mean", "variance", "zero_fraction", "expected_zeros")
_SCORES = ("loglik", "n_params", "aic", "bic", "status")

# Each command fills the columns that it computes, in this order.
TABLES = {
    "genes": (
        "gene",
        *_ZEROS,
        *_TAILS,
        *_SIMULATION,
        *_VERDICT,
        *_TOTALS,
        "variance_ratio",
        *_ZINB,
        "zinb_gain",
        "alias",
    ),
    "groups": ("by", "group", "entries", *_ZEROS, *_TAILS, *_SIMULATION, "mean_residual"),
    "gene_groups": ("gene", "by", "group", "observed_zeros", "expected_zeros", "variance", "d0"),
    "within": ("gene", "by", "group", "cells", *_VERDICT),
    "cells": (
        *("cell", "library", "observed_zeros", "expected_zeros", "variance", "d0"),
        *("loglik", "held_out", "pi", "q", "verdict"),
        *("plot_x", "plot_y"),
    ),
    "families": (
        *("gene", "family", "method", "cells", *_OBSERVED, *_FITTED),
        *("theta", "alpha", "pi", *_SCORES),
    ),
    "decoder_frequencies": ("gene", "count", "count_to", "observed", "expected"),
    "frequencies": ("gene", "count", "count_to", "observed", *FAMILIES),
}
