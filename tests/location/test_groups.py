import numpy as np
import pytest

import zicheck
from tests.location.examples import check, finding, lose, plain


@pytest.mark.parametrize("seed", range(3))
def test_random_labels_make_no_group_special(seed):
    adata = plain(1_500, 60, seed, causes={"excess": 12}, pi=0.03)
    adata.obs["label"] = np.random.default_rng(seed).integers(6, size=1_500).astype(str)
    result = check(adata, within="label")
    assert (result.within.verdict == "excess").any()
    assert result.summary["within"]["special"] == []
    assert finding(result, "group_misfit") is None


@pytest.mark.parametrize("share", [0.1, 0.8])
def test_the_group_with_an_excess_is_named(share):
    adata = plain(1_500, 60)
    inside = np.random.default_rng(0).random(1_500) < share
    adata.obs["site"] = np.where(inside, "Oslo", np.where(np.arange(1_500) % 2, "Lima", "Pune"))
    result = check(lose(adata, 0.3 * np.outer(inside, adata.var.true_level > 10)), within="site")
    assert result.summary["within"]["special"] == ["Oslo"]
    assert "group Oslo" in finding(result, "group_misfit")


@pytest.mark.parametrize("command", [zicheck.check, zicheck.residuals])
@pytest.mark.parametrize("size", [2, 30])
def test_two_odd_cells_do_not_make_their_group_stand_out(command, size):
    adata = lose(plain(), 0.9 * (np.arange(800) < 2)[:, None])
    adata.obs["well"] = np.where(np.arange(800) < size, "A1", "B1")
    result = command(adata, by="well")
    assert result.groups.set_index("group").d0["A1"] > 5
    assert finding(result, "group_misfit") is None
