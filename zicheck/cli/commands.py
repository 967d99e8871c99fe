"""The commands and their help. Nothing numeric is imported until one of them runs."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from zicheck.catalogue import ANALYSES
from zicheck.cli import process, streams
from zicheck.cli.flags import given_flags, settings, with_flags
from zicheck.errors import UsageError
from zicheck.options import Options
from zicheck.version import __version__

File = Annotated[
    str, typer.Argument(metavar="FILE", help="Counts, with or without a decoder; - for stdin.")
]
Files = Annotated[
    list[str] | None, typer.Argument(metavar="FILE", help="One file, or several; - for stdin.")
]
Folders = Annotated[
    list[str], typer.Argument(metavar="DIR DIR", help="Two or more folders that --out wrote.")
]
Folder = Annotated[str, typer.Argument(metavar="DIR", help="A folder that --out wrote.")]


_RESULT_FLAGS = ("out", "force", "format", "fail_on", "verbose", "quiet")


class _CheckByDefault(TyperGroup):
    """Takes `zicheck FILE` for `zicheck check FILE`, unless FILE looks like a mistyped command."""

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
    """Which likelihood suits single-cell counts, does the model fit, and where are extra zeros?

    `zicheck FILE...` is `zicheck check FILE...`.

    Exit status: 0 finished, 1 a bug, 2 usage, 3 unusable input, 4 --fail-on tripped.
    """


def _command(
    panel: str, flags: Sequence[str], examples: Sequence[str], reads_counts: bool = False
) -> Callable[[Callable[..., None]], Any]:
    """`flags` are those beyond the fields of `Options`, which any command that reads counts has."""
    register = app.command(rich_help_panel=panel, epilog=_examples(*examples))
    return lambda function: register(with_flags(function, flags, reads_counts))


def _run(action: str, given: dict[str, Any], *arguments: str) -> None:
    """`action` names a function of `runs`."""
    given = given_flags(given)
    Options(**settings(given))  # refuses bad settings before any slow import
    from zicheck.cli import runs

    process.imports_finished()
    raise typer.Exit(getattr(runs, action)(given, *arguments))


def _add_analysis(name: str) -> None:
    def one_file(file: File, **given: Any) -> None:
        _run("analyse", given, name, file)

    def any_files(files: Files = None, **given: Any) -> None:
        files = files or []
        for word in files:
            if word in _command_names() and not Path(word).exists():
                advice = f"Put it first: zicheck {word} ..."
                raise UsageError(word, "is a command, not a file", advice)
        if len(files) == 1 and not given["samples"]:
            _run("analyse", given, name, *files)
        else:
            _run("batch", given, *files)

    analysis = ANALYSES[name]
    function: Callable[..., None] = any_files if analysis.judges else one_file
    function.__name__, function.__doc__ = name, analysis.purpose
    panel = "Verdict" if analysis.judges else "Single checks"
    flags = (*_RESULT_FLAGS, "samples") if analysis.judges else _RESULT_FLAGS
    examples = [f"{name} {arguments}" for arguments in analysis.examples]
    _command(panel, flags, examples, reads_counts=True)(function)


def _command_names() -> list[str]:
    return [command.callback.__name__ for command in app.registered_commands if command.callback]


for _name in ANALYSES:
    _add_analysis(_name)


@_command("Files", ("format", "quiet"), ["inspect fit.h5ad"], reads_counts=True)
def inspect(file: File, **given: Any) -> None:
    """What the file holds, what would be used, and the command to run."""
    _run("inspect", given, file)


@_command(
    "Files", ("force", "quiet"), ["export counts.h5ad fit.h5ad --model scvi"], reads_counts=True
)
def export(
    file: File,
    dest: Annotated[str, typer.Argument(metavar="DEST", help="The .h5ad to write.")],
    **given: Any,
) -> None:
    """Counts and a decoder's parameters as a plain .h5ad."""
    _run("export", given, file, dest)


@_command(
    "Finished checks",
    ("out", "force", "format", "quiet"),
    ["versus results_nb results_zinb", "versus sweep/* --out ranking"],
)
def versus(folders: Folders, **given: Any) -> None:
    """Finished checks of the same cells, side by side."""
    _run("versus", given, *folders)


@_command(
    "Finished checks",
    ("fail_on", "quiet"),
    ['gate results --fail-on poor_fit --fail-on "genes_excess>10"'],
)
def gate(folder: Folder, **given: Any) -> None:
    """Apply --fail-on to a finished check, or to each of a batch."""
    _run("gate", given, folder)


@_command("Finished checks", (), ["schema > summary.schema.json"])
def schema(**given: Any) -> None:
    """Print the JSON Schema of summary.json."""
    _run("schema", given)
