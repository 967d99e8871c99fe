"""Models as older scvi-tools and pandas saved them, and as a datamodule sets them up."""

import collections
import functools
import pickle
import sys
import types

import numpy as np
import pandas as pd
import pytest

from tests.decoders.scvi_models import (
    CELLS,
    GENES,
    assert_equal,
    decode,
    opened,
    own_parameters,
    trained,
)

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]


def assert_opens_after(edit, name, folder, data=None):
    import torch

    model, adata = trained(name)
    model.save(folder, overwrite=True)
    saved = torch.load(folder / "model.pt", weights_only=False)
    edit(saved)
    torch.save(saved, folder / "model.pt")
    assert_equal(decode(folder, adata if data is None else data), own_parameters(model))


def test_a_history_of_lists_as_0_15_kept_it(tmp_path):
    history = collections.defaultdict(list, elbo_train=[3.0, 2.0])
    assert_opens_after(lambda saved: saved["attr_dict"].update(history_=history), "nb", tmp_path)


def test_a_history_as_pandas_1_3_pickled_it(tmp_path, monkeypatch):
    from pandas.core.internals import blocks

    numeric = types.ModuleType("pandas.core.indexes.numeric")
    numeric.Int64Index = type("Int64Index", (), {"__module__": numeric.__name__})
    monkeypatch.setitem(sys.modules, numeric.__name__, numeric)

    class Block:
        def __reduce__(self):
            return functools.partial(blocks.new_block, ndim=2), (np.ones((1, 2)), slice(0, 1, 1))

    class Manager:
        def __reduce__(self):
            return pd.core.internals.BlockManager, ((Block(),), [numeric.Int64Index()])

    history = {"elbo_train": Manager()}
    assert_opens_after(lambda saved: saved["attr_dict"].update(history_=history), "nb", tmp_path)


@pytest.mark.parametrize("name", ["totalvi", "totalvi-zinb"])
def test_totalvi_of_1_3_0_encodes_counts_that_are_not_scaled(name, tmp_path):
    import torch

    model, adata = trained(name)
    model.save(tmp_path, overwrite=True)
    saved = torch.load(tmp_path / "model.pt", weights_only=False)
    del saved["model_state_dict"]["log_per_batch_efficiency"]
    saved["attr_dict"]["registry_"]["scvi_version"] = "1.3.0"
    torch.save(saved, tmp_path / "model.pt")
    logs = torch.tensor(np.hstack([adata.X.toarray(), adata.obsm["proteins"]])).log1p()

    def as_in_1_3_0(encoder, inputs):
        return torch.cat([logs, inputs[0][:, logs.shape[1] :]], dim=1), *inputs[1:]

    with model.module.encoder.register_forward_pre_hook(as_in_1_3_0):
        expected = own_parameters(model)
    assert not np.allclose(expected[0], own_parameters(model)[0], rtol=0.01)
    assert_equal(decode(tmp_path, adata), expected)


def setup_dict_of_0_14(model):
    """What `setup_anndata` left in uns/_scvi before there was a registry."""
    fields, given = model.registry_["field_registries"], model.registry_["setup_args"]
    sizes, layer = model.summary_stats, given["layer"]
    setup = {
        "scvi_version": "0.14.6",
        "data_registry": {
            "X": {"attr_name": "layers" if layer else "X", "attr_key": layer or "None"},
            "batch_indices": {"attr_name": "obs", "attr_key": "_scvi_batch"},
            "labels": {"attr_name": "obs", "attr_key": "_scvi_labels"},
        },
        "categorical_mappings": {
            f"_scvi_{name}": {
                "original_key": given.get(f"{name}_key") or f"_scvi_{name}",
                "mapping": fields[name]["state_registry"]["categorical_mapping"],
            }
            for name in ("batch", "labels")
        },
        "summary_stats": {key: sizes[key] for key in ("n_batch", "n_cells", "n_vars", "n_labels")},
    }
    if keys := given.get("categorical_covariate_keys"):
        state = fields["extra_categorical_covs"]["state_registry"]
        setup["extra_categoricals"] = {"keys": keys} | {
            key: state[key] for key in ("mappings", "n_cats_per_key")
        }
        setup["extra_continuous_keys"] = np.array(given["continuous_covariate_keys"], object)
        setup["data_registry"] |= {
            "cat_covs": {"attr_name": "obsm", "attr_key": "_scvi_extra_categoricals"},
            "cont_covs": {"attr_name": "obsm", "attr_key": "_scvi_extra_continuous"},
        }
    if key := given.get("protein_expression_obsm_key"):
        setup["data_registry"]["protein_expression"] = {"attr_name": "obsm", "attr_key": key}
        setup["protein_names"] = list(model.adata.obsm[key].columns)
    return setup


@pytest.mark.parametrize("name", ["zinb", "nb", "covariates", "scanvi", "linear", "totalvi"])
def test_the_output_of_convert_legacy_save(name, tmp_path):
    import torch

    model, adata = trained(name)
    attributes = {key: value for key, value in vars(model).items() if key.endswith("_")}
    del attributes["registry_"]
    attributes["scvi_setup_dict_"] = setup_dict_of_0_14(model)
    (tmp_path / "attr.pkl").write_bytes(pickle.dumps(attributes))
    torch.save(model.module.state_dict(), tmp_path / "model_params.pt")
    np.savetxt(tmp_path / "var_names.csv", adata.var_names, fmt="%s")
    type(model).convert_legacy_save(str(tmp_path), str(tmp_path / "new"))
    fresh = adata.copy()
    fresh.obs = fresh.obs.drop(columns=["_scvi_batch", "_scvi_labels"])
    assert_equal(decode(tmp_path / "new", fresh), own_parameters(model))


def test_a_datamodules_layer_and_categorical_covariates(tmp_path):
    def edit(saved):
        registry = saved["attr_dict"]["registry_"]
        registry["setup_method_name"] = "setup_datamodule"
        registry["setup_args"]["layer"] = "counts"  # while the field of the counts says X
        state = registry["field_registries"]["extra_categorical_covs"]["state_registry"]
        state["mapping"] = {key: known.astype(str) for key, known in state.pop("mappings").items()}

    adata = trained("covariates")[1].copy()
    adata.X = np.random.default_rng(0).poisson(3, (CELLS, GENES)).astype(np.float32)
    assert_opens_after(edit, "covariates", tmp_path, adata)
    assert opened(tmp_path, adata).held_out.cells is None  # its store is in another order
