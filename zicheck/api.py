"""The commands as Python functions. Each takes data and the options of docs/options.md."""

import inspect as introspection
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, TypeVar, Union

import pandas as pd
from scipy.sparse import csr_array

from zicheck import inputs
from zicheck.catalogue import ANALYSES
from zicheck.columns import TABLES
from zicheck.commands import saving, single
from zicheck.commands.batch import run_batch
from zicheck.commands.extra_zeros import extra_zeros, has_genes_in_excess
from zicheck.commands.gates import Gate
from zicheck.errors import UsageError, ZicheckError
from zicheck.findings import Finding
from zicheck.options import Options, require_switch
from zicheck.outputs import files
from zicheck.outputs.annotate import add_layer, annotate
from zicheck.outputs.folder import Destination
from zicheck.outputs.listings import batch_sections
from zicheck.outputs.ownership import is_batch
from zicheck.outputs.samples import samples_table
from zicheck.outputs.sections import summary_sections
from zicheck.outputs.terminal import terminal_text
from zicheck.result import ResultData

if TYPE_CHECKING:
    from anndata import AnnData

PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Union[PathLike, "AnnData"]
P = ParamSpec("P")
T = TypeVar("T")


class Result(ResultData):
    """One run: `summary` as in summary.json, and each table of docs/outputs.md as an attribute."""

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in TABLES:
            raise AttributeError(f"'Result' object has no attribute {name!r}")
        if name not in self.tables:
            held = ", ".join(self.tables)
            raise AttributeError(f"This result has no table {name!r}, only: {held}.")
        return self.tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    @property
    def verdict(self) -> str | None:
        """The verdict of `check` over all genes; None for the other commands."""
        return self.summary.get("verdict")

    @property
    def findings(self) -> list[Finding]:
        """What to repair, in order."""
        return [Finding(item["code"], item["message"]) for item in self.summary["findings"]]

    def save(self, folder: PathLike, force: bool = False) -> None:
        """Write the files that --out writes; `force` replaces an earlier result."""
        saving.save(self, _destination(folder, force))

    @classmethod
    def load(cls, folder: PathLike) -> "Result":
        """Read what `save` or --out wrote for one sample."""
        return cls(**vars(files.load(_path("folder", folder))))

    def annotate(self, adata: "AnnData") -> None:
        """Write into `adata.var`, `.obs` and `.uns`, matching by name, under `zicheck_` keys."""
        annotate(self, adata)
        if has_genes_in_excess(self):
            try:
                add_layer(self, adata, self.extra_zeros(adata))
            except ZicheckError as error:
                warnings.warn(f"The layer of extra zeros was left out. {error}", stacklevel=2)

    def extra_zeros(self, data: Data | None = None, **options: Any) -> csr_array:
        """For the genes in excess, each zero's probability of being an extra one: cells × genes.

        A loaded or large result needs the `data` that were checked, and reads them again.
        """
        return extra_zeros(self, data, options)

    def __repr__(self) -> str:
        return terminal_text(summary_sections(self))

    def _repr_html_(self) -> str:
        from zicheck.report.html import notebook_html  # spares other users jinja2's import

        return notebook_html(self)


@dataclass(frozen=True, repr=False)
class Batch:
    """Checks of several samples. `results` holds those that finished, by the sample's name."""

    summaries: list[dict[str, Any]]
    results: dict[str, Result]

    @property
    def samples(self) -> pd.DataFrame:
        """A row for each sample, as in samples.tsv."""
        return samples_table(self.summaries)

    def __repr__(self) -> str:
        return terminal_text(batch_sections(self.samples))


def _path(argument: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        problem = f"is {'empty' if isinstance(value, str) else f'of type {type(value).__name__}'}"
        raise UsageError(argument, problem, "Give a path.")
    return Path(value).expanduser()


def _is_one_input(data: Any) -> bool:
    return isinstance(data, str | os.PathLike | pd.DataFrame) or hasattr(data, "obs_names")


def _destination(folder: PathLike, force: bool) -> Destination:
    return Destination(_path("folder", folder), require_switch("force", force))


def _keywords_of(
    settings: Callable[P, Options],
) -> Callable[[Callable[[Data, Options], T]], Callable[Concatenate[Data, P], T]]:
    """Turns f(data, options) into f(data, **keywords), for callers and for type checkers."""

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


def _analysis(command: str) -> Callable[[Data, Options], Result]:
    def analyse(data: Data, options: Options) -> Result:
        if isinstance(data, list | tuple) and data and _is_one_input(data[0]):
            raise UsageError(command, "takes one input", "Give several to zicheck.batch.")
        return Result(**vars(single.run(command, data, options)))

    analyse.__name__, analyse.__doc__ = command, ANALYSES[command].purpose
    return analyse


check = _keywords_of(Options)(_analysis("check"))
zeros = _keywords_of(Options)(_analysis("zeros"))
d0 = _keywords_of(Options)(_analysis("d0"))
residuals = _keywords_of(Options)(_analysis("residuals"))
simulate = _keywords_of(Options)(_analysis("simulate"))
compare = _keywords_of(Options)(_analysis("compare"))


@_keywords_of(Options)
def inspect(data: Data, options: Options) -> dict[str, Any]:
    """What the data hold, what would be used, and the command to run."""
    return inputs.inspect_file(data, options)


def export(data: Data, dest: PathLike, *, force: bool = False, **options: Any) -> None:
    """Write the counts and the decoder's parameters as a plain .h5ad."""
    single.export(data, _path("dest", dest), Options(**options), require_switch("force", force))


def batch(
    data: Iterable[Data] | Mapping[str, Data] = (),
    *,
    samples: PathLike | pd.DataFrame | None = None,
    out: PathLike | None = None,
    force: bool = False,
    **options: Any,
) -> Batch:
    """`check` on a list of data, on a dict of them by name, or on the rows of a sample sheet.

    Unusable input fails its own sample only: see `status` and `error` in `Batch.samples`.
    """
    if _is_one_input(data) or not isinstance(data, Iterable):
        advice = "Give a list or a dict of data, or a sample sheet as samples=."
        raise UsageError("data", f"is a single {type(data).__name__}", advice)
    results = {}

    def keep(name: str, outcome: ResultData | Exception) -> None:
        if isinstance(outcome, ResultData):
            results[name] = Result(**vars(outcome))
        elif not isinstance(outcome, ZicheckError):
            raise outcome

    sheet = samples if samples is None or hasattr(samples, "iloc") else _path("samples", samples)
    destination = None if out is None else _destination(out, force)
    return Batch(run_batch(data, sheet, Options(**options), destination, keep), results)


def load(folder: PathLike) -> Any:
    """The `Result` that `save` or --out wrote, or the `Batch` in a batch's folder."""
    top = _path("folder", folder)
    if not is_batch(top):
        return Result.load(top)
    summaries = files.load_summaries(top)
    finished = [name for name, summary in summaries.items() if "error" not in summary]
    return Batch(list(summaries.values()), {name: Result.load(top / name) for name in finished})


def versus(
    first: Result | PathLike | list[Result | PathLike],
    second: Result | PathLike | None = None,
    *more: Result | PathLike,
    out: PathLike | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Finished checks of the same cells, or their folders, side by side. `first` may be a list."""
    from zicheck.commands.versus import versus as side_by_side

    runs = [*first] if isinstance(first, list | tuple) else [first]
    runs += more if second is None else (second, *more)
    given = [run if isinstance(run, Result) else _path("run", run) for run in runs]
    folder = None if out is None else _path("out", out)
    return side_by_side(given, folder, require_switch("force", force))


def gate(checked: Result | Batch | PathLike, fail_on: str | Iterable[str]) -> list[str]:
    """The conditions of `fail_on` that a check, any sample of a batch, or their folder trips."""
    rule = Gate(fail_on)
    if isinstance(checked, Result | Batch):
        summaries = checked.summaries if isinstance(checked, Batch) else [checked.summary]
    else:
        summaries = list(files.load_summaries(_path("result", checked)).values())
    tripped = {text for summary in summaries for text in rule.tripped_by_check(summary)}
    return [condition.text for condition in rule.conditions if condition.text in tripped]
