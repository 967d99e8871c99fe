import numpy as np
from scipy import sparse

import zicheck
from zicheck.simulator import simulate


def plain(cells=800, genes=250, seed=0, **scenario):
    return simulate(cells, genes, seed, **{"means": (0.5, 20.0)} | scenario)


def lose(adata, chance, seed=0):
    """Zeroes each entry with a chance that broadcasts over cells × genes."""
    kept = np.random.default_rng(seed).random(adata.shape) >= chance
    adata.X = sparse.csr_matrix(adata.X.toarray() * kept)
    return adata


def follow_totals(adata):
    """As a trained decoder's means do."""
    means = adata.layers["mu"]
    adata.layers["mu"] = means * np.asarray(adata.X.sum(axis=1)) / means.sum(axis=1)[:, None]
    return adata


def check(data, **options):
    return zicheck.check(data, **{"threads": 1, "replicates": 1} | options)


def finding(result, code):
    return next((found.message for found in result.findings if found.code == code), None)


def flagged(result):
    return (result.cells.verdict == "excess").to_numpy()
