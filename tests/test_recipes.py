"""Runs the recipes of docs/recipes.md from the page's own text."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from zicheck.simulator import simulate

PAGE = Path(__file__).parents[1] / "docs" / "recipes.md"
SECTIONS = dict(re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", PAGE.read_text("utf-8"), re.M | re.S))
RUN = ("scvi-tools", "A PyTorch decoder", "glmGamPoi", "DESeq2", "sctransform")


def test_each_recipe_is_run_or_marked_as_not_run():
    assert {title for title, text in SECTIONS.items() if "**Not run.**" not in text} == set(RUN)


def has_r_package(name):
    if shutil.which("Rscript") is None:
        return False
    script = f"quit(status = !nzchar(system.file(package = '{name}')))"
    return subprocess.run(["Rscript", "-e", script]).returncode == 0


@pytest.mark.extras
@pytest.mark.parametrize("title", RUN)
def test_recipe(title, tmp_path):
    (language, code), (_, command) = re.findall(r"```(\w+)\n(.*?)```", SECTIONS[title], re.S)
    if language == "r" and not has_r_package(title):
        pytest.skip(f"needs R and its package {title}")

    # scVI starts theta near 1, and in so few steps it stays near there.
    thetas = (2.0, 6.0) if title == "scvi-tools" else (2.0, 20.0)
    adata = simulate(400, 120, seed=1, causes={"excess": 3}, pi=0.3, thetas=thetas)
    planted = set(adata.var_names[adata.var.true_pi > 0])
    del adata.layers["mu"], adata.var["theta"], adata.obs["held_out"]
    adata.write_h5ad(tmp_path / "counts.h5ad")
    adata.to_df().T.astype(int).to_csv(tmp_path / "counts.csv")
    adata.obs.to_csv(tmp_path / "cells.csv")

    def run(*arguments):
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "recipe").write_text(code)
    run("Rscript" if language == "r" else sys.executable, "recipe")
    printed = run(sys.executable, "-m", *shlex.split(command), "--format", "json", "--out", "out")

    summary = json.loads(printed)
    assert summary["decoder"]["source"] == ("scvi" if title == "scvi-tools" else "stored")
    assert (summary["input"]["cells"], summary["input"]["genes"]) == adata.shape
    # The wrong convention, or means on the wrong scale, miss the zeros by far more than this.
    assert abs(summary["zeros"]["excess_points"]) < 3
    mistakes = {"dispersion_convention", "total_misfit"}
    assert not mistakes & {finding["code"] for finding in summary["findings"]}
    rows = (tmp_path / "out" / "genes.tsv").read_text().splitlines()
    assert {row.split("\t")[0] for row in rows if "\texcess\t" in row} == planted
