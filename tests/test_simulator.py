import numpy as np
import pytest

from zicheck.simulator import simulate_tissue


def test_tissue_counts_follow_their_stored_means_but_for_the_planted_zeros():
    adata = simulate_tissue(4_000, 80, planted=10, pi=0.3, rare_markers=5, means=(0.3, 5))
    ratio = adata.X.sum(axis=0).A1 / adata.layers["mu"].sum(axis=0)
    planted, marker = adata.var.true_pi.to_numpy() > 0, adata.var.rare_marker.to_numpy()
    assert planted.sum() == 10
    np.testing.assert_allclose(ratio[~marker], np.where(planted, 0.7, 1)[~marker], atol=0.12)
    rare = (adata.obs.cell_type == "rare").to_numpy()
    assert rare.mean() == pytest.approx(0.01, abs=0.005)
    assert adata.X[rare][:, marker].mean() > 300 * adata.X[~rare][:, marker].mean()


@pytest.mark.parametrize("ordered", [True, False])
def test_neighbours_in_tissue_order_share_their_type(ordered):
    types = simulate_tissue(3_000, 5, ordered=ordered).obs.cell_type.cat.codes.to_numpy()
    assert ((np.diff(types) == 0).mean() > 0.9) == ordered
