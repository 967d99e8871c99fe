"""Chooses the reader for a file, by its content where that tells and else by its name."""

import os
from pathlib import Path
from typing import Any

from zicheck.readers.hdf5 import read_hdf5
from zicheck.readers.objects import read_object
from zicheck.readers.resources import Budget, reading
from zicheck.readers.source import Source


def open_source(data: Any, budget: Budget) -> Source:
    """`data` is a path, "-" for standard input, or an object in memory."""
    if not isinstance(data, str | os.PathLike):
        return read_object(data, budget)
    place = os.fspath(data)
    with reading(place):
        path = Path(place).expanduser().absolute()
        path.stat()
        return read_hdf5(place, path, budget)
