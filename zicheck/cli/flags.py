"""Every command-line option, declared once. Defaults and ranges are those of `Options`."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

import typer

from zicheck import limits
from zicheck.errors import UsageError
from zicheck.findings import GATE_CODES
from zicheck.options import Options, flag

ANALYSES = ("check", "zeros", "d0", "residuals", "simulate", "compare")
_READERS = (*ANALYSES, "inspect", "export")
_DEFAULTS = {field.name: field.default for field in fields(Options)}


@dataclass(frozen=True)
class Flag:
    kind: type  # `list` is repeatable, and takes comma lists
    metavar: str | None
    help: str
    commands: Sequence[str] = _READERS  # those that use it
    choices: Sequence[str] = ()


_CHECK = ("check",)
_GROUPS = {
    "Counts": {
        "counts": Flag(
            str, "E", "The raw counts. E is a path in the file, a name, a file or FILE:path."
        ),
        "genes": Flag(list, "A,B", "Only these genes: names, or a boolean annotation."),
        "genes_in": Flag(
            str, None, "The orientation, where a file does not tell.", choices=("rows", "columns")
        ),
        "held_out": Flag(str, "E", "True for cells, or entries, not trained on."),
    },
    "Decoder": {
        "mean": Flag(str, "E", "Means: cells × genes, draws × cells × genes, or per gene."),
        "theta": Flag(str, "E", "Dispersion, where the variance is mu + mu²/theta."),
        "alpha": Flag(str, "E", "Dispersion, where the variance is mu + alpha·mu²."),
        "log_theta": Flag(str, "E", "The natural logarithm of theta."),
        "pi": Flag(str, "E", "A ZINB decoder's extra-zero probability."),
        "pi_logit": Flag(str, "E", "The same as a logit."),
        "scale_by_library": Flag(bool, " ", "Rescale each cell's means to its total count."),
        "model": Flag(str, "DIR|builtin", "A saved scvi-tools model, or the built-in one."),
        "trust_model": Flag(bool, " ", "Unpickle the model in full, which can run its code."),
        "latent": Flag(
            str, None, "Hold latent states fixed, or draw them.", choices=("fixed", "posterior")
        ),
        "covariates": Flag(list, "A,B", "Cell annotations for compare and the built-in model."),
    },
    "Checks": {
        "by": Flag(
            list,
            "KEY",
            "Also group cells by this annotation. Repeatable.",
            ("check", "residuals", "simulate", "export"),
        ),
        "within": Flag(str, "KEY", "A verdict for each group of this annotation too.", _CHECK),
        "replicates": Flag(int, "R", "Replicates, and draws of posterior latent states."),
        "bootstrap": Flag(int, "R", "Refits of simulated NB counts per flagged gene.", _CHECK),
        "seed": Flag(int, "N", "The seed of all that is random."),
        "method": Flag(
            str, None, "Maximum likelihood or moments.", ("compare",), ("ml", "moments")
        ),
        "offset": Flag(str, "decoder|library|none|E", "Each cell's exposure.", ("compare",)),
    },
    "Thresholds of the verdict": {
        "fdr": Flag(float, "X", "The false discovery rate.", _CHECK),
        "min_mean": Flag(float, "X", "Test only genes with at least this mean."),
        "min_nonzero": Flag(int, "N", "Test only genes non-zero in this many cells."),
        "min_pi": Flag(float, "X", "An excess needs this share of extra zeros.", _CHECK),
        "min_extra_zeros": Flag(float, "N", "An excess needs this many extra zeros.", _CHECK),
        "min_gain": Flag(float, "X", "An excess needs this log-likelihood gain per cell.", _CHECK),
        "clear_pi": Flag(float, "X", "no_excess needs pi's interval below this.", _CHECK),
    },
    "Output": {
        "out": Flag(str, "DIR", "Write the results to this folder.", ANALYSES),
        "force": Flag(bool, " ", "Replace earlier results.", (*ANALYSES, "export")),
        "format": Flag(
            str,
            None,
            "What to print: a summary (default), JSON, or the main table.",
            (*ANALYSES, "inspect", "versus"),
            ("text", "json", "tsv"),
        ),
        "sample_name": Flag(str, "NAME", "The name in reports; by default the file's.", ANALYSES),
        "fail_on": Flag(
            list, "CODE", "Exit 4 on this verdict or finding. Repeatable.", (*ANALYSES, "gate")
        ),
        "quiet": Flag(
            bool,
            " ",
            "No progress or notices; with --out, no summary.",
            (*_READERS, "versus", "gate"),
        ),
    },
    "Resources": {
        "threads": Flag(int, "N", "Threads; by default all the cores allowed."),
        "max_memory": Flag(
            str, "SIZE", f"Such as 500M or 8G; by default {limits.DEFAULT_MEMORY >> 30}G."
        ),
        "scheduler": Flag(str, "ADDRESS|local", "Run on a Dask cluster."),
    },
}
FLAGS = {name: spec for group in _GROUPS.values() for name, spec in group.items()}


def _default(name: str) -> Any:
    if FLAGS[name].kind in (int, float):
        return _DEFAULTS[name]
    return False if FLAGS[name].kind is bool else None


def _parameter(name: str, panel: str, command: str) -> inspect.Parameter:
    spec = FLAGS[name]
    words = GATE_CODES if name == "fail_on" else spec.choices

    def complete(incomplete: str) -> list[str]:
        return [word for word in words if word.startswith(incomplete)]

    option = typer.Option(
        flag(name),
        help=spec.help,
        metavar="|".join(spec.choices) or spec.metavar,
        rich_help_panel=panel,
        hidden=command not in spec.commands,
        show_default=spec.kind in (int, float) and _default(name) is not None,
        autocompletion=complete if words else None,
    )
    kind: Any = {list: list[str] | None, bool: bool}.get(spec.kind, spec.kind | None)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=_default(name),
        annotation=Annotated[kind, option],
    )


def with_flags(function: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the command's options in place of its `**given`.

    Commands that read counts accept each other's settings, hidden, so that a script can pass
    one list of options to all of them.
    """
    command = function.__name__
    *parameters, _ = inspect.signature(function).parameters.values()
    for panel, group in _GROUPS.items():
        for name, spec in group.items():
            if command in spec.commands or (command in _READERS and name in _DEFAULTS):
                parameters.append(_parameter(name, panel, command))
    function.__dict__["__signature__"] = inspect.Signature(parameters)
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return function


def settle(given: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, with choices in lower case."""
    settled = {}
    for name, value in given.items():
        spec = FLAGS[name]
        if value is None or value == _default(name):
            continue
        if value in ("", [""]):
            raise UsageError(flag(name), "is empty", "Give a value, or leave the option out.")
        if spec.choices and (value := value.lower()) not in spec.choices:
            advice = f"Give {' or '.join(spec.choices)}."
            raise UsageError(flag(name), f"{value!r} is not a choice", advice)
        if name in ("model", "offset") and value.lower() in (
            "builtin",
            "decoder",
            "library",
            "none",
        ):
            value = value.lower()
        settled[name] = value
    return settled


def settings(given: dict[str, Any]) -> dict[str, Any]:
    """Those of the given options that `Options` takes."""
    return {name: value for name, value in given.items() if name in _DEFAULTS}
