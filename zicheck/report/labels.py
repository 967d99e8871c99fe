"""Users' names and paths as a page shows them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import PurePath
from typing import Any

from zicheck.outputs.names import printable, shortened

LABEL_LENGTH = 28
_WORD_START = r"""(?<![^\s'"`(=,])"""


def distinct_labels(names: Iterable[object]) -> list[str]:
    """Short labels for an axis. Names that would become equal show the part where they differ."""
    whole = [printable(name) for name in names]
    labels = [shortened(name, LABEL_LENGTH) for name in whole]
    for label in [label for label, number in Counter(labels).items() if number > 1]:
        rows = [row for row, other in enumerate(labels) if other == label]
        common = len(os.path.commonprefix([whole[row] for row in rows]))  # noqa: RUF071
        start = max(common - LABEL_LENGTH // 3, 0)
        for row in rows:
            labels[row] = "…" * bool(start) + shortened(whole[row][start:], LABEL_LENGTH)
    repeated = Counter(labels)
    return [
        f"{label} #{row + 1}" if repeated[label] > 1 else label for row, label in enumerate(labels)
    ]


def path_hider(summaries: Iterable[dict[str, Any]]) -> Callable[[str], str]:
    """Gives a function that takes the folders out of a text's absolute paths.

    Pages are passed on, and paths hold the names of people and projects. The folders of the files
    that were given are known, and so can hold spaces.
    """
    given = []
    for summary in summaries:
        for value in (summary["input"]["file"], *summary.get("options", {}).values()):
            given += value if isinstance(value, list) else [value]
    paths = (PurePath(text.rpartition(":")[0] or text) for text in given if isinstance(text, str))
    known = {f"{path.parent}/" for path in paths if path.is_absolute()}
    roots = "|".join(map(re.escape, [*sorted(known, key=len, reverse=True), "/"]))
    return partial(re.compile(rf"{_WORD_START}({roots})([^\s/]+/)*(?=[^\s/])").sub, "")
