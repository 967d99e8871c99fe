"""Every command-line option, declared once. Defaults and ranges are those of `Options`."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Annotated, Any, NamedTuple

import typer

from zicheck import limits
from zicheck.catalogue import uses_option
from zicheck.errors import UsageError, listing
from zicheck.findings import GATE_CODES
from zicheck.options import CHOICES, OPTION_TYPES, Options, choice, flag

_DEFAULTS = {field.name: field.default for field in fields(Options)}
_CHOICES = CHOICES | {"format": ("text", "json", "tsv")}
# The types of the flags that are not fields of `Options`. A list can be given several times.
_TYPES = OPTION_TYPES | {"fail_on": list} | dict.fromkeys(("force", "quiet", "verbose"), bool)


class Flag(NamedTuple):
    help: str
    metavar: str = " "  # how --help shows the value


_PANELS = {
    "Counts": {
        "counts": Flag(
            "The raw counts. E is a path in the file, a name, a file or FILE:path.", "E"
        ),
        "genes": Flag("Only these genes: names, or a boolean annotation.", "A,B"),
        "genes_in": Flag("The orientation, where a file does not tell."),
        "held_out": Flag("True for cells, or entries, not trained on.", "E"),
        "samples": Flag("A table with a row for each file: file, sample and any options.", "SHEET"),
    },
    "Decoder": {
        "mean": Flag("Means: cells × genes, draws × cells × genes, or per gene.", "E"),
        "theta": Flag("Dispersion, where the variance is mu + mu²/theta.", "E"),
        "alpha": Flag("Dispersion, where the variance is mu + alpha·mu².", "E"),
        "log_theta": Flag("The natural logarithm of theta.", "E"),
        "pi": Flag("A ZINB decoder's extra-zero probability.", "E"),
        "pi_logit": Flag("The same as a logit.", "E"),
        "scale_by_library": Flag("Rescale each cell's means to its total count."),
        "model": Flag("A saved scvi-tools model, or the built-in one.", "DIR|builtin"),
        "trust_model": Flag("Unpickle the model in full, which can run its code."),
        "latent": Flag("Hold latent states fixed, or draw them."),
        "covariates": Flag("Cell annotations for compare and the built-in model.", "A,B"),
    },
    "Checks": {
        "by": Flag("Also group cells by this annotation. Repeatable.", "KEY"),
        "within": Flag("A verdict for each group of this annotation too.", "KEY"),
        "replicates": Flag("Replicates, and draws of posterior latent states.", "R"),
        "bootstrap": Flag("Refits of simulated NB counts per flagged gene.", "R"),
        "seed": Flag("The seed of all that is random.", "N"),
        "method": Flag("Maximum likelihood or moments."),
        "offset": Flag("Each cell's exposure.", "decoder|library|none|E"),
    },
    "Thresholds of the verdict": {
        "fdr": Flag("The false discovery rate.", "X"),
        "min_mean": Flag("Test genes whose counts lie mostly in cells with this mean.", "X"),
        "min_nonzero": Flag("Test only genes non-zero in this many cells.", "N"),
        "min_pi": Flag("An excess needs a pi of at least this.", "X"),
        "min_extra_zeros": Flag("An excess needs this many extra zeros.", "N"),
        "min_gain": Flag("An excess needs this log-likelihood gain per cell.", "X"),
        "clear_pi": Flag("no_excess needs pi's interval below this.", "X"),
    },
    "Output": {
        "out": Flag("Write the results to this folder.", "DIR"),
        "force": Flag("Replace earlier results."),
        "format": Flag("What to print: a summary (default), JSON, or the main table."),
        "sample_name": Flag("The name in reports; by default the file's.", "NAME"),
        "fail_on": Flag(
            'Exit 4 on a verdict, a finding, poor_fit or a limit: "genes_excess>10". Repeatable.',
            "CONDITION",
        ),
        "verbose": Flag("Print every finding and table of the summary."),
        "quiet": Flag("No progress or notices; with --out, no summary."),
    },
    "Resources": {
        "threads": Flag("Threads; by default all the cores allowed.", "N"),
        "max_memory": Flag(f"Such as 500M; by default {limits.DEFAULT_MEMORY >> 30}G.", "SIZE"),
        "scheduler": Flag("Run on a Dask cluster.", "ADDRESS|local"),
    },
}
FLAGS = {name: spec for panel in _PANELS.values() for name, spec in panel.items()}


def _parameter(name: str, panel: str, hidden: bool) -> inspect.Parameter:
    """Every flag with a value is declared as a list: typer would keep only the last of several."""
    kind, choices = _TYPES.get(name, str), _CHOICES.get(name, ())
    words = GATE_CODES if name == "fail_on" else choices

    def complete(incomplete: str) -> list[str]:
        return [word for word in words if word.startswith(incomplete)]

    has_default = kind in (int, float) and _DEFAULTS[name] is not None
    option = typer.Option(
        flag(name),
        help=FLAGS[name].help + (f" Default: {_DEFAULTS[name]}." if has_default else ""),
        metavar="|".join(choices) or FLAGS[name].metavar,
        rich_help_panel=panel,
        hidden=hidden,
        show_default=False,
        autocompletion=complete if words else None,
    )
    declared = {bool: bool, int: list[int] | None, float: list[float] | None}
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[declared.get(kind, list[str] | None), option],
    )


def with_flags(
    function: Callable[..., None], own: Sequence[str], reads_counts: bool
) -> Callable[..., None]:
    """Gives the function a signature with its flags in place of `**given`, for typer to read.

    A command that reads counts accepts every field of `Options`, so that a script can pass one
    list of options to all of them. Its help hides those that it does not use.
    """
    *parameters, _ = inspect.signature(function).parameters.values()
    for panel, flags in _PANELS.items():
        for name in flags:
            if name in own or (reads_counts and name in _DEFAULTS):
                hidden = name not in own and not uses_option(function.__name__, name)
                parameters.append(_parameter(name, panel, hidden))
    function.__dict__["__signature__"] = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function


def given_flags(parsed: dict[str, Any]) -> dict[str, Any]:
    """Those that were given: a list of values for a repeatable flag, else its one value."""
    given = {}
    for name, values in parsed.items():
        if not values:
            continue
        if values is not True and "" in values:
            raise UsageError(flag(name), "is empty", "Give a value, or leave the option out.")
        is_single = _TYPES.get(name) not in (bool, list)
        given[name] = _only_value(name, parsed[name]) if is_single else values
    if "format" in given:
        given["format"] = choice("format", given["format"], _CHOICES["format"])
    return given


def _only_value(name: str, values: list[Any]) -> Any:
    if len(distinct := list(dict.fromkeys(map(str, values)))) > 1:
        advice = "Give it once."
        if name == "model":
            advice += " To compare models, check each with --out, then run `zicheck versus`."
        raise UsageError(flag(name), f"takes one value, and got {listing(distinct)}", advice)
    return values[0]


def settings(given: dict[str, Any]) -> dict[str, Any]:
    """Those of the given options that `Options` takes."""
    return {name: value for name, value in given.items() if name in _DEFAULTS}
