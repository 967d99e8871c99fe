"""The commands as Python functions. Each takes data and the options of docs/options.md."""

import inspect as introspection
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, TypeVar, Union

import pandas as pd

from zicheck import inputs, result
from zicheck.blocks import Dataset
from zicheck.commands import analyses
from zicheck.errors import InputError
from zicheck.findings import Finding
from zicheck.options import Options
from zicheck.outputs import files
from zicheck.outputs.annotate import annotate
from zicheck.outputs.folder import SAMPLES, sample_statuses
from zicheck.outputs.gate import gate_codes, require_verdict, tripped
from zicheck.outputs.sections import summary_sections
from zicheck.outputs.terminal import terminal_text

if TYPE_CHECKING:
    from anndata import AnnData

Location: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Union[Location, "AnnData"]
P = ParamSpec("P")
T = TypeVar("T")


class _Table:
    """One of `Result.tables` as an attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, run: "Result", owner: type) -> pd.DataFrame:
        if run is None:
            return self
        if self.name not in run.tables:
            held = ", ".join(run.tables)
            raise AttributeError(f"This result has no table {self.name!r}, only: {held}.")
        return run.tables[self.name]


class Result(result.Result):
    """One run: `summary` as in summary.json, and the tables of docs/outputs.md as DataFrames."""

    genes = _Table()
    cells = _Table()
    groups = _Table()
    gene_groups = _Table()
    within = _Table()
    families = _Table()
    frequencies = _Table()

    @property
    def verdict(self) -> str | None:
        """The whole verdict of `check`; None for the other commands."""
        return self.summary.get("verdict")

    @property
    def findings(self) -> list[Finding]:
        """What to repair, in order."""
        return [Finding(item["code"], item["message"]) for item in self.summary["findings"]]

    def save(self, folder: Location, force: bool = False) -> None:
        """Write the files that --out writes; `force` replaces an earlier result."""
        files.save(self, Path(folder).expanduser(), force)

    @classmethod
    def load(cls, folder: Location) -> "Result":
        """Read what `save` or --out wrote."""
        saved = files.load(Path(folder).expanduser())
        return cls(saved.summary, saved.tables)

    def annotate(self, adata: "AnnData") -> None:
        """Write into `adata.var`, `.obs` and `.uns`, matching by name, under `zicheck_` keys."""
        annotate(self, adata)

    def __repr__(self) -> str:
        return terminal_text(summary_sections(self))

    def _repr_html_(self) -> str:
        from zicheck.report.html import notebook_html  # spares other users jinja2's import

        return notebook_html(self)


load = Result.load


def _open(data: Data, options: Options) -> tuple[Dataset, Options]:
    """Also splits comma lists of annotations, which takes the data: a name may hold a comma."""
    dataset = inputs.open_dataset(data, options)

    def names(text: str) -> list[str]:
        if "," not in text:
            return [text]
        try:
            dataset.annotation(text)
        except InputError:
            return [part.strip() for part in text.split(",") if part.strip()]
        return [text]

    by, covariates = (
        [name for text in given for name in names(text)]
        for given in (options.by, options.covariates)
    )
    return dataset, replace(options, by=by, covariates=covariates)


def run(command: str, data: Data, options: Options) -> Result:
    """Any of the commands that give a `Result`, by name."""
    finished = analyses.analyse(command, *_open(data, options))
    return Result(finished.summary, finished.tables)


def _keywords_of(
    settings: Callable[P, Options],
) -> Callable[[Callable[[Data, Options], T]], Callable[Concatenate[Data, P], T]]:
    """Lets a function of data and `Options` be called, and type-checked, with their keywords."""

    def decorate(function: Callable[[Data, Options], T]) -> Callable[Concatenate[Data, P], T]:
        def call(data: Data, *args: P.args, **keywords: P.kwargs) -> T:
            return function(data, settings(*args, **keywords))

        own = introspection.signature(function)
        shown = [own.parameters["data"], *introspection.signature(settings).parameters.values()]
        call.__dict__["__signature__"] = own.replace(parameters=shown)
        call.__name__ = call.__qualname__ = function.__name__
        call.__doc__ = function.__doc__
        return call

    return decorate


@_keywords_of(Options)
def check(data: Data, options: Options) -> Result:
    """Every check, and a verdict on whether the negative binomial explains the zeros."""
    return run("check", data, options)


@_keywords_of(Options)
def zeros(data: Data, options: Options) -> Result:
    """Observed against expected zeros: overall, per gene and per cell."""
    return run("zeros", data, options)


@_keywords_of(Options)
def d0(data: Data, options: Options) -> Result:
    """The standardised discrepancy D0 and exact tails: overall and per gene."""
    return run("d0", data, options)


@_keywords_of(Options)
def residuals(data: Data, options: Options) -> Result:
    """Zero residuals by predicted mean, library size and the annotations in `by`."""
    return run("residuals", data, options)


@_keywords_of(Options)
def simulate(data: Data, options: Options) -> Result:
    """Replicates from the decoder: the central range and plus-one tails of the zeros."""
    return run("simulate", data, options)


@_keywords_of(Options)
def compare(data: Data, options: Options) -> Result:
    """Poisson, NB, ZIP, ZINB and hurdle fits per gene, with their count frequencies."""
    return run("compare", data, options)


@_keywords_of(Options)
def inspect(data: Data, options: Options) -> dict[str, Any]:
    """What the data hold, what would be used, and the command to run."""
    return inputs.inspect_file(data, options)


def export(data: Data, dest: Location, *, force: bool = False, **keywords: Any) -> None:
    """Write the counts and the decoder's parameters as a plain .h5ad."""
    from zicheck.outputs.export import write_export  # imports anndata

    dataset, options = _open(data, Options(**keywords))
    with analyses.prepared(dataset, options) as ready:
        write_export(data, ready, Path(dest).expanduser(), options, force)


def versus(first: Result | Location, second: Result | Location) -> dict[str, Any]:
    """Two finished checks of the same cells, or their folders, side by side."""
    from zicheck.comparison.versus import versus as side_by_side

    one, other = (
        run if isinstance(run, Result) else files.load(Path(run).expanduser(), only=["cells"])
        for run in (first, second)
    )
    return side_by_side(one, other)


def gate(checked: Result | Location, fail_on: str | Iterable[str]) -> list[str]:
    """The codes of `fail_on` that a finished check, its folder, or any of a batch trips."""
    codes = gate_codes(fail_on)
    if isinstance(checked, Result):
        summaries = {checked.summary["sample"]: checked.summary}
    else:
        top = Path(checked).expanduser()
        batch = sample_statuses(top)
        if failed := [name for name, status in batch.items() if status != "ok"]:
            raise InputError(failed[0], "its check failed", f"See {top / SAMPLES}.")
        folders = [top / name for name in batch] or [top]
        summaries = {str(folder): files.load_summary(folder) for folder in folders}
    for place, summary in summaries.items():
        require_verdict(summary, place)
    return [code for code in codes if any(tripped(each, [code]) for each in summaries.values())]
