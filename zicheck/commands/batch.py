"""`check` on several samples: their names and options, their folders, and the table over all."""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from zicheck.commands import single
from zicheck.commands.sample_sheet import Row, read_sheet
from zicheck.errors import InputError, UsageError
from zicheck.options import Options, Progress, flag
from zicheck.outputs.folder import Destination
from zicheck.outputs.names import printable
from zicheck.outputs.ownership import (
    REPORT,
    RESULT_NAMES,
    SAMPLES,
    file_ids,
    file_names,
    input_paths,
    result_files,
)
from zicheck.outputs.samples import failure, samples_table
from zicheck.outputs.tsv import tsv_chunks
from zicheck.outputs.wording import Summary
from zicheck.result import ResultData, sample_name


@dataclass(frozen=True)
class Sample:
    name: str
    data: Any
    options: Options


def run_batch(
    data: Iterable[Any] | Mapping[str, Any],
    sheet: Any,
    options: Options,
    destination: Destination | None,
    finished: Callable[[str, ResultData | Exception], None],
) -> list[Summary]:
    """Checks each of `data` and each row of `sheet`. One that fails does not stop the others.

    `finished` gets each sample's name and its result or error. Only the summaries are kept here,
    so memory does not grow with the samples' tables.
    """
    samples = _samples(data, sheet, options)
    if destination:
        destination = _checked_destination(destination, samples, sheet)
    summaries = []
    for number, sample in enumerate(samples, 1):
        progress = _labelled(options.progress, f"{sample.name} ({number}/{len(samples)}): ")
        own = replace(sample.options, progress=progress)
        outcome: ResultData | Exception
        try:
            outcome = single.run("check", sample.data, own, _folder_of(sample, destination))
            summaries.append(outcome.summary)
        except Exception as error:
            outcome, reason = error, str(error).replace("\n", " ") or type(error).__name__
            summaries.append(failure(sample.name, _file_of(sample.data), reason))
        finished(sample.name, outcome)
    if destination:
        from zicheck.report.batch import batch_html  # only a run that writes a page imports it

        table = samples_table(summaries)
        destination.write({REPORT: [batch_html(table, summaries)], SAMPLES: tsv_chunks(table)})
    return summaries


def _samples(data: Iterable[Any] | Mapping[str, Any], sheet: Any, options: Options) -> list[Sample]:
    if options.sample_name is not None:
        advice = "Leave it out. Samples are named after their files, or in a --samples sheet."
        raise UsageError("--sample-name", "cannot name several files", advice)
    if isinstance(data, Mapping):
        rows = [Row("data", each, str(name)) for name, each in data.items()]
    else:
        rows = [Row(_file_of(each), each) for each in data]
    rows += [] if sheet is None else read_sheet(sheet)
    if not rows:
        raise UsageError("check", "no file was given", "Give one or more, or --samples SHEET.")
    for name in set.intersection(*({name for name, _ in row.options} for row in rows)):
        if options.is_set(name):
            options.notify(f"{flag(name)} was not used: every row of the sheet has its own.")
    samples = []
    for row, name in zip(rows, _names(rows), strict=True):
        try:
            own = replace(options, sample_name=name, **dict(row.options))
        except UsageError as error:
            raise UsageError(f"{row.place}: {error.place}", error.problem, error.advice) from None
        samples.append(Sample(name, row.data, own))
    return samples


def _file_of(data: Any) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else type(data).__name__


def _names(rows: Sequence[Row]) -> list[str]:
    """Each becomes a folder's name, and some file systems ignore letter case."""
    taken = set(RESULT_NAMES)
    for place, _, name, _ in rows:
        if name is None:
            continue
        if name.casefold() in taken:
            advice = "Give each sample a name of its own, in more than letter case."
            raise InputError(place, f"the sample name {name!r} is taken", advice)
        if not name.strip(". ") or printable(name) != name or {"/", "\\"} & set(name):
            advice = "Give a name without slashes or control characters."
            raise InputError(place, f"the sample name {name!r} cannot name a folder", advice)
        taken.add(name.casefold())
    derived = iter(sample_names([_file_of(row.data) for row in rows if row.name is None], taken))
    return [next(derived) if row.name is None else row.name for row in rows]


def sample_names(files: Sequence[str], reserved: Iterable[str] = RESULT_NAMES) -> list[str]:
    """Each file's stem, after as many of its folders' names as tell it from the other files."""
    paths = [Path(os.path.normpath(Path(file).absolute())) for file in files]
    parts = [
        ["stdin"] if file == "-" else [*path.parts[1:-1], sample_name(path)]
        for file, path in zip(files, paths, strict=True)
    ]
    names: list[str] = []
    taken = set(reserved)
    for own in parts:
        others = [other for other in parts if other != own]
        depth = 1
        while depth < len(own) and any(other[-depth:] == own[-depth:] for other in others):
            depth += 1
        name = "_".join(own[-depth:])
        numbered = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))
        names.append(next(free for free in numbered if free.casefold() not in taken))
        taken.add(names[-1].casefold())
    return names


def _checked_destination(top: Destination, samples: Sequence[Sample], sheet: Any) -> Destination:
    """Refuses, before any work, a folder where one sample would replace what must stay."""
    read = input_paths([sheet], {})
    for sample in samples:
        read += input_paths([sample.data], vars(sample.options))
    # Each sample replaces its own folder. The batch removes those of samples that it no longer has.
    earlier = partial(result_files, except_samples={sample.name for sample in samples})
    top = replace(top, inputs=top.inputs | file_ids(read), earlier_files=earlier)
    top.check([SAMPLES, REPORT])
    for sample in samples:
        if own := _folder_of(sample, top):
            own.check(file_names("check", sample.options.within is not None))
    return top


def _folder_of(sample: Sample, top: Destination | None) -> Destination | None:
    return top and Destination(top.folder / sample.name, top.force, top.inputs)


def _labelled(progress: Progress | None, label: str) -> Progress | None:
    return progress and (lambda stage, done, total: progress(label + stage, done, total))
