"""A small data set with known parameters, and ways to look at what was read."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from zicheck.errors import InputError
from zicheck.inputs import open_dataset
from zicheck.options import Options

_rng = np.random.default_rng(0)
CELLS = [f"cell{i}" for i in range(23)]
GENES = ["ACTB", "MT-CO1", "CD3E", "7SK", "LYZ", "a/b, é", "NKG7"]
MU = _rng.gamma(2, 1, (23, 7)).astype(np.float32)
THETA = _rng.uniform(0.5, 5, 7)
COUNTS = _rng.poisson(MU)
TYPES = ["B", "T", None, *["T", "B"] * 10]


def annotated(decoder=True):
    data = ad.AnnData(
        sparse.csr_matrix(COUNTS.astype(np.float32)),
        obs=pd.DataFrame({"cell_type": pd.Categorical(TYPES)}, pd.Index(CELLS, dtype=object)),
        var=pd.DataFrame(index=pd.Index(GENES, dtype=object)),
    )
    if decoder:
        data.layers["mu"] = MU.copy()
        data.var["theta"] = THETA
    return data


def frame(values=COUNTS):
    return pd.DataFrame(values, CELLS, GENES)


def opened(data, **options):
    return open_dataset(data, Options(**options))


def counts_of(dataset, step=5):
    cells = dataset.counts.shape[0]
    blocks = [dataset.counts.read(at, min(at + step, cells)) for at in range(0, cells, step)]
    for block in blocks:
        assert block.data.dtype == block.indices.dtype == block.indptr.dtype == np.int32
        assert (block.data > 0).all()
        assert sparse.csr_array(block, copy=True).has_canonical_format
    return np.vstack([block.toarray() for block in blocks])


def parameters_of(dataset):
    cells = dataset.counts.shape[0]
    return dataset.decoder.parameters(0, cells, dataset.counts.read(0, cells))


def refusal(data, **options):
    """The message with which opening, or else reading, is refused."""
    with pytest.raises(InputError) as caught:
        dataset = opened(data, **options)
        dataset.counts.read(0, dataset.counts.shape[0])
        if dataset.decoder:
            parameters_of(dataset)
    return str(caught.value)
