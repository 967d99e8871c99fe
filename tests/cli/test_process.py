"""What only a process of its own can show: imports, pipes, terminals, signals and limits."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

ZICHECK = [sys.executable, "-m", "zicheck"]
NUMERIC = {"numpy", "scipy", "pandas", "numba", "h5py", "anndata", "matplotlib"}


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "zicheck", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_imports_nothing_numeric():
    modules = imported("check", "--help")
    assert "typer" in modules and not modules & NUMERIC


def test_the_usual_check_spares_the_slow_imports(folder):
    modules = imported("demo.h5ad", "--out", "out")
    assert "zicheck.report.page" in modules
    assert not modules & {"anndata", "zarr", "scipy.stats", "matplotlib"}


def test_completion_offers_the_codes():
    words = {"COMP_WORDS": "zicheck fit.h5ad --fail-on wide", "COMP_CWORD": "3"}
    environment = os.environ | words | {"_ZICHECK_COMPLETE": "complete_bash"}
    done = subprocess.run(ZICHECK, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["widespread_excess"]


def test_standard_input_is_read():
    counts = "cell,gene\n" + "".join(f"c{n},{n % 4}\n" for n in range(40))
    command = [*ZICHECK, "compare", "-", "--genes-in", "Columns", "--format", "json"]
    done = subprocess.run(command, input=counts, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["input"]["total_counts"] == 60


def test_a_closed_pipe_neither_complains_nor_hides_a_gate(folder):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*ZICHECK, "demo.h5ad", "--format", "tsv", "--fail-on", "isolated_excess", "--quiet"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == 4
    assert done.stderr.count("\n") == 1 and "tripped" in done.stderr


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_bar_and_colour_unless_refused(no_color, folder):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    shown = b""
    with subprocess.Popen(
        [*ZICHECK, "d0", "demo.h5ad"], stdout=theirs, stderr=theirs, env=environment
    ):
        os.close(theirs)
        with suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert b"reading" in shown and b"What to do next" in shown
    assert (b"\x1b[0m" in shown) == (not no_color)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_leaves_nothing(number, folder):
    script = f"""
import os, signal, zicheck.cli, zicheck.commands.saving as saving
def interrupted(table):
    yield "half"
    os.kill(os.getpid(), {int(number)})
    yield "the rest"
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
saving.tsv_chunks = interrupted
zicheck.cli.main()
"""
    command = [sys.executable, "-c", script, "d0", "demo.h5ad", "--out", "out", "--quiet"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (128 + number, "", "")
    assert not (folder / "out").exists()


def test_running_out_of_room_leaves_nothing(folder, cli):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert cli("zeros demo.h5ad").status == 0  # compiled and cached before the limit
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, limits[1]))
    try:
        done = cli("zeros demo.h5ad --out out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert done.status == 3 and "cannot be written" in done.err
    assert not (folder / "out").exists()
