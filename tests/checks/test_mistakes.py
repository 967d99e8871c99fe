"""Mistakes that leave D0 plausible. Those seen in an element alone are in tests/inputs."""

import anndata
import numpy as np
import pytest
from scipy.special import expit

import zicheck
from tests import reference
from tests.reference import make_adata
from zicheck.errors import InputError
from zicheck.simulator import simulate

MISTAKE_CODES = {
    "dispersion_convention",
    "pi_sigmoid_twice",
    "pi_above_zero_rate",
    "impossible_counts",
}
COMMANDS = [
    zicheck.check,
    zicheck.zeros,
    zicheck.d0,
    zicheck.residuals,
    zicheck.simulate,
    zicheck.compare,
]


@pytest.fixture(scope="module", params=[(50, 0), (50, 1), (50, 2), (5_000, 3)], ids=str)
def truth(request):
    adata = simulate(request.param[0], 50, seed=request.param[1])
    return adata.X.toarray(), adata.layers["mu"], adata.var.theta.to_numpy()


def codes(adata, command=zicheck.d0, **options):
    return {finding["code"] for finding in command(adata, **options).summary["findings"]}


def shares(mu):
    return mu / mu.sum(axis=1, keepdims=True)


REFUSED = {
    "proportions": (lambda y, mu: shares(mu), "--scale-by-library"),
    "ten thousand": (lambda y, mu: 1e4 * shares(mu), "--scale-by-library"),
    "median library": (lambda y, mu: np.median(y.sum(axis=1)) * shares(mu), "--scale-by-library"),
    "library twice": (lambda y, mu: mu * y.sum(axis=1, keepdims=True), "twice"),
    "cell order": (lambda y, mu: np.random.default_rng(0).permutation(mu), "cells seem"),
    "gene order": (lambda y, mu: np.random.default_rng(0).permutation(mu, axis=1), "genes seem"),
    "counts as means": (lambda y, mu: y, "equal to the counts"),
}


@pytest.mark.parametrize("mistake", REFUSED)
@pytest.mark.parametrize("command", COMMANDS)
def test_wrong_means_are_refused(truth, mistake, command):
    (counts, mu, theta), (spoil, named) = truth, REFUSED[mistake]
    with pytest.raises(InputError, match=named):
        command(make_adata(counts, spoil(counts, mu), theta), counts="X")


@pytest.mark.parametrize("command", [zicheck.check, zicheck.d0, zicheck.compare])
def test_doubtful_input_is_a_finding(truth, command):
    counts, mu, theta = truth
    assert "total_misfit" in codes(make_adata(counts, np.log1p(mu), theta), command)
    assert "total_misfit" in codes(make_adata(counts, 3 * mu, theta), command)
    adata = make_adata(counts, mu)
    for given, other in (({"theta": 1 / theta}, "--alpha"), ({"alpha": theta}, "--theta")):
        first = command(adata, **given).summary["findings"][0]
        assert (first["code"], other in first["message"]) == ("dispersion_convention", True)
    rounded = np.where(mu < 0.2, 0, mu)
    assert "impossible_counts" in codes(make_adata(counts, rounded, theta), command)


def test_mistakes_with_pi(truth):
    _, mu, theta = truth
    rng = np.random.default_rng(0)
    pi = rng.beta(2, 8, mu.shape)
    counts = reference.draw_counts(rng, mu, theta, pi)
    assert not codes(make_adata(counts, mu, theta, pi)) & MISTAKE_CODES
    assert "pi_sigmoid_twice" in codes(make_adata(counts, mu, theta, expit(pi)))
    assert "pi_above_zero_rate" in codes(make_adata(counts, mu, theta, 1 - pi))


def test_correct_input_passes(truth):
    counts, mu, theta = truth
    rng = np.random.default_rng(0)
    assert codes(make_adata(counts, mu, theta)) == set()
    assert codes(make_adata(counts, shares(mu), theta), scale_by_library=True) == set()
    equal_depth = 150 * shares(mu)
    for adata in (
        make_adata(counts[:, :1], mu[:, :1], theta[:1]),
        make_adata(counts, mu * rng.lognormal(0.5, 0.4, (len(mu), 1)), theta),  # a latent library
        make_adata(reference.draw_counts(rng, equal_depth, theta), equal_depth, theta),
        make_adata(counts, mu, 50 * theta),
        make_adata(counts, mu, np.full(50, 0.9)),
    ):
        assert not codes(adata) & MISTAKE_CODES


@pytest.mark.parametrize("name", ["pbmc", "true_nb", "undertrained", "planted"])
def test_subsets_of_trained_decoders_pass(shared, name):
    adata, rng = anndata.read_h5ad(shared / f"data/scvi/{name}.h5ad"), np.random.default_rng(0)
    by_total = np.argsort(adata.X.sum(axis=0).A1)
    for size in (1, 5, 20, 25, 100, 1126):
        stretches = (
            by_total[start : start + size] for start in np.linspace(0, 1126 - size, 4).astype(int)
        )
        for genes in (rng.choice(1126, size, replace=False), *stretches):
            cells = slice(None) if size % 2 else rng.choice(adata.n_obs, 50, replace=False)
            assert not codes(adata[cells, genes].copy()) & MISTAKE_CODES
