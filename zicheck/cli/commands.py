"""The commands and their help. Nothing numeric is imported until one of them runs."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from zicheck.cli import process, streams
from zicheck.cli.flags import FLAGS, settings, settle, with_flags
from zicheck.errors import UsageError
from zicheck.options import Options, flag
from zicheck.version import __version__

File = Annotated[
    str, typer.Argument(metavar="FILE", help="Counts, with or without a decoder; - for stdin.")
]
Files = Annotated[
    list[str], typer.Argument(metavar="FILE", help="One file, or several; - for stdin.")
]
Folder = Annotated[str, typer.Argument(metavar="DIR", help="A folder that --out wrote.")]


class _CheckByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = [option for parameter in self.get_params(ctx) for option in parameter.opts]
        if args and args[0] not in (*self.commands, *own):
            mistyped = args[0].isalnum() and get_close_matches(args[0].lower(), self.commands)
            if not mistyped or Path(args[0]).exists():
                args = ["check", *args]
        return super().parse_args(ctx, args)


def _examples(*commands: str) -> str:
    return "\n".join(["Examples:", *(f"  zicheck {command}" for command in commands)])


app = typer.Typer(
    cls=_CheckByDefault,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
    epilog=_examples(
        "counts.h5ad",
        "fit.h5ad --by cell_type --held-out held_out --out results",
        "counts.h5ad --model scvi_model --out results",
        "check --help",
    ),
)


def _version(asked: bool) -> None:
    if asked:
        streams.emit([f"zicheck {__version__}\n"])
        raise typer.Exit


@app.callback()
def zicheck(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Does the negative binomial explain the zeros in single-cell counts, and if not, why not?

    `zicheck FILE...` is `zicheck check FILE...`.

    Exit status: 0 finished, 1 a bug, 2 usage, 3 unusable input, 4 --fail-on tripped.
    """


def _command(panel: str, *examples: str) -> Any:
    register = app.command(rich_help_panel=panel, epilog=_examples(*examples))
    return lambda function: register(with_flags(function))


def _run(command: str, arguments: list[str], given: dict[str, Any]) -> None:
    given = settle(given)
    for name in given:
        if command not in (*FLAGS[name].commands, "inspect") and "quiet" not in given:
            streams.say(f"note: {flag(name)} is for {', '.join(FLAGS[name].commands)}")
    Options(**settings(given))  # refuses bad settings before any slow import
    with process.importing():
        from zicheck.cli import runs

    raise typer.Exit(runs.run(command, arguments, given))


@_command(
    "Verdict",
    "check fit.h5ad --by cell_type --held-out held_out --out results",
    "check counts.h5ad --mean fit.h5:mu --theta fit.h5:theta",
    "check a.h5ad b.h5ad --out results --fail-on widespread_excess",
)
def check(files: Files, **given: Any) -> None:
    """Every check, and a verdict."""
    for word in files:
        if word in _NAMES and not Path(word).exists():
            raise UsageError(word, "is a command, not a file", f"Put it first: zicheck {word} ...")
    _run("check", files, given)


@_command("Single checks", "zeros fit.h5ad --out results")
def zeros(file: File, **given: Any) -> None:
    """Observed against expected zeros: overall, per gene and per cell."""
    _run("zeros", [file], given)


@_command("Single checks", "d0 fit.h5ad --held-out held_out", "d0 fit.h5ad --format tsv")
def d0(file: File, **given: Any) -> None:
    """The standardised discrepancy D0 and exact tails: overall and per gene."""
    _run("d0", [file], given)


@_command("Single checks", "residuals fit.h5ad --by cell_type --by batch")
def residuals(file: File, **given: Any) -> None:
    """Zero residuals by predicted mean, library size and annotations."""
    _run("residuals", [file], given)


@_command("Single checks", "simulate fit.h5ad --replicates 2000 --seed 1")
def simulate(file: File, **given: Any) -> None:
    """Replicates from the decoder: central range and plus-one tails."""
    _run("simulate", [file], given)


@_command(
    "Single checks",
    "compare counts.h5ad --genes CD3E,MS4A1 --covariates batch",
    "compare gene.csv --method moments",
)
def compare(file: File, **given: Any) -> None:
    """Poisson, NB, ZIP, ZINB and hurdle fits per gene, with count frequencies."""
    _run("compare", [file], given)


@_command("Files", "inspect fit.h5ad")
def inspect(file: File, **given: Any) -> None:
    """What the file holds, what would be used, and the command to run."""
    _run("inspect", [file], given)


@_command("Files", "export counts.h5ad fit.h5ad --model scvi_model")
def export(
    file: File,
    dest: Annotated[str, typer.Argument(metavar="DEST", help="The .h5ad to write.")],
    **given: Any,
) -> None:
    """Counts and a decoder's parameters as a plain .h5ad."""
    _run("export", [file, dest], given)


@_command("Finished checks", "versus results_nb results_zinb")
def versus(first: Folder, second: Folder, **given: Any) -> None:
    """Two finished checks of the same cells, side by side."""
    _run("versus", [first, second], given)


@_command("Finished checks", "gate results --fail-on isolated_excess --fail-on means_misfit")
def gate(folder: Folder, **given: Any) -> None:
    """Apply --fail-on to a finished check, or to each of a batch."""
    _run("gate", [folder], given)


@_command("Finished checks", "schema > summary.schema.json")
def schema(**given: Any) -> None:
    """Print the JSON Schema of summary.json."""
    _run("schema", [], given)


_NAMES = [command.callback.__name__ for command in app.registered_commands if command.callback]
