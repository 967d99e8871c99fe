import json

import numpy as np
import pytest
from scipy import stats

from zicheck import zeros
from zicheck.comparison.versus import versus
from zicheck.errors import InputError
from zicheck.result import Result, make_table
from zicheck.simulator import simulate

CELLS = 200
HELD_OUT = np.arange(CELLS) % 4 == 0
BASE = np.random.default_rng(0).normal(-500, 80, CELLS)
NOISE = np.random.default_rng(1).normal(size=CELLS)


def run(loglik, held_out=HELD_OUT, names=None, latent="fixed", **data):
    names = [f"cell{number}" for number in range(CELLS)] if names is None else names
    columns = {"cell": names, "loglik": loglik}
    if held_out is not None:
        columns["held_out"] = held_out
    summary = {
        "command": "check",
        "sample": "sample",
        "input": {"cells": CELLS, "genes": 10, "total_counts": 999, "fingerprint": "ab"} | data,
        "decoder": {"family": "nb", "latent": latent},
        "zeros": {"d0": 1.0},
        "findings": [],
    }
    return Result(summary, {"cells": make_table("cells", columns)})


def test_differences_are_paired_and_held_out_cells_come_first():
    second = BASE + NOISE + 1
    found = versus(run(BASE), run(second))
    parts = {"held_out": HELD_OUT, "training": ~HELD_OUT, "all": np.full(CELLS, True)}
    assert list(found["loglik"]) == list(parts)
    for name, cells in parts.items():
        part = found["loglik"][name]
        assert part["cells"] == cells.sum()
        assert part["difference"] == pytest.approx(second[cells].mean() - BASE[cells].mean())
        t = stats.ttest_rel(second[cells], BASE[cells]).statistic
        assert part["difference"] / part["standard_error"] == pytest.approx(t)
    assert [set(shown) for shown in found["runs"]] == [{"sample", "decoder", "zeros"}] * 2
    assert found["better"] == "second"
    assert versus(run(second), run(BASE))["better"] == "first"


@pytest.mark.parametrize(("errors", "better"), [(1.9, None), (2.1, "second"), (-2.1, "first")])
def test_better_needs_two_standard_errors(errors, better):
    shift = errors * stats.sem(NOISE[HELD_OUT]) - NOISE[HELD_OUT].mean()
    assert versus(run(BASE), run(BASE + NOISE + shift))["better"] == better


@pytest.mark.parametrize("other_split", [HELD_OUT, None, ~HELD_OUT, [None] * CELLS])
def test_a_better_in_sample_fit_shows_nothing(other_split):
    found = versus(run(BASE), run(BASE + 50 * ~HELD_OUT, other_split))
    assert found["loglik"]["all"]["difference"] == pytest.approx(37.5)
    assert found["better"] is None
    assert "better in-sample fit alone shows nothing" in found["caution"]


def test_held_out_means_held_out_in_both():
    found = versus(run(BASE), run(BASE + NOISE, np.arange(CELLS) % 2 == 0))
    assert [part["cells"] for part in found["loglik"].values()] == [50, 100, 200]
    assert "one run only" in found["caution"]


@pytest.mark.parametrize("held", [1, 2, 19])
def test_a_few_held_out_cells_decide_nothing(held):
    split = np.arange(CELLS) < held
    found = versus(run(BASE, split), run(BASE + NOISE + 50, split))
    assert found["better"] is None
    json.dumps(found, allow_nan=False)


@pytest.mark.parametrize("impossible", [-np.inf, np.nan])
@pytest.mark.parametrize(("cells", "better"), [([1], "second"), ([0], None), (range(CELLS), None)])
def test_impossible_counts_are_left_out_and_never_win(impossible, cells, better):
    second = BASE + NOISE + 5
    second[cells] = impossible
    found = versus(run(BASE), run(second))
    assert found["loglik"]["all"]["cells"] == CELLS - len(cells)
    assert found["better"] == better
    assert "impossible" in found["caution"]
    json.dumps(found, allow_nan=False)


def test_runs_with_different_conditioning_have_no_winner():
    found = versus(run(BASE), run(BASE + NOISE + 5, latent="posterior"))
    assert found["better"] is None
    assert "--latent" in found["caution"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"genes": 11}, "10 genes with 999 counts, against 200 cells × 11 genes"),
        ({"fingerprint": "cd"}, "their counts"),
        ({"names": [f"cell{number}" for number in range(CELLS)][::-1]}, "name or order"),
    ],
)
def test_runs_on_different_data_are_refused(change, message):
    with pytest.raises(InputError, match=f"different data.*{message}"):
        versus(run(BASE), run(BASE, **change))


def test_a_run_without_cells_is_refused():
    with pytest.raises(InputError, match=r"the second run.*`d0`"):
        versus(run(BASE), Result({"command": "d0"}, {}))


def test_rounding_makes_neither_run_better():
    adata = simulate(300, 25, seed=0)
    one, other = (zeros(adata, held_out="held_out") for _ in range(2))
    other.cells["loglik"] += 1e-9
    assert versus(one, other)["better"] is None
