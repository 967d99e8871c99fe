"""What zicheck needs of a scvi-tools model, read from its file or copied from the live object."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from zicheck.errors import InputError

# The model classes that can be opened from a file, each with the class of its module.
MODULES = {"SCVI": "VAE", "SCANVI": "SCANVAE", "LinearSCVI": "LDVAE", "TOTALVI": "TOTALVAE"}
SAVE_BY_HAND = "Save its means and dispersions (docs/recipes.md), and give --mean and --theta."
_MODEL_FILE = "model.pt"
_SPLITS = ("train_indices_", "validation_indices_", "test_indices_")


@dataclass(frozen=True)
class Checkpoint:
    """It can be pickled, and so sent to other processes.

    The module of a class in MODULES is rebuilt from `arguments` and `weights`. A live model of any
    other class has neither, and `module` is a copy of its own.
    """

    place: str
    kind: str  # the name of the model's class
    arguments: dict[str, Any]  # of the model's constructor
    registry: dict[str, Any]  # scvi-tools' record of the data that the model was set up with
    weights: dict[str, np.ndarray]
    module: Any
    genes: np.ndarray
    is_trained: bool
    started_from_scvi: bool  # made by SCANVI.from_scvi_model
    training_cells: np.ndarray  # positions among the cells that it was set up with
    held_out_cells: np.ndarray
    token: str = field(default_factory=lambda: uuid4().hex)  # the same in every pickled copy

    @property
    def version(self) -> tuple[int, ...]:
        """Of the scvi-tools that set the model up."""
        return tuple(map(int, re.findall(r"\d+", str(self.registry.get("scvi_version")))[:3]))

    @property
    def setup_method(self) -> str:
        return self.registry.get("setup_method_name", "setup_anndata")

    @property
    def fields(self) -> list[str]:
        """The names of the model's inputs: X, batch, labels, proteins and so on."""
        registries = self.registry["field_registries"]
        return [name for name, entry in registries.items() if entry["data_registry"]]

    def setup(self, argument: str, default: Any = None) -> Any:
        """An argument of `setup_anndata`, `setup_mudata` or the datamodule."""
        return self.registry["setup_args"].get(argument, default)

    def state(self, name: str) -> dict[str, Any]:
        """What the set-up found in a field, such as its categories."""
        return self.registry["field_registries"].get(name, {}).get("state_registry", {})

    def location(self, name: str) -> tuple[str, str | None]:
        """A field's attribute of the AnnData (X, layers, obs, obsm), and its key there."""
        where = self.registry["field_registries"][name]["data_registry"]
        if name == "X" and self.setup("layer"):  # a datamodule records X whatever its layer
            return "layers", self.setup("layer")
        return where["attr_name"], None if where["attr_name"] == "X" else where["attr_key"]

    def element(self, name: str) -> str:
        """The path of a field's matrix in an .h5ad or .h5mu file."""
        return self._modality(name) + "/".join(filter(None, self.location(name)))

    def column(self, name: str, key: str) -> str:
        """A field's column of obs. In a MuData, each modality may have its own of that name."""
        is_mudata = self.setup_method == "setup_mudata"
        return f"{self._modality(name)}obs/{key}" if is_mudata else key

    def _modality(self, name: str) -> str:
        modality = self.registry["field_registries"][name]["data_registry"].get("mod_key")
        return f"mod/{modality}/" if modality else ""


def model_file(path: Path) -> Path:
    """`path` itself, or the one model file in that folder, with or without a prefix."""
    if path.is_file():
        return path
    if not path.is_dir():
        advice = "Give --model the folder written by model.save(), or `builtin`."
        raise InputError(str(path), "no such model folder or file", advice)
    found = sorted(path.glob(f"*{_MODEL_FILE}"))
    if len(found) == 1 or path / _MODEL_FILE in found:
        return found[0] if len(found) == 1 else path / _MODEL_FILE
    if found:
        problem = f"holds several models: {', '.join(file.name for file in found)}"
        raise InputError(str(path), problem, "Give --model the path of one of these files.")
    if any(path.glob("*model_params.pt")):
        advice = "Convert it with scvi-tools' convert_legacy_save."
        raise InputError(str(path), "was saved by scvi-tools before 0.15", advice)
    advice = "Give --model the folder written by model.save()."
    raise InputError(str(path), f"holds no {_MODEL_FILE}", advice)


def data_beside(file: Path) -> Path | None:
    """The data file that `model.save(save_anndata=True)` wrote, if there is one."""
    prefix = file.name.removesuffix(_MODEL_FILE)
    candidates = (file.with_name(prefix + name) for name in ("adata.h5ad", "mdata.h5mu"))
    return next((path for path in candidates if path.is_file()), None)


def from_file(file: Path, trust: bool) -> Checkpoint:
    from zicheck.decoders.scvi.unpickling import unpickle

    saved = unpickle(file, trust)
    try:
        attributes = saved["attr_dict"]
        if (kind := attributes["registry_"]["model_name"]) not in MODULES:
            problem = f"a saved {kind} model cannot be opened, only {', '.join(MODULES)}"
            advice = "Load it in Python, and call zicheck.check(adata, model=model)."
            raise InputError(str(file), problem, advice)
        weights = saved["model_state_dict"]
        return _checkpoint(str(file), kind, attributes, saved["var_names"], weights)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        problem = f"is a PyTorch file, but not a model as scvi-tools saves it ({error!r})"
        raise InputError(str(file), problem, SAVE_BY_HAND) from error


def from_live(model: Any) -> Checkpoint:
    """Only reads the model: the check runs on a copy of its weights or of its module."""
    import scvi.module

    from zicheck.decoders.scvi.any_module import copy_of

    kind = type(model).__name__
    place = f"the {kind} model"
    try:
        described = place, kind, vars(model), model.get_var_names()
        if type(model.module) is not getattr(scvi.module, MODULES.get(kind, ""), None):
            return _checkpoint(*described, {}, copy_of(model.module))
        weights = {name: value.cpu().clone() for name, value in model.module.state_dict().items()}
        return _checkpoint(*described, weights)
    except (AttributeError, LookupError, RuntimeError, TypeError) as error:
        problem = f"is not a scvi-tools model of counts with a module ({error!r})"
        raise InputError(place, problem, SAVE_BY_HAND) from error


def _checkpoint(
    place: str,
    kind: str,
    attributes: dict[str, Any],
    genes: Any,
    weights: dict[str, Any],
    module: Any = None,
) -> Checkpoint:
    counts = attributes["registry_"]["field_registries"]["X"]
    if modality := counts["data_registry"].get("mod_key"):
        # Older files list the features of all modalities in one array.
        is_split = isinstance(genes, dict)
        genes = genes[modality] if is_split else counts["state_registry"]["column_names"]
    training, validation, test = (
        np.asarray(() if attributes.get(name) is None else attributes[name], dtype=np.int64)
        for name in _SPLITS
    )
    return Checkpoint(
        place=place,
        kind=kind,
        arguments=_arguments(place, kind, attributes["init_params_"]) if module is None else {},
        registry=attributes["registry_"],
        weights={k: v.numpy(force=True) for k, v in weights.items() if k != "pyro_param_store"},
        module=module,
        genes=np.array([str(gene) for gene in genes], dtype=object),
        is_trained=bool(attributes.get("is_trained_")),
        started_from_scvi=_started_from_scvi(attributes),
        training_cells=training,
        held_out_cells=np.concatenate([validation, test]),
    )


def _arguments(place: str, kind: str, recorded: dict[str, Any]) -> dict[str, Any]:
    arguments = dict(recorded["non_kwargs"])
    for more in recorded["kwargs"].values():
        arguments |= more
    if kind == "TOTALVI" and arguments["gene_likelihood"] != "zinb":
        arguments["gene_likelihood"] = "nb"  # TOTALVI takes any other word to mean the NB
    if (likelihood := arguments.get("gene_likelihood")) not in ("nb", "zinb", "poisson"):
        advice = "Train it with gene_likelihood nb, zinb or poisson."
        raise InputError(place, f"its likelihood, {likelihood}, is no model of counts", advice)
    return arguments


def _started_from_scvi(attributes: dict[str, Any]) -> bool:
    """A live SCANVI says so. In a file, the only trace is an argument that SCVI handed on."""
    handed_on = attributes.get("init_params_", {}).get("kwargs", {}).values()
    return bool(attributes.get("was_pretrained")) or (
        attributes["registry_"].get("model_name") == "SCANVI"
        and any("latent_distribution" in arguments for arguments in handed_on)
    )
