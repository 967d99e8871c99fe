import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.location.examples import check, finding, flagged, follow_totals, lose, plain
from zicheck.maths.cell_tables import BIN_EDGES, BINS, tally_cells
from zicheck.passes.block_reader import BlockReader

CODE = "cells_with_extra_zeros"
DAMAGED = np.arange(800) % 10 == 0


def damaged(which=DAMAGED, loss=0.3):
    return follow_totals(lose(plain(), loss * which[:, None]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_table_counts_entries_by_class_and_bin(dtype):
    rng = np.random.default_rng(0)
    counts, columns = rng.poisson(2, (7, 300)).astype(np.uint16), np.arange(0, 300, 2)
    zero = rng.choice([0, 1, 0.9, *(0.8 * BIN_EDGES)], counts.shape)
    tables, surprising = np.zeros((7, 3, BINS), np.uint8), np.zeros((7, 151), np.uint8)
    folded = np.where(zero <= 0.5, zero, -(1 - zero)).astype(dtype)
    tally_cells(counts, folded, columns, 1, tables, surprising)

    counts, zero = counts[:, columns], zero[:, columns]
    for number, kind in enumerate([counts == 0, np.isin(counts, [1, 2]), counts > 2]):
        within = [(kind & (zero <= edge)).sum(axis=1) for edge in BIN_EDGES]
        assert (tables[:, number] == -np.diff(np.transpose(within), append=0)).all()
    assert (surprising[:, 1:] == (counts == 0) & (zero < 0.3)).all()


@pytest.mark.parametrize("model", [None, "builtin"])
def test_damaged_cells_are_found_and_filtering_them_does_as_foretold(model):
    adata = damaged()
    result = check(adata, model=model)
    found, summary = flagged(result), result.summary
    assert found[DAMAGED].mean() >= 0.95
    assert found[~DAMAGED].mean() <= 0.005
    assert result.cells.pi[DAMAGED].median() == pytest.approx(0.3, abs=0.03)
    assert summary["cell_verdicts"]["excess"] == found.sum()
    assert summary["cell_verdicts"]["no_excess"] > 650
    assert summary["gene_verdicts"]["excess"] > 10  # a gate still stops
    filtered = check(adata[~found].copy(), model=model).summary["gene_verdicts"]["excess"]
    assert summary["genes_excess_without_flagged_cells"] == filtered == 0
    assert "no group" in finding(result, CODE)
    assert "the usual depth" in finding(result, CODE)


def test_a_gene_with_an_excess_of_its_own_stays():
    adata = follow_totals(lose(plain(causes={"excess": 5}), 0.3 * DAMAGED[:, None]))
    assert check(adata).summary["genes_excess_without_flagged_cells"] == 5


def test_the_finding_names_a_shared_group_and_a_shared_depth():
    adata = plain(genes=400)
    shallow = adata.layers["mu"].sum(axis=1)
    shallow = shallow < np.quantile(shallow, 0.08)
    adata.obs["chip"] = np.where(shallow | (np.arange(800) < 50), "7", "8")
    result = check(follow_totals(lose(adata, 0.5 * shallow[:, None])))
    assert flagged(result)[shallow].mean() > 0.9
    assert "group 7 of chip" in finding(result, CODE)
    assert "they are shallow" in finding(result, CODE)


def test_loss_that_is_even_over_the_cells_flags_none():
    result = check(lose(plain(), 0.25))
    assert result.verdict == "widespread_excess"
    assert flagged(result).mean() <= 0.005
    assert finding(result, CODE) is None


@pytest.mark.parametrize("kind", ["genes off", "noisy means"])
def test_cells_that_the_means_describe_badly_are_not_damaged(kind):
    adata, rng = plain(), np.random.default_rng(1)
    factor = np.where(rng.random(250) < 0.3, 0.01, 1.4)
    factor = factor if kind == "genes off" else rng.lognormal(-0.7, 1.2, (40, 250))
    counts = adata.X.toarray()
    counts[:40] = rng.poisson(adata.layers["mu"][:40] * factor)
    adata.X = sparse.csr_matrix(counts)
    result = check(adata)
    assert result.cells.d0[:40].median() > 4
    assert flagged(result).sum() <= 2


def test_cells_that_say_too_little_get_no_verdict():
    adata = lose(plain(), 1.0 * (np.arange(800) < 5)[:, None])
    cells = check(adata, model="builtin").cells
    assert set(cells.verdict[:5]) == {"cannot_tell"}
    assert cells.pi[:5].isna().all()
    for few in (plain(cells=10), plain(means=(0.02, 0.2))):
        assert set(check(few).cells.verdict) == {"cannot_tell"}


def test_two_cells_make_no_finding():
    result = check(damaged(np.arange(800) < 2, loss=0.6))
    assert flagged(result).sum() == 2
    assert finding(result, CODE) is None


def test_verdicts_do_not_depend_on_blocks_or_threads_and_reach_obs(monkeypatch):
    adata = damaged()
    whole = check(adata)
    monkeypatch.setattr(BlockReader, "block_cells", 37)
    columns = ["pi", "q", "verdict"]
    pd.testing.assert_frame_equal(check(adata, threads=2).cells[columns], whole.cells[columns])
    whole.annotate(adata)
    assert ((adata.obs.zicheck_verdict == "excess") == flagged(whole)).all()


@pytest.mark.extras
def test_workers_give_the_local_verdicts(tmp_path):
    from distributed import Client, LocalCluster

    damaged().write_h5ad(path := tmp_path / "cells.h5ad")
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        remote = check(path, scheduler=client, threads=None)
    local = check(path)
    assert flagged(local).any()
    pd.testing.assert_frame_equal(remote.cells, local.cells, check_exact=True)
    assert remote.findings == local.findings
    assert (remote.extra_zeros() != local.extra_zeros()).nnz == 0
