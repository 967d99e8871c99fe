"""What a file holds, what would be used, and the command to run."""

import os
import shlex
from dataclasses import replace
from typing import Any

import pandas as pd

from zicheck.errors import InputError
from zicheck.inputs.counts import holds_counts
from zicheck.inputs.dataset import DatasetBuilder
from zicheck.inputs.discovery import role_by_name
from zicheck.inputs.models import counts_beside_model
from zicheck.inputs.references import Files
from zicheck.options import OPTION_TYPES, Options, flag
from zicheck.readers.source import Element

_UNCLEAR = {"dispersion?": "theta or alpha", "pi?": "pi or its logit"}
_GROUPINGS = ("cell_type", "celltype", "batch")
_FIRST_ENTRIES = 2_000_000


def inspect_file(data: Any, options: Options) -> dict[str, Any]:
    """Looks at the first cells only. Raises InputError only if the file cannot be opened at all."""
    data, options = counts_beside_model(data, options)
    files = Files(data, options)
    source = files.main
    roles: dict[Element, str | None] = {}
    for each in source.elements:
        role = role_by_name(each) if source.format != "table" else None
        roles[each] = _UNCLEAR.get(role or "", role)
    builder, problems = _try_to_open(files, options)
    usable = not problems
    others = [each for each in source.matrices if not roles[each] and _counts_like(each, files)]
    if problems and options.counts is None and len(others) == 1 and builder is None:
        options = replace(options, counts=others[0].path)
        builder, further = _try_to_open(files, options)
        usable = not further
        problems += [problem for problem in further if problem not in problems]
    roles |= dict.fromkeys(others, "other counts" if builder else "counts")
    columns = [e for e in source.elements if [axis.kind for axis in e.axes] == ["cells"]]
    if builder:
        problems += [finding.message for finding in builder.findings]
        roles |= {element: role for role, element in builder.parameters.items()}
        roles[source.get(builder.counts.element.path) or builder.counts.element] = "counts"
        genes = set(builder.alignment.genes.names) if source.format == "table" else ()
        columns = [each for each in builder.annotations.columns() if each.name not in genes]
    annotations = [_annotation(each, files, problems) for each in columns]
    return {
        "file": source.place,
        "format": source.format,
        "matrices": [
            {
                "element": each.path,
                "shape": list(each.shape),
                "dtype": each.dtype,
                "layout": each.layout,
                "role": roles[each],
            }
            for each in source.matrices
        ],
        "parameters": [
            {"element": files.describe(each), "role": role}
            for each, role in roles.items()
            if role and (len(each.axes) < 2 or each.origin != source.place)
        ],
        "annotations": annotations,
        "problems": problems,
        "command": _command(data, options, builder, annotations) if usable and builder else None,
    }


def _try_to_open(files: Files, options: Options) -> tuple[DatasetBuilder | None, list[str]]:
    builder = None
    try:
        builder = DatasetBuilder(files, options)
        dataset = builder.dataset()
        cells, genes = dataset.counts.shape
        stop = min(cells, 1 + _FIRST_ENTRIES // genes)
        counts = dataset.counts.read(0, stop)
        if dataset.decoder is not None:
            dataset.decoder.parameters(0, stop, counts)
    except InputError as error:
        return builder, [str(error)]
    return builder, []


def _counts_like(element: Element, files: Files) -> bool:
    try:
        return holds_counts(element, files.budget)
    except InputError:
        return False


def _annotation(element: Element, files: Files, problems: list[str]) -> dict[str, Any]:
    kind = {"bool": "boolean", "category": "categorical", "text": "text"}.get(element.dtype)
    groups = None
    if kind:
        try:
            groups = int(pd.Series(element.load(files.budget)).nunique())
        except InputError as error:
            problems.append(str(error))
    return {"name": element.name, "kind": kind or "numeric", "groups": groups}


def _command(
    data: Any, options: Options, builder: DatasetBuilder, annotations: list[dict[str, Any]]
) -> str | None:
    if not isinstance(data, str | os.PathLike):
        return None
    files, path = builder.files, os.fspath(data)
    words = ["zicheck", "check", f"./{path}" if path.startswith("-") and path != "-" else path]
    given = (name for name in OPTION_TYPES if name != "progress" and options.is_set(name))
    values = {name: getattr(options, name) for name in given}
    if files.main.format != "table":
        found = {"counts": builder.counts.element, **builder.parameters}
        values = {role: files.describe(element) for role, element in found.items()} | values
    switches = [flag(name) for name in values if OPTION_TYPES[name] is bool]
    pairs = [
        (name, str(each))
        for name, value in values.items()
        if OPTION_TYPES[name] is not bool
        for each in (value if OPTION_TYPES[name] is list else [value])
    ]
    if not options.by:
        groupings = (each for each in annotations if 1 < (each["groups"] or 0) <= 100)
        pairs += [("by", each["name"]) for each in groupings if each["name"].lower() in _GROUPINGS]
    for name, value in pairs:
        words += [f"{flag(name)}={value}"] if value.startswith("-") else [flag(name), value]
    return shlex.join(words + switches)
