import shlex

import numpy as np
import pytest
from scipy import sparse

from tests.location.examples import check, finding, lose, plain

CELLS = 1_200


def with_excess():
    adata = plain(CELLS, 60, causes={"excess": 4})
    return adata, np.flatnonzero(adata.var.true_cause == "excess")


def off_in(cells):
    """The four most abundant genes are off in the cells marked for each."""
    adata, chance = plain(CELLS, 60), np.zeros((CELLS, 60))
    chance[:, np.argsort(-adata.var.true_level.to_numpy())[10:14]] = cells
    return lose(adata, chance)


@pytest.mark.parametrize("labels", [np.arange(1, 25), np.array(list("abcdefghijklmnopqrstuvwx"))])
def test_the_donor_is_named_and_its_command_confirms_it(labels):
    rng, name = np.random.default_rng(0), "donor's id; ls"
    donor = rng.integers(24, size=CELLS)
    adata = off_in((np.argsort(rng.random((24, 4)), axis=0) < 7)[donor])
    bare = check(adata)
    adata.obs[name], adata.obs["age"] = labels[donor], rng.random(CELLS)
    adata.obs["barcode"] = adata.obs_names
    result = check(adata)
    hint = result.summary["unused_annotation"]
    assert (hint["name"], hint["genes"]) == (name, 4)
    assert hint["command"] in finding(result, "unused_annotation")
    assert result.genes.equals(bare.genes)
    assert shlex.split(hint["command"]) == ["--by", name]
    confirmed = check(adata, by=name)
    assert confirmed.summary["gene_verdicts"]["excess"] == 0
    assert finding(confirmed, "unused_annotation") is None


def test_a_number_can_be_named():
    position = np.random.default_rng(0).random(CELLS)
    adata = off_in(np.argsort(np.argsort(position))[:, None] // 240 == np.arange(4))
    adata.obs["position"] = position
    assert check(adata).summary["unused_annotation"]["name"] == "position"


def test_columns_computed_from_the_counts_are_not_named():
    adata, genes = with_excess()
    counts = adata.X.toarray().astype(float)
    total, own = counts.sum(axis=1), counts[:, genes[0]]
    adata.obs = adata.obs.assign(
        total=total,
        detected=(counts > 0).sum(axis=1),
        percent=100 * (own + counts[:, 0]) / total,
        expresses=own > 0,
        score=np.log1p(own) + np.random.default_rng(0).normal(0, 0.01, CELLS),
    )
    check(adata).annotate(adata)
    result = check(adata)
    assert result.summary["gene_verdicts"]["excess"] == 4
    assert result.summary["unused_annotation"] is None


def test_a_group_that_only_has_more_extra_zeros_explains_nothing():
    adata = plain(CELLS, 60)
    lose(adata, 0.4 * np.outer(adata.obs.batch == "second", adata.var.true_level > 8))
    result = check(adata)
    assert result.summary["gene_verdicts"]["excess"] > 5
    assert result.summary["unused_annotation"] is None


def raw_and_evened():
    adata = plain(400, 100)
    del adata.layers["mu"], adata.var["theta"]
    raw = adata.X.toarray()
    return adata, raw, np.round(raw * np.median(raw.sum(axis=1)) / raw.sum(axis=1)[:, None])


@pytest.mark.parametrize("after", ["nCount_SCT", "total_counts", None])
@pytest.mark.parametrize("genes", [100, 60])
def test_counts_corrected_for_depth_are_named(after, genes):
    adata, raw, evened = raw_and_evened()
    adata.X, adata.obs["nCount_RNA"] = sparse.csr_matrix(evened), raw.sum(axis=1)
    if after:
        adata.obs[after] = evened.sum(axis=1)
    message = finding(check(adata[:, :genes].copy()), "corrected_counts")
    if after or genes == 100:
        assert "nCount_RNA" in message
        assert (after or "") in message
    else:  # nothing in the file shows it
        assert message is None


def test_ambient_corrected_counts_are_known_by_name():
    adata, raw, _ = raw_and_evened()
    adata.layers["soupx_counts"] = np.maximum(raw - (np.arange(100) < 30), 0)
    assert finding(check(adata), "corrected_counts") is None
    assert "soupx_counts" in finding(check(adata, counts="soupx_counts"), "corrected_counts")
    adata.X = sparse.csr_matrix(adata.layers.pop("soupx_counts"))
    adata.obs["nCount_decontX"] = adata.X.toarray().sum(axis=1)
    assert "nCount_decontX" in finding(check(adata), "corrected_counts")


@pytest.mark.parametrize("genes", [100, 90, 30])
def test_raw_counts_are_not_called_corrected_when_genes_were_dropped(genes):
    adata, raw, evened = raw_and_evened()
    total = raw.sum(axis=1)
    adata.obs = adata.obs.assign(
        total_counts=total,
        nCount_SCT=evened.sum(axis=1),
        nCount_ADT=np.round(np.median(total) * np.random.default_rng(0).lognormal(0, 1.5, 400)),
    )
    assert finding(check(adata[:, :genes].copy()), "corrected_counts") is None
