"""All that is needed of a scvi-tools model, taken from its file or copied from the live object."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from zicheck.errors import InputError

# The model classes that can be checked, each with the class of its network.
MODULES = {"SCVI": "VAE", "SCANVI": "SCANVAE", "LinearSCVI": "LDVAE", "TOTALVI": "TOTALVAE"}
SAVE_BY_HAND = "Save its means and dispersions (docs/recipes.md), and give --mean and --theta."
_MODEL_FILE = "model.pt"
_SPLITS = ("train_indices_", "validation_indices_", "test_indices_")


@dataclass(frozen=True)
class Checkpoint:
    """Plain values and arrays, so that it can be sent to other processes."""

    place: str
    kind: str  # a key of MODULES
    arguments: dict[str, Any]  # of the model's constructor
    registry: dict[str, Any]  # scvi-tools' record of the data that the model was set up with
    weights: dict[str, np.ndarray]
    genes: np.ndarray
    is_trained: bool
    trained: np.ndarray  # positions among the cells that it was set up with
    untrained: np.ndarray
    token: str = field(default_factory=lambda: uuid4().hex)

    def setup(self, argument: str) -> Any:
        """An argument of `setup_anndata` or `setup_mudata`."""
        return self.registry["setup_args"].get(argument)

    def state(self, name: str) -> dict[str, Any]:
        return self.registry["field_registries"].get(name, {}).get("state_registry", {})

    def element(self, name: str) -> str:
        """Where a registered matrix lies in an .h5ad or .h5mu file."""
        where = self.registry["field_registries"][name]["data_registry"]
        modality = ["mod", where["mod_key"]] if where.get("mod_key") else []
        return "/".join(filter(None, [*modality, where["attr_name"], where["attr_key"]]))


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
    """What `model.save(save_anndata=True)` wrote."""
    prefix = file.name.removesuffix(_MODEL_FILE)
    candidates = (file.with_name(prefix + name) for name in ("adata.h5ad", "mdata.h5mu"))
    return next((path for path in candidates if path.is_file()), None)


def from_file(file: Path, trust: bool) -> Checkpoint:
    from zicheck.decoders.scvi.unpickling import unpickle

    saved = unpickle(file, trust)
    try:
        attributes = saved["attr_dict"]
        kind = _supported(str(file), attributes["registry_"]["model_name"])
        return _gather(str(file), kind, attributes, saved["model_state_dict"], saved["var_names"])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        problem = f"is a PyTorch file, but not a model as scvi-tools saves it ({error!r})"
        raise InputError(str(file), problem, SAVE_BY_HAND) from error


def from_live(model: Any) -> Checkpoint:
    """Only reads the model: the check runs on a copy of its weights."""
    place = f"the {type(model).__name__} model"
    kind = _supported(place, type(model).__name__)
    if (module := type(model.module).__name__) != MODULES[kind]:
        raise InputError(place, f"its module is {module}, not {MODULES[kind]}", SAVE_BY_HAND)
    weights = {name: value.cpu().clone() for name, value in model.module.state_dict().items()}
    return _gather(place, kind, vars(model), weights, model.get_var_names())


def _supported(place: str, kind: str) -> str:
    if kind not in MODULES:
        problem = f"{kind} models are not supported, only {', '.join(MODULES)}"
        raise InputError(place, problem, SAVE_BY_HAND)
    return kind


def _gather(
    place: str, kind: str, attributes: dict[str, Any], weights: dict[str, Any], genes: Any
) -> Checkpoint:
    given = attributes["init_params_"]
    arguments = dict(given["non_kwargs"])
    for more in given["kwargs"].values():
        arguments |= more
    if kind == "TOTALVI" and arguments["gene_likelihood"] != "zinb":
        arguments["gene_likelihood"] = "nb"  # what it trains with, whatever it was told
    if (likelihood := arguments.get("gene_likelihood")) not in ("nb", "zinb", "poisson"):
        advice = "Train it with gene_likelihood nb, zinb or poisson."
        raise InputError(place, f"its likelihood, {likelihood}, is no model of counts", advice)
    counts = attributes["registry_"]["field_registries"]["X"]
    if modality := counts["data_registry"].get("mod_key"):
        # Older files list the features of all modalities in one array.
        is_split = isinstance(genes, dict)
        genes = genes[modality] if is_split else counts["state_registry"]["column_names"]
    trained, *untrained = (
        np.asarray(() if attributes.get(name) is None else attributes[name], dtype=np.int64)
        for name in _SPLITS
    )
    return Checkpoint(
        place=place,
        kind=kind,
        arguments=arguments,
        registry=attributes["registry_"],
        weights={k: v.numpy(force=True) for k, v in weights.items() if k != "pyro_param_store"},
        genes=np.array([str(gene) for gene in genes], dtype=object),
        is_trained=bool(attributes.get("is_trained_")),
        trained=trained,
        untrained=np.concatenate(untrained),
    )
