import gc
import os
import shutil
import signal
import sys
from types import SimpleNamespace

import pytest

from zicheck.cli import main


@pytest.fixture
def folder(sample_data, tmp_path, monkeypatch):
    """The working folder, with copies of demo.h5ad and clean.h5ad."""
    for name in ("demo.h5ad", "clean.h5ad"):
        shutil.copy(sample_data / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(folder, monkeypatch, capsys):
    """Runs the real `main` in this process, which spares each test the imports."""

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["zicheck", *line.split(), *more])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    monkeypatch.setattr(os, "environ", os.environ | {"COLUMNS": "110"})
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)
    gc.unfreeze()
