"""Runs the `sh` and `python` blocks of the README and the manual, page by page."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=lambda page: page.name
)
def test_commands_run(page, tmp_path):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    printed = ""
    for language, shell in (("sh", ["bash", "-euo", "pipefail"]), ("python", [sys.executable])):
        command = [*shell, "-c", "\n".join(blocks(page, language))]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        printed += " ".join(done.stdout.split())
    if page.name == "interpreting.md":
        for shown in "...".join(blocks(page, "text")).split("..."):
            assert " ".join(shown.split()) in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_shows_what_the_demo_prints(tmp_path):
    (recipe,) = re.findall(
        r"^\t\.venv/bin/zicheck (.*) --out", (ROOT / "Makefile").read_text(), re.M
    )
    command = [sys.executable, "-m", "zicheck", *recipe.split()]
    printed = " ".join(subprocess.check_output(command, cwd=ROOT, text=True).split())
    for shown in blocks(ROOT / "README.md", "text")[0].split("\n...\n"):
        assert " ".join(shown.split()) in printed
