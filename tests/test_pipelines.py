"""The real MultiQC and Snakemake, on what docs/pipelines.md tells users to run."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zicheck

pytestmark = pytest.mark.extras


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )


def test_multiqc_merges_two_samples(sample_data, tmp_path):
    results = {
        "clean": zicheck.check(sample_data / "clean.h5ad"),
        "demo": zicheck.check(sample_data / "demo.h5ad", sample_name="demo<b id=x>"),
    }
    for name, result in results.items():
        result.save(tmp_path / name)
    done = run(["multiqc", "--strict", "--no-version-check", "--no-ai", "."], tmp_path)
    assert done.returncode == 0, done.stderr
    (table,) = (tmp_path / "multiqc_data").glob("multiqc_zicheck*.txt")
    rows = list(csv.DictReader(table.read_text().splitlines(), delimiter="\t"))
    assert [row["verdict"] for row in rows] == [result.verdict for result in results.values()]
    assert "<b id=x>" not in (tmp_path / "multiqc_report.html").read_text()


def test_snakemake_runs_the_recipe_and_keeps_the_report_of_a_failed_gate(sample_data, tmp_path):
    page = (sample_data.parent / "docs" / "pipelines.md").read_text()
    (tmp_path / "Snakefile").write_text(re.search("```snakemake\n(.*?)```", page, re.DOTALL)[1])
    shutil.copytree(sample_data, tmp_path / "sample_data")
    done = run(["snakemake", "--cores", "2"], tmp_path)
    assert done.returncode == 0, done.stderr

    # Run again, Snakemake deletes the declared outputs and leaves the other files.
    done = run([*re.search("^snakemake .*", page, re.MULTILINE)[0].split(), "--forceall"], tmp_path)
    assert done.returncode != 0
    assert "--fail-on tripped" in done.stderr
    assert [path.name for path in tmp_path.glob("zicheck/*.passed")] == ["clean.passed"]
    assert (tmp_path / "zicheck" / "demo" / "report.html").exists()
