import numpy as np
import pytest
from matplotlib.figure import Figure

import zicheck


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_gene_plot_shows_each_genes_share_of_zeros(checked, ax):
    assert zicheck.pl.zeros(checked, ax=ax) is ax
    points = np.vstack([line.get_xydata() for line in ax.lines[1:]])
    zeros = checked.genes[["expected_zeros", "observed_zeros"]].to_numpy(float)
    shares = 100 * zeros / len(checked.cells)
    np.testing.assert_allclose(np.sort(points, axis=0), np.sort(shares, axis=0))


def test_a_dot_lies_in_its_band_where_the_zeros_lie_in_the_replicates(checked, ax):
    band, _, dots = zicheck.pl.residuals(checked, by="mean", ax=ax).lines
    low, high, _ = band.get_xdata().reshape(-1, 3).T
    rows = checked.groups.query("by == 'mean' and entries > 0")
    inside = rows["observed_zeros"].between(rows["sim_low"], rows["sim_high"])
    assert ((low - 1e-9 <= dots.get_xdata()) & (dots.get_xdata() <= high + 1e-9)).tolist() == [
        *inside
    ]
    assert [text.get_text() for text in ax.texts] == rows["group"].tolist()


def test_rootogram_bars_hang_from_the_expected_root(checked, ax):
    zero_bars = zicheck.pl.rootogram(checked, ax=ax).patches[0].get_path().vertices
    first = checked.frequencies.iloc[0]
    top = np.sqrt(first["poisson"])
    np.testing.assert_allclose(zero_bars[:2, 1], [top - np.sqrt(first["observed"]), top])


def test_the_observed_total_and_pi_are_drawn_in_percent(checked):
    left, right = Figure().subplots(2)
    mark = zicheck.pl.replicates(checked, ax=left).lines[0].get_xdata()[0]
    assert mark == pytest.approx(checked.summary["zeros"]["excess_points"])
    best = checked.genes.query("verdict == 'excess'").nlargest(1, "lr")
    interval = zicheck.pl.pi(checked, top=1, ax=right).lines[0].get_xdata()[:2]
    np.testing.assert_allclose(interval, 100 * best[["pi_low", "pi_high"]].iloc[0])


def test_a_plot_names_what_it_lacks(checked, ax):
    with pytest.raises(zicheck.UsageError, match="cell_type"):
        zicheck.pl.residuals(checked, by="donor", ax=ax)
    with pytest.raises(zicheck.UsageError, match="compare"):
        zicheck.pl.rootogram(zicheck.Result(checked.summary, {}), ax=ax)
