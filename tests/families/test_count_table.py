import pickle

import numpy as np
import pytest

from tests import reference
from zicheck.families.count_table import CountTable, TableLayout
from zicheck.families.heavy_tail import ZERO_INFLATED_HEAVY_TAIL, HeavyTailFit, pi_upper
from zicheck.families.outliers import trim_outliers
from zicheck.families.profile import pi_interval, pi_upper_end
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows
from zicheck.maths.count_tables import MOST_CELLS
from zicheck.maths.likelihood import COUNTS, OFFSET, POSITIVES, ZEROS
from zicheck.simulator import simulate


def layout_of(counts):
    return TableLayout(len(counts), counts.sum(axis=0), np.count_nonzero(counts, axis=0))


def fits(rows):
    regression, nb, set_aside = trim_outliers(rows, 0.1)
    zinb = regression.inflate(nb)
    lr = 2 * (zinb.loglik - nb.loglik)
    return set_aside, lr, np.array([zinb.pi, *pi_interval(regression, nb, zinb)])


def assert_same_fits(table, counts, mean):
    set_aside, lr, pis = fits(table.rows(np.arange(counts.shape[1])))
    exact_set_aside, exact_lr, exact_pis = fits(Rows.of_cells(counts.T, mean.T))
    assert set_aside.tolist() == exact_set_aside.tolist()
    assert (abs(lr - exact_lr) <= np.maximum(0.05, 0.02 * exact_lr)).all()
    np.testing.assert_allclose(pis, exact_pis, atol=0.002)


@pytest.mark.parametrize(
    ("cells", "means"), [(300, (0.1, 20)), (5_000, (0.1, 1e5)), (140_000, (0.1, 20))]
)
def test_the_table_stands_in_for_the_cells(cells, means):
    outliers = min(2e-4, 12 / cells)
    adata = simulate(
        cells, 16, seed=cells, means=means, causes={"excess": 4}, pi=0.03, outliers=outliers
    )
    counts, mean = adata.X.toarray().astype(np.int32), adata.layers["mu"]
    table, later = CountTable(layout_of(counts)), CountTable(layout_of(counts))
    table.add(counts[:-200], mean[:-200])
    for strip in (slice(0, 5), slice(5, 16)):
        later.add(counts[-200:, strip], mean[-200:, strip], strip)
    table.merge(pickle.loads(pickle.dumps(later)))
    assert_same_fits(table, counts, mean)


def test_markers_of_a_rare_type_are_accurate_whatever_the_layout_expects():
    rng = np.random.default_rng(0)
    rare = rng.random((30_000, 1)) < 0.003
    mean = np.where(rare, [3, 30, 3_000], 1e-3) * rng.lognormal(0, 0.5, (30_000, 1))
    counts = reference.draw_counts(rng, mean, 5.0, 0.2).astype(np.int32)
    for layout in (layout_of(counts), TableLayout(30_000, np.zeros(3), np.zeros(3))):
        table = CountTable(layout)
        table.add(counts, mean)
        assert_same_fits(table, counts, mean)


def test_the_heavier_tail_sees_large_counts_beside_their_means():
    rng = np.random.default_rng(0)
    mean = np.array([[3], [30], [3_000]]) * rng.lognormal(0, 1, 4_000)
    counts = reference.draw_counts(rng, mean * rng.lognormal(0, 1, mean.shape), 3.0, 0.1)
    rows = CountTable.of_cells(counts, mean).rows(np.arange(3))
    exact = Regression(Rows.of_cells(counts, mean))
    start = HeavyTailFit.like(exact.start_with_zeros(exact.first_guess()))
    family = ZERO_INFLATED_HEAVY_TAIL
    expected = pi_upper_end(exact, exact.fit(start, family), family)
    np.testing.assert_allclose(pi_upper(rows), expected, atol=0.002)


def test_many_small_merges_keep_the_moments_and_the_size():
    rng = np.random.default_rng(0)
    mean = np.array([0.5, 400]) * rng.lognormal(0, 0.5, (60_000, 2))
    counts = reference.draw_counts(rng, mean, 3.0).astype(np.int32)
    table, sizes = CountTable(layout_of(counts)), []
    for start in range(0, 60_000, 2_000):
        part = CountTable(layout_of(counts))
        part.add(counts[start : start + 2_000], mean[start : start + 2_000])
        table.merge(part)
        sizes.append(len(pickle.dumps(table)))
    assert sizes[-1] < 1.3 * sizes[9]
    assert_same_fits(table, counts, mean)


def test_few_cells_with_large_counts_take_no_more_room_than_their_entries():
    counts = np.random.default_rng(0).integers(0, 5_000, (300, 50), dtype=np.int32)
    table = CountTable(layout_of(counts))
    table.add(counts, np.full(counts.shape, 2_500.0))
    assert len(pickle.dumps(table)) < 8.5 * counts.size


def test_entries_with_a_mean_of_0_are_left_out():
    counts = np.array([[0, 0, 1, 1, 2_000_000_000, 500]], np.int32)
    mean = np.array([[0, 1e-20, 0, 1e-6, 1e9, 0]])
    rows = CountTable.of_cells(counts, mean).rows(np.arange(1))
    totals = [rows.total(part)[0] for part in (ZEROS, POSITIVES, COUNTS)]
    assert totals == pytest.approx([1, 2, 2e9], rel=1e-5)
    offsets = np.sort(rows.data[0, OFFSET, rows.data[0, POSITIVES] > 0])
    np.testing.assert_allclose(np.exp(offsets), [1e-6, 1e9], rtol=2e-4)


@pytest.mark.parametrize("mean", [1.0, 1.1, np.nextafter(np.float32(1.25), 0)])
def test_a_full_record_does_not_overflow(mean):
    cells = 2 * MOST_CELLS + 5
    table = CountTable(TableLayout(cells, np.full(1, cells), np.zeros(1)))
    table.add(np.zeros((cells, 1), np.int32), np.full((cells, 1), mean, np.float32))
    rows = table.rows(np.arange(1))
    assert rows.weights.sum() == cells
    assert np.vecdot(rows.weights, np.exp(rows.data[:, OFFSET])) / cells == pytest.approx(
        mean, 2e-4
    )


@pytest.mark.parametrize("means", [(1, 1, 1), (1, 4, 16)])
def test_merged_records_do_not_overflow(means):
    cells = MOST_CELLS - 1
    layout = TableLayout(3 * cells, np.full(1, cells), np.zeros(1))
    total = CountTable(layout)
    for mean in means:
        part = CountTable(layout)
        part.add(np.zeros((cells, 1), np.int32), np.full((cells, 1), mean, np.float32))
        total.merge(part)
    rows = total.rows(np.arange(1))
    assert rows.weights.sum() == 3 * cells
    found = np.vecdot(rows.weights, np.exp(rows.data[:, OFFSET])) / cells
    assert found == pytest.approx(sum(means), 2e-4)
