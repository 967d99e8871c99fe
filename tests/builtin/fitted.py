from zicheck.commands.analyses import prepared
from zicheck.inputs import open_dataset
from zicheck.options import Options


def fitted_dataset(adata, model="builtin", **settings):
    options = Options(model=model, **settings)
    with prepared(open_dataset(adata, options), options) as dataset:
        return dataset


def parameters(adata, **settings):
    dataset = fitted_dataset(adata, **settings)
    return dataset.decoder.parameters(0, adata.n_obs, dataset.counts.read(0, adata.n_obs))
