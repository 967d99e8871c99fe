import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anndata
import numpy as np
import pytest

from sample_data.generate import samples
from tests.conftest import ROOT

DEMO = ROOT / "sample_data/demo.h5ad"


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_imports_run_one_way():
    run(Path(sys.executable).with_name("lint-imports"), "--no-cache", cwd=ROOT)


def test_the_sample_data_come_from_the_simulator():
    for name, adata in samples().items():
        stored = anndata.read_h5ad(ROOT / "sample_data" / name)
        assert (stored.X != adata.X).nnz == 0
        np.testing.assert_allclose(stored.layers["mu"], adata.layers["mu"], rtol=1e-6)


def test_jobs_that_compile_at_once_share_one_cache(tmp_path):
    def d0(_):
        command = sys.executable, "-m", "zicheck", "d0", DEMO, "--format", "tsv"
        return run(*command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})

    with ThreadPoolExecutor(3) as pool:
        first = list(pool.map(d0, range(3)))
    later = d0(None)
    assert any("Compiling" in done.stderr for done in first)
    assert "Compiling" not in later.stderr
    assert {done.stdout for done in first} == {later.stdout}


@pytest.mark.extras
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_with_nothing_writable(source, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        requirement = f"git+{ROOT.as_uri()}"
    site, home, work = (tmp_path / name for name in ("site", "home", "work"))
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, requirement)
    home.mkdir()
    work.mkdir()
    shutil.copy(DEMO, work)
    run("chmod", "-R", "a-w", site, home)
    # Without these capabilities, root obeys the permissions too.
    obedient = ["setpriv", "--bounding-set=-dac_override,-fowner"] * (os.geteuid() == 0)
    # -S leaves out the checkout's editable install.
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    environment["PYTHONPATH"] = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    command = *obedient, sys.executable, "-S", site / "bin/zicheck", "demo.h5ad", "--out", "out"
    try:
        done = run(*command, cwd=work, env=environment)
    finally:
        run("chmod", "-R", "u+w", site, home)
    assert "excess" in done.stdout
    assert (work / "out/report.html").stat().st_size > 10_000
    assert not [*home.iterdir(), *site.rglob("*.nbi")]
