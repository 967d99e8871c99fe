import socket
import subprocess
import sys

import pandas as pd
import pytest

import zicheck
from zicheck import inputs
from zicheck.commands import analyses
from zicheck.errors import InputError
from zicheck.options import Options
from zicheck.simulator import simulate

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "cells.h5ad"
    simulate(12_000, 60, seed=1, causes={"excess": 3}).write_h5ad(path, compression="gzip")
    return path


def assert_same_tables(first, second):
    assert first.tables.keys() == second.tables.keys()
    for name, table in first.tables.items():
        pd.testing.assert_frame_equal(table, second.tables[name], check_exact=True)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (zicheck.check, {"by": "cell_type", "held_out": "held_out", "bootstrap": 5}),
        (zicheck.check, {"model": "builtin", "covariates": "batch", "within": "batch"}),
        (zicheck.compare, {"covariates": "batch"}),
    ],
)
def test_workers_give_the_local_tables(client, path, command, options):
    from distributed import get_task_stream

    with get_task_stream(client) as stream:
        remote = command(path, scheduler=client, **options)
    assert len({task["worker"] for task in stream.data}) == 2
    assert_same_tables(remote, command(path, **options))


def test_a_worker_killed_during_the_scan(client, path):
    import psutil

    victims = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]

    def progress(stage, done, work):
        if stage == "Scanning" and 0 < done < work and len(victims) == 2:
            victims.pop().kill()

    remote = zicheck.check(path, scheduler=client.scheduler.address, progress=progress)
    assert len(victims) == 1
    assert_same_tables(remote, zicheck.check(path))


def test_a_file_that_workers_cannot_see(client, path, tmp_path):
    local = tmp_path / "only-here.h5ad"
    local.write_bytes(path.read_bytes())
    options = Options(scheduler=client)
    dataset = inputs.open_dataset(local, options)
    local.unlink()
    with pytest.raises(InputError, match=r"(?s)only-here\.h5ad.*worker"):
        analyses.analyse("d0", dataset, options)


def run(*arguments):
    command = [sys.executable, "-m", "zicheck", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_a_local_cluster_from_the_command_line(path):
    local, remote = (
        run("d0", path, "--format", "tsv", *more) for more in ([], ["--scheduler", "local"])
    )
    assert (remote.returncode, remote.stdout) == (0, local.stdout)
    assert "Traceback" not in remote.stderr


def test_an_unreachable_scheduler(path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        done = run("d0", path, "--scheduler", f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
    assert done.returncode == 3
    assert "no Dask scheduler answers" in done.stderr
    assert "Traceback" not in done.stderr
