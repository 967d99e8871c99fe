import functools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import zicheck
from zicheck import zeros
from zicheck.comparison.versus import versus as side_by_side
from zicheck.errors import InputError, UsageError
from zicheck.result import ResultData, make_table
from zicheck.simulator import simulate

CELLS = 200
HELD_OUT = np.arange(CELLS) % 4 == 0
BASE = np.random.default_rng(0).normal(-500, 80, CELLS)
NOISE = np.random.default_rng(1).normal(size=CELLS)


def versus(*runs):
    return side_by_side(runs, [f"run {number}" for number in range(1, len(runs) + 1)])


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
    return ResultData(summary, {"cells": make_table("cells", columns)})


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
    assert "only some runs" in found["caution"]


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
    with pytest.raises(InputError, match=r"run 2.*`d0`"):
        versus(run(BASE), ResultData({"command": "d0"}, {}))


def test_rounding_makes_neither_run_better():
    adata = simulate(300, 25, seed=0)
    one, other = (zeros(adata, held_out="held_out") for _ in range(2))
    other.cells["loglik"] += 1e-9
    assert versus(one, other)["better"] is None


def test_any_number_of_runs_is_ranked_on_the_cells_that_all_held_out():
    overfitted, impossible = BASE + np.where(HELD_OUT, -3, 50), BASE + 9
    impossible[0] = -np.inf
    found = versus(*map(run, (BASE, impossible, BASE + NOISE + 2, overfitted)))
    assert [row["run"] for row in found["ranking"]] == [3, 1, 4, 2]
    assert (found["ranked_on"], found["best"]) == ("held_out", "run 3")
    gaps = -(NOISE + 2)[HELD_OUT][1:]
    second = found["ranking"][1]
    assert (second["difference"], second["standard_error"]) == pytest.approx(
        (gaps.mean(), stats.sem(gaps))
    )
    json.dumps(found, allow_nan=False)


def test_a_ranking_on_training_cells_names_no_best_run():
    found = versus(run(BASE), run(BASE + 5, ~HELD_OUT), run(BASE + NOISE))
    assert (found["ranked_on"], found["best"]) == ("all", None)
    assert found["ranking"][0]["run"] == 2


@functools.cache
def checked(true_pi, noise, pi=None, theta=None):
    """A decoder whose means are off by log-normal `noise`, on counts with extra zeros or none."""
    causes = {"excess": 60} if true_pi else {}
    adata = simulate(800, 60, causes=causes, pi=true_pi, means=(1, 10), thetas=(4, 4))
    adata.layers["mu"] *= np.random.default_rng(0).lognormal(-(noise**2) / 2, noise, adata.shape)
    return zicheck.check(adata, held_out="held_out", pi=pi, theta=theta, replicates=1)


def test_a_zinb_that_leads_through_its_means_is_not_recommended():
    found = zicheck.versus(checked(0, 0.2), checked(0, 0, pi=0.001))
    assert (found["better"], found["recommended"]) == ("second", "nb")
    split, difference = found["split"], found["loglik"]["all"]["difference"]
    assert split["from_means"] + split["from_likelihood"] == pytest.approx(difference)
    assert split["from_means"] == pytest.approx(difference, rel=0.2)


def test_a_zinb_that_trails_through_its_means_is_still_recommended():
    found = zicheck.versus(checked(0.05, 0, theta=2.5), checked(0.05, 0.5, pi=0.05, theta=2.5))
    assert (found["better"], found["recommended"]) == ("first", "zinb")
    assert found["split"]["from_means"] < 0


def test_on_the_same_means_the_whole_difference_is_from_the_likelihood():
    found = zicheck.versus(first=checked(0.05, 0, theta=2.5), second=checked(0.05, 0, pi=0.05))
    assert found["split"]["from_likelihood"] > 1
    assert found["split"]["from_means"] == pytest.approx(0, abs=0.02)


def test_poor_means_do_not_decide_the_likelihood():
    adata = simulate(800, 60, means=(1, 10), thetas=(1e6, 1e6))
    good = zicheck.check(adata, replicates=1)
    adata.layers["mu"] *= np.random.default_rng(0).lognormal(0, 0.3, adata.shape)
    found = zicheck.versus([zicheck.check(adata, replicates=1), good])
    assert [row["recommended"] for row in found["ranking"]] == ["poisson", "nb"]
    assert found["recommended"] == "poisson"


def test_results_without_refits_say_what_they_cannot_give():
    found = versus(run(BASE), run(BASE + NOISE))
    assert (found["recommended"], found["split"]) == (None, None)
    assert "cannot be told apart for run 1, run 2" in found["caution"]


def test_out_holds_the_ranking_as_a_table_and_a_figure(tmp_path):
    from matplotlib.image import imread

    folders = [tmp_path / name for name in ("$x_{$", "=细胞", "plain")]
    for folder, result in zip(
        folders, (checked(0, 0.2), checked(0, 0, pi=0.001)) * 2, strict=False
    ):
        result.save(folder)
    out = tmp_path / "ranking"
    found = zicheck.versus(*folders, out=out)
    table = pd.read_csv(out / "versus.tsv", sep="\t")
    assert list(table["name"]) == [str(folders[at]) for at in (1, 0, 2)]
    assert json.loads((out / "versus.json").read_text()) == found
    assert imread(out / "versus.png").std() > 0
    with pytest.raises(InputError, match="--force"):
        zicheck.versus(*folders, out=out)
    zicheck.versus(*folders[:2], out=out, force=True)
    (out / "versus.png").write_text("the user's own")
    with pytest.raises(InputError, match="did not write"):
        zicheck.versus(*folders, out=out, force=True)


def test_one_run_is_no_comparison():
    with pytest.raises(UsageError, match="at least two"):
        zicheck.versus(checked(0, 0.2))
