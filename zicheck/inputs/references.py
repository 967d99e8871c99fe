"""Finds the element that an option refers to, in the main file or in another."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from zicheck.decoders.stored import ROLES
from zicheck.errors import InputError, listing
from zicheck.options import Options, flag
from zicheck.readers.formats import open_source
from zicheck.readers.loose_arrays import with_squares_turned
from zicheck.readers.objects import object_element, read_object
from zicheck.readers.source import Element, InputFile, name_key
from zicheck.readers.tables import TableHints
from zicheck.storage.resources import Budget


def is_file(text: str) -> bool:
    return bool(text) and os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _table_hints(data: Any, options: Options) -> TableHints:
    given = [getattr(options, name) for name in (*ROLES, "within", "held_out", "offset")]
    given += [*(name for name in options.by if name != "mean"), *options.covariates]
    own_file = f"{data}:" if isinstance(data, str | os.PathLike) else ""
    names = [part.removeprefix(own_file) for part in _with_parts(given) if not is_number(part)]
    if isinstance(mean := options.mean, str) and not (
        is_number(mean) or is_file(mean.split(":")[0])
    ):
        names += ROLES  # beside a column of means, these are parameters too
    return TableHints(True, names, _with_parts(map(str, options.genes)), options.genes_in)


def _with_parts(given: Iterable[Any]) -> list[str]:
    """Each text both whole and split at commas, since a name may hold a comma."""
    texts = (each for each in given if isinstance(each, str))
    return [part.strip() for text in texts for part in {text, *text.split(",")} if part.strip()]


class Files:
    """The main input, and the other files that options have named so far."""

    def __init__(self, data: Any, options: Options) -> None:
        self.budget = Budget(options.memory, options.cores)
        self.hints = _table_hints(data, options)
        self.main = self._oriented(open_source(data, self.budget, self.hints))
        self.sources = [self.main]
        self._by_path = {}
        if isinstance(data, str | os.PathLike):
            self._by_path[Path(data).expanduser().resolve()] = self.main

    def _oriented(self, source: InputFile) -> InputFile:
        return with_squares_turned(source) if self.hints.genes_in == "rows" else source

    def source_of(self, element: Element) -> InputFile | None:
        return next((each for each in self.sources if each.place == element.origin), None)

    def describe(self, element: Element) -> str:
        """As the user would write it in an option."""
        return element.path if element.origin == self.main.place else element.place

    def contents(self, element: Element) -> str:
        return (self.source_of(element) or self.main).contents()

    def open(self, name: str, option: str = "") -> InputFile:
        path = Path(name).expanduser().resolve()
        if path not in self._by_path:
            hints = self.hints if option == "counts" else None
            self._by_path[path] = self._oriented(open_source(name, self.budget, hints))
            self.sources.append(self._by_path[path])
        return self._by_path[path]

    def resolve(
        self,
        option: str,
        value: Any,
        default: Callable[[InputFile], Element],
        suits: Callable[[Element], bool] = lambda element: True,
    ) -> Element:
        """`default` chooses when only a file is named; `suits`, among elements of one name."""
        if isinstance(value, os.PathLike):
            return default(self.open(os.fspath(value), option))
        if hasattr(value, "obs_names"):
            source = read_object(value, self.budget, f"the AnnData given as {option}")
            self.sources.append(source)
            return default(source)
        if not isinstance(value, str):
            return object_element(f"the given {option}", "", value, self.budget)
        if is_number(value) and option not in ("counts", "held_out", "genes"):
            return object_element(value, "", float(value), self.budget)
        if found := find(self.main, value, suits):
            return found
        if is_file(value) or value == "-":
            return default(self.open(value, option))
        source, name = self.main, value
        for colon in (at for at, letter in enumerate(value) if letter == ":"):
            if is_file(value[:colon]):
                source, name = self.open(value[:colon], option), value[colon + 1 :]
                break
        for each in [source] if name != value else self.sources:
            if found := find(each, name, suits):
                return found
        problem = f"has no element {name!r} for {flag(option)}"
        if name == value:
            problem += ", and no file has that name"
        raise InputError(source.place, problem, source.contents())


def is_called(element: Element, name: str) -> bool:
    """By its name or path, or as MuData writes a modality's column: rna:cell_type."""
    folder, _, rest = element.path.partition("/")
    prefixed = folder == "mod" and name == f"{rest.partition('/')[0]}:{element.name}"
    return prefixed or name in (element.name, element.path)


def find(
    source: InputFile, name: str, suits: Callable[[Element], bool] = lambda element: True
) -> Element | None:
    """By its path, or by a bare name that only one element has."""
    path = name.strip("/")
    if found := source.get(name) or source.get(path):
        return found
    named = [e for e in source.elements if is_called(e, name) or e.path.endswith("/" + path)]
    if not named and source.format == "table":
        named = [each for each in source.elements if name_key(each.name) == name_key(name)]
    if len(named) > 1:
        named = [each for each in named if suits(each)] or named
    if len(named) > 1:
        problem = f"{name!r} could be any of {listing(each.path for each in named)}"
        raise InputError(source.place, problem, "Give the whole path.")
    return named[0] if named else source.lookup(path) if path else None
