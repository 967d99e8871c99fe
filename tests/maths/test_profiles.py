import numpy as np

from zicheck.location.cell_model import _profile


def test_each_cells_best_loglik_is_numpys():
    rng = np.random.default_rng(0)
    logs, prior = -rng.random((5, 7, 24), np.float32), rng.random(7)
    tables = rng.integers(10, size=(131, 3, 8), dtype=np.uint8)
    expected = (logs @ tables.reshape(131, -1).T + prior[:, None]).max(axis=1)
    np.testing.assert_allclose(_profile(logs, prior, tables), expected, rtol=1e-5)
