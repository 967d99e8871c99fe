"""Finding and opening a saved model, without running its code."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from tests.decoders.scvi_models import cells, train, trained
from zicheck.decoders.scvi import open_model
from zicheck.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")


def test_importing_the_package_imports_no_pytorch():
    script = "import sys, zicheck.decoders.scvi; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_without_the_extra_the_install_command_is_given(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "scvi", None)
    (tmp_path / "model.pt").touch()
    with pytest.raises(InputError, match=r'(?s)zicheck\[scvi\].*pip install "\.\[scvi\]"'):
        open_model(tmp_path, False)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (None, "no such model folder"),
        ([], "holds no model.pt"),
        (["a_model.pt", "b_model.pt"], "several models: a_model.pt, b_model.pt"),
        (["model_params.pt", "attr.pkl"], "convert_legacy_save"),
    ],
)
def test_a_folder_without_one_model_is_refused(tmp_path, files, message):
    folder = tmp_path / "model"
    if files is not None:
        folder.mkdir()
        for name in files:
            (folder / name).touch()
    with pytest.raises(InputError, match=message):
        open_model(folder, False)


def edited(folder, edit):
    import torch

    trained("nb")[0].save(folder, overwrite=True)
    saved = torch.load(folder / "model.pt", weights_only=False)
    edit(saved)
    torch.save(saved, folder / "model.pt")
    return folder


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.makedirs, (self.path,)


@pytest.mark.extras
def test_a_callable_in_the_file_is_refused_and_never_called(tmp_path):
    marker = tmp_path / "called"
    edited(tmp_path, lambda saved: saved["attr_dict"].update(history_=MakesFolder(marker)))
    with pytest.raises(InputError, match=r"(?s)os\.makedirs.*--trust-model"):
        open_model(tmp_path, False)
    assert not marker.exists()
    assert len(open_model(tmp_path, True).genes) == 30
    assert marker.exists()


@pytest.mark.extras
def test_parameters_that_a_pyro_model_left_behind_need_no_trust(tmp_path):
    import pyro
    import torch

    with pyro.get_param_store().scope():
        pyro.param("scale", torch.ones(2), constraint=torch.distributions.constraints.positive)
        trained("nb")[0].save(tmp_path, overwrite=True)
    assert len(open_model(tmp_path, False).genes) == 30


@pytest.mark.extras
def test_a_custom_activation_needs_trust(tmp_path):
    import scvi
    import torch

    scvi.model.SCVI.setup_anndata(adata := cells())
    model = scvi.model.SCVI(adata, extra_decoder_kwargs={"activation_fn": torch.nn.LeakyReLU})
    train(model, 1).save(tmp_path, overwrite=True)
    with pytest.raises(InputError, match="LeakyReLU"):
        open_model(tmp_path, False)
    assert open_model(tmp_path, True).counts_element == "X"


@pytest.mark.extras
def test_prefixed_files_and_saved_data_are_found(tmp_path):
    trained("nb")[0].save(tmp_path, prefix="nb_", overwrite=True, save_anndata=True)
    assert open_model(str(tmp_path), False).saved_data == tmp_path / "nb_adata.h5ad"
    trained("zinb")[0].save(tmp_path, prefix="zinb_", overwrite=True)
    assert open_model(tmp_path / "zinb_model.pt", False).saved_data is None


@pytest.mark.extras
def test_a_saved_model_of_another_class_is_refused_with_the_way_to_check_it(tmp_path):
    trained("autozi")[0].save(tmp_path, overwrite=True)
    with pytest.raises(InputError, match=r"(?s)saved AUTOZI model.*Load it in Python"):
        open_model(tmp_path, False)


@pytest.mark.extras
def test_the_normal_likelihood_is_refused(tmp_path):
    model, _ = trained("normal")
    model.save(tmp_path, overwrite=True)
    for source in (model, tmp_path):
        with pytest.raises(InputError, match="normal, is no model of counts"):
            open_model(source, False)


@pytest.mark.extras
def test_another_packages_import_error_is_named_as_such(tmp_path, monkeypatch):
    (tmp_path / "model.pt").touch()
    (tmp_path / "scvi.py").write_text("raise TypeError('mudata does not fit anndata')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in sys.modules if name.split(".")[0] == "scvi"]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(sys.modules, "zicheck.decoders.scvi.network", raising=False)
    with pytest.raises(InputError, match=r"importing it fails.*mudata does not fit"):
        open_model(tmp_path, False)


@pytest.mark.extras
def test_a_function_among_the_models_arguments_needs_trust(tmp_path):
    def edit(saved):
        saved["attr_dict"]["init_params_"]["non_kwargs"]["var_activation"] = partial(list)

    with pytest.raises(InputError, match="--trust-model"):
        open_model(edited(tmp_path, edit), False)


@pytest.mark.extras
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda saved: saved.pop("attr_dict"), "not a model as scvi-tools saves it"),
        (lambda saved: saved["model_state_dict"].pop("px_r"), "cannot rebuild.*px_r"),
        (lambda saved: saved["model_state_dict"]["px_r"].fill_(np.nan), "NaN"),
        (lambda saved: saved.update(var_names=saved["var_names"][1:]), "cannot rebuild"),
    ],
)
def test_an_incomplete_model_is_refused(tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        open_model(edited(tmp_path, edit), False)


@pytest.mark.extras
def test_a_file_cut_short_is_refused(tmp_path):
    file = edited(tmp_path, len) / "model.pt"
    whole = file.read_bytes()
    for size in (0, *np.random.default_rng(0).integers(1, len(whole) - 100, 10)):
        file.write_bytes(whole[:size])
        with pytest.raises(InputError, match="cannot be read as a saved scvi-tools model"):
            open_model(file, False)
