"""The commands that analyse counts, each listed once, for the command line, API and outputs."""

from typing import NamedTuple

from zicheck.columns import TABLES


class Analysis(NamedTuple):
    purpose: str
    tables: tuple[str, ...]  # those that it may give; `--format tsv` prints the first
    examples: tuple[str, ...]  # arguments, for --help
    options: tuple[str, ...] = ()  # those that it uses, besides the ones that all commands use
    simulates: bool = False  # whether it draws replicates
    judges: bool = False  # whether it gives a verdict, and so a report


ANALYSES = {
    "check": Analysis(
        "Which likelihood to use, whether the model fits, and where any extra zeros are.",
        ("genes", *(table for table in TABLES if table != "genes")),
        (
            "fit.h5ad --by cell_type --held-out held_out --out results",
            "counts.h5ad --mean fit.h5:mu --theta fit.h5:theta",
            "a.h5ad b.h5ad --out results --fail-on poor_fit",
            '--samples sheet.csv --out results --fail-on "genes_excess>10"',
        ),
        ("by", "within", "bootstrap", "fdr", "min_pi", "min_extra_zeros", "min_gain", "clear_pi"),
        simulates=True,
        judges=True,
    ),
    "zeros": Analysis(
        "Observed against expected zeros: overall, per gene and per cell.",
        ("genes", "cells"),
        ("fit.h5ad --out results",),
    ),
    "d0": Analysis(
        "The standardised discrepancy D0 and exact tails: overall and per gene.",
        ("genes",),
        ("fit.h5ad --held-out held_out", "fit.h5ad --format tsv"),
    ),
    "residuals": Analysis(
        "Zero residuals by predicted mean, library size and annotations.",
        ("groups", "genes", "gene_groups"),
        ("fit.h5ad --by cell_type --by batch",),
        ("by",),
    ),
    "simulate": Analysis(
        "Replicates from the decoder: the central range and plus-one tails of the zeros.",
        ("genes", "groups"),
        ("fit.h5ad --replicates 2000 --seed 1",),
        ("by",),
        simulates=True,
    ),
    "compare": Analysis(
        "Poisson, NB, ZIP, ZINB and hurdle fits per gene, with their count frequencies.",
        ("families", "frequencies"),
        ("counts.h5ad --genes CD3E,MS4A1 --covariates batch", "gene.csv --method moments"),
        ("method", "offset"),
    ),
}


def uses_option(command: str, option: str) -> bool:
    """Whether a command that reads counts has any use for a field of `Options`."""
    if command == "export":  # it runs a check, for its layer of extra zeros
        return uses_option("check", option) and option not in ("bootstrap", "sample_name")
    # `inspect` shows what a check would do.
    return (command if command in ANALYSES else "check") in (analyses_using(option) or ANALYSES)


def analyses_using(option: str) -> list[str]:
    """Empty for an option that all of them use."""
    return [name for name, analysis in ANALYSES.items() if option in analysis.options]
