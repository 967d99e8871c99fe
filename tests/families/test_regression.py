import numpy as np
import pytest

from tests import reference
from zicheck.families import HURDLE_NB, NB, ZINB
from zicheck.families.design import Design
from zicheck.families.offset_table import OffsetGrid, OffsetTable
from zicheck.families.outliers import fit_without_outliers
from zicheck.families.profile import pi_interval
from zicheck.families.regression import Regression
from zicheck.families.rows import Rows
from zicheck.maths.likelihood import OFFSET
from zicheck.maths.newton import maximise
from zicheck.maths.offset_tables import MOST_CELLS
from zicheck.simulator import simulate
from zicheck.verdict.zero_test import Refit


@pytest.mark.parametrize("family", [NB, ZINB, HURDLE_NB])
@pytest.mark.parametrize("alpha", [1e-4, 0.02, 3.0])
def test_derivatives_match_differences(family, alpha):
    rng = np.random.default_rng(0)
    offset = rng.lognormal(0.5, 1.5, 300)
    counts = reference.draw_counts(rng, offset, 2.0, 0.2)[None]
    regression = Regression(Rows.of_cells(counts, offset), Design(rng.normal(size=(300, 2))))
    gene, floor = np.arange(1), regression.rows.poisson_noise[0]
    point = np.array([[0.1, 0.2, -0.1, np.log(floor + alpha), 0.15]])
    _, gradient, hessian = regression.objective(family, gene, point)
    for parameter, step in enumerate(1e-5 * np.eye(5)):
        above, below = (regression.objective(family, gene, point + s) for s in (step, -step))
        assert gradient[0, parameter] == pytest.approx((above[0] - below[0])[0] / 2e-5, 1e-5, 1e-4)
        np.testing.assert_allclose(
            hessian[0, parameter], (above[1] - below[1])[0] / 2e-5, 1e-4, 1e-4
        )


@pytest.mark.parametrize("seed", range(6))
def test_fits_and_profile_interval_match_a_general_optimiser(seed):
    rng = np.random.default_rng(seed)
    offset = rng.lognormal(seed - 1, 0.7, 600)
    counts = reference.draw_counts(rng, offset, 3.0, 0.25 * (seed % 2))
    regression = Regression(Rows.of_cells(counts[None], offset))
    nb = regression.fit(regression.first_guess())
    zinb, constant = regression.inflate(nb), regression.rows.constant()[0]
    best, pi = reference.fit_offset(counts, offset)
    assert nb.loglik[0] + constant == pytest.approx(
        reference.fit_offset(counts, offset, 0.0)[0], abs=1e-3
    )
    assert zinb.loglik[0] + constant == pytest.approx(best, abs=1e-3)
    assert zinb.pi[0] == pytest.approx(pi, abs=2e-3)
    for (end,) in pi_interval(regression, nb, zinb):
        ratio = 2 * (best - reference.fit_offset(counts, offset, end)[0])
        assert ratio == pytest.approx(3.841, abs=0.02) if end else ratio < 3.841


def test_outliers_are_set_aside_and_the_fit_forgets_them():
    rng = np.random.default_rng(0)
    counts, offset = rng.poisson(2.0, (1, 2_000)), np.ones(2_000)
    counts[0, :3] = 60, 90, 400
    rows, rest = Rows.of_cells(counts, offset), Regression(Rows.of_cells(counts[:, 3:], offset[3:]))
    candidates = rows.cell_entries()
    _, nb, set_aside = fit_without_outliers(rows, candidates)
    assert candidates.value[set_aside].tolist() == [60, 90, 400]
    assert nb.loglik == pytest.approx(rest.fit(rest.first_guess()).loglik, abs=1e-3)


@pytest.mark.parametrize(
    ("cells", "means"),
    [(300, (0.1, 20)), (5_000, (0.1, 1e5)), (60_000, (0.1, 20)), (140_000, (0.1, 20))],
)
def test_bins_stand_in_for_cells(cells, means):
    adata = simulate(
        cells,
        24,
        seed=cells,
        means=means,
        causes={"excess": 6},
        pi=0.03,
        outliers=min(2e-4, 12 / cells),
    )
    counts, mu = adata.X.toarray().astype(np.int32), adata.layers["mu"]
    binned = vars(Refit.of_cells(counts.T, mu.T).test(np.arange(24)))
    exact = vars(Refit.of_rows(Rows.of_cells(counts.T, mu.T)).test(np.arange(24)))
    assert binned["set_aside"].tolist() == exact["set_aside"].tolist()
    assert (abs(binned["lr"] - exact["lr"]) <= np.maximum(0.05, 0.02 * exact["lr"])).all()
    for name in ("pi", "pi_low", "pi_high"):
        np.testing.assert_allclose(binned[name], exact[name], atol=0.002)


def test_an_objective_without_a_value_ends_unconverged():
    def objective(problems, point):
        return np.full(1, np.nan), np.full((1, 2), np.nan), np.full((1, 2, 2), np.nan)

    start = np.zeros((1, 2))
    assert not maximise(objective, start, start, start + 1, 1e-4).converged[0]


@pytest.mark.parametrize("mean", [1.0, 1.06, np.nextafter(np.float32(1.125), 0)])
def test_a_full_record_does_not_overflow(mean):
    cells, grid = 2 * MOST_CELLS + 5, OffsetGrid(np.arange(1), np.ones(1), 1)
    table = OffsetTable(grid, 1)
    table.add(np.zeros((cells, 1), np.int32), np.full((cells, 1), mean, np.float32))
    binned = table.binned(slice(None))
    assert binned.rows.weights.sum() == cells
    assert binned.rows.data[0, OFFSET, 0] == pytest.approx(np.log(mean), abs=1e-4)
    assert binned.spread.max() < 0.01
