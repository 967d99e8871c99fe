import anndata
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


def test_the_gains_are_drawn_against_the_threshold(checked, ax):
    _, threshold, _, dots = zicheck.pl.gains(checked, ax=ax).lines
    gains = checked.summary["likelihood"]["gains"]
    assert threshold.get_xdata()[0] == pytest.approx(0.1)
    shares = [100 * gains[step]["share"] for step in ("nb_over_poisson", "zinb_over_nb")]
    np.testing.assert_allclose(dots.get_xdata()[:2], shares)


def test_the_frequencies_are_the_summarys_ratios(checked, ax):
    *_, positive, zeros = zicheck.pl.frequencies(checked, ax=ax).lines
    ratios = [*zeros.get_ydata(), *positive.get_ydata()[:3]]
    np.testing.assert_allclose(ratios, checked.summary["shape"]["frequency_ratios"], rtol=1e-3)


def test_genes_in_excess_are_marked_at_their_mean_and_pi(checked, ax):
    marks = {line.get_label(): line for line in zicheck.pl.pi_expression(checked, ax=ax).lines}
    excess = checked.genes.query("verdict == 'excess'")
    wanted = np.column_stack([excess["total_counts"] / len(checked.cells), 100 * excess["pi"]])
    np.testing.assert_allclose(marks["extra zeros"].get_xydata(), wanted.astype(float))
    assert ax.texts and {text.get_text() for text in ax.texts} <= set(excess["gene"])


def test_flagged_cells_are_drawn_where_they_lie(tissue, checked):
    left, right = Figure().subplots(2)
    others, flagged = zicheck.pl.cells(tissue, ax=left).lines
    assert len(others.get_xdata()) + len(flagged.get_xdata()) == len(tissue.cells)
    assert len(flagged.get_xdata()) == tissue.summary["cell_verdicts"]["excess"] > 0
    assert (flagged.get_xydata().max(axis=1) < 0.2).mean() > 0.9  # the damaged corner
    assert zicheck.pl.cells(checked, ax=right).get_xlabel() == "Total count of the cell"


def test_a_genes_pictures_hold_its_counts(checked, sample_data):
    adata = anndata.read_h5ad(sample_data / "demo.h5ad")
    counts = adata[:, "gene31"].X.toarray().ravel()
    left, right = Figure().subplots(2)
    bars = zicheck.pl.gene_counts(checked, "gene31", ax=left).patches
    assert [bar.get_height() for bar in bars[:4]] == [(counts == n).sum() for n in range(4)]
    assert sum(bar.get_height() for bar in bars) == len(counts)
    bars = zicheck.pl.gene_groups(checked, "gene31", by="batch", ax=right).patches
    shares = [
        100 * (counts[adata.obs["batch"] == name] == 0).mean() for name in ("first", "second")
    ]
    np.testing.assert_allclose([bar.get_width() for bar in bars], shares)
