"""A quick, seeded part of the study that `make verify` runs in full."""

import numpy as np
import pytest

from verification import __main__ as command
from verification import binning, causes, coverage, false_calls, likelihood, power, shape
from verification.populations import Population, zero_probability
from verification.study import Study, row, share_row


@pytest.mark.parametrize(
    ("part", "study"),
    [
        (false_calls, Study(share=0.03, most_cells=1_000)),
        (coverage, Study(share=0.2, most_cells=1_000)),
        (power, Study(share=0.05, most_cells=1_000)),
        (binning, Study(share=0.1, most_cells=2_000)),
        (likelihood, Study(share=0.07, most_cells=1_000)),
        (shape, Study(share=0.02, most_cells=1_000)),
    ],
    ids=["false_calls", "coverage", "power", "binning", "likelihood", "shape"],
)
def test_limits_hold(part, study):
    rows = part.measure(study)
    assert any(row["target"] for row in rows)
    assert [row for row in rows if not row["passed"]] == []


@pytest.mark.parametrize(
    "fault",
    [
        "means 1.3 times too high",
        "theta 5 times too high",
        "library size ignored",
        "3-fold shift between batches",
        "a hidden continuous factor",
    ],
)
def test_a_single_fault_is_named(fault):
    (genes,) = Study().repeat(causes.planted, (fault, 20), 1)
    assert genes.affected.sum() >= 5
    assert (genes.cause[genes.affected] == causes.FAULTS[fault].cause).mean() >= causes.LEAST_NAMED
    assert "excess" not in set(genes.verdict)


def test_populations_follow_their_stated_law():
    cells = Population.drawn(np.random.default_rng(0), 50_000, np.array([0.2, 2, 20]))
    counts = cells.counts()
    np.testing.assert_allclose(counts.mean(axis=0), [0.2, 2, 20], rtol=0.03)
    expected = zero_probability(cells.mean, cells.theta).mean(axis=0)
    np.testing.assert_allclose((counts == 0).mean(axis=0), expected, atol=0.007)


def test_limits_can_be_missed():
    assert not share_row("low", [True, False], "genes", least=0.9)["passed"]
    assert not share_row("high", [True, False], "genes", most=0.02)["passed"]
    assert not share_row("nothing counted", [], "genes", most=0.02)["passed"]


@pytest.mark.parametrize(("passed", "status", "word"), [(True, 0, "ok"), (False, 1, "MISSED")])
def test_the_exit_status_shows_a_miss(passed, status, word, monkeypatch, capsys):
    monkeypatch.setitem(command.PARTS, "power", lambda _: [row("x", 3, "%", "at most 2%", passed)])
    monkeypatch.setattr(command, "find_spec", lambda _: None)
    assert command.main(["power", "scvi"]) == status
    printed = " ".join(capsys.readouterr().out.split())
    assert f"x 3 % at most 2% {word}" in printed
    assert "scvi NOT RUN" in printed
