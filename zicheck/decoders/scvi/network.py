"""Runs the encoder and the gene decoder of a scvi-tools module on blocks of cells."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np
import torch

from zicheck.blocks import Parameters
from zicheck.decoders.scvi.checkpoint import MODULES, SAVE_BY_HAND, Checkpoint
from zicheck.decoders.scvi.covariates import Inputs
from zicheck.errors import InputError
from zicheck.storage.matrices import dense

with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
    import scvi.module

# Arguments that a model's constructor keeps for itself, and does not hand to its module.
_NOT_FOR_MODULES = {
    *("datamodule", "unlabeled_category", "pretrained_model"),
    *("empirical_protein_background_prior", "override_missing_proteins"),
}
_GENE_LAYERS = ("z_encoder.", "l_encoder.", "encoder.", "decoder.", "px_r", "_embeddings_dict.")
_MAX_TOTALVI_LOG_LIBRARY = 15  # TOTALVI's encoder has this upper bound
_MAX_PI = 1 - 2**-24  # float32 rounds a large logit to a pi of 1, which would forbid any count
_MAX_LOG_ALPHA = 80  # keeps alpha finite in float32
_KEPT_NETWORKS = 4


class Network:
    """A private copy of the model's module, on the CPU and in eval mode."""

    def __init__(self, model: Checkpoint) -> None:
        self.place, self.kind = model.place, model.kind
        self.threads = torch.get_num_threads()
        self.is_old_totalvi = (
            model.kind == "TOTALVI"
            and model.version < (1, 3, 1)
            and "log_per_batch_efficiency" not in model.weights
        )
        module = _rebuilt(model) if model.module is None else model.module
        self.module: Any = module.float().eval().requires_grad_(False)
        if not all(np.isfinite(values).all() for values in model.weights.values()):
            raise self.diverged()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Limits PyTorch to the calling thread, so that results do not depend on --threads."""
        torch.get_num_threads()  # a thread's first call would reset the number set below
        torch.set_num_threads(1)
        try:
            with torch.inference_mode():
                yield
        finally:
            torch.set_num_threads(self.threads)

    def encode(self, tensors: dict[str, torch.Tensor]) -> tuple[Any, Any]:
        """The posteriors of the latent state and of the log library size."""
        module = self.module
        if not self.is_old_totalvi:
            encoded = module.inference(**module._get_inference_input(tensors))
            return encoded["qz"], encoded["ql"]
        # Since 1.3.1, `inference` divides each cell's counts by their mean. An older model was
        # trained without that step.
        inputs, factors = torch.cat([tensors["X"], tensors["proteins"]], dim=1), [tensors["batch"]]
        inputs = inputs.log1p() if module.log_variational else inputs
        if module.encode_covariates and "extra_continuous_covs" in tensors:
            inputs = torch.cat([inputs, tensors["extra_continuous_covs"]], dim=1)
        if module.encode_covariates and "extra_categorical_covs" in tensors:
            factors += tensors["extra_categorical_covs"].split(1, dim=1)
        return module.encoder(inputs, *factors)[:2]

    def diverged(self) -> InputError:
        advice = "Check that these are the counts that it was trained on, or train it again."
        return InputError(self.place, "the model gives NaN or infinite values", advice)


_networks: dict[str, Network] = {}
_building = threading.Lock()


def network_of(model: Checkpoint) -> Network:
    """Built once in each process, however many copies of the checkpoint arrive."""
    with _building:
        if model.token not in _networks:
            _networks[model.token] = Network(model)
        if len(_networks) > _KEPT_NETWORKS:
            del _networks[next(iter(_networks))]
        return _networks[model.token]


def _rebuilt(model: Checkpoint) -> torch.nn.Module:
    try:
        # On the meta device no weights are initialised, so no random numbers are drawn.
        with torch.device("meta"):
            module = getattr(scvi.module, MODULES[model.kind])(**_module_arguments(model))
        # An older file lacks weights that scvi-tools added later, such as the proteins'
        # efficiency per batch. Those outside the genes' own layers change nothing here.
        weights = {
            name: torch.ones(blank.shape)
            for name, blank in module.state_dict().items()
            if not name.startswith(_GENE_LAYERS)
        }
        weights |= {name: torch.tensor(values) for name, values in model.weights.items()}
        module.load_state_dict(weights, assign=True)
    except Exception as error:  # the arguments come from the file, and may be anything
        cause = " ".join(str(error).split())[:300]
        problem = f"scvi-tools {scvi.__version__} cannot rebuild this model ({cause})"
        advice = f"Install the version that saved it, or else: {SAVE_BY_HAND}"
        raise InputError(model.place, problem, advice) from error
    return module


def _module_arguments(model: Checkpoint) -> dict[str, Any]:
    """What the model's constructor would work out from the training data."""
    sizes: dict[str, int] = {}
    for field in model.registry["field_registries"].values():
        sizes |= field["summary_stats"]
    given = {k: v for k, v in model.arguments.items() if k not in _NOT_FOR_MODULES}
    derived = {
        "n_batch": sizes["n_batch"],
        "n_continuous_cov": sizes.get("n_extra_continuous_covs", 0),
        "n_cats_per_cov": model.state("extra_categorical_covs").get("n_cats_per_key"),
        "use_size_factor_key": bool(model.setup("size_factor_key")),
        # The prior of a latent library: any values will do until the weights are loaded.
        "library_log_means": np.ones((1, sizes["n_batch"])),
        "library_log_vars": np.ones((1, sizes["n_batch"])),
    }
    if model.kind == "TOTALVI":
        derived["n_input_genes"] = len(model.genes)
        derived["n_input_proteins"] = sizes["n_proteins"]
        derived["n_panel"] = sizes.get("n_panel", sizes["n_batch"])
        derived["panel_key"] = "panel"
    else:
        derived["n_input"] = len(model.genes)
        derived["n_labels"] = sizes["n_labels"]
    if model.kind == "SCANVI":
        derived["n_labels"] = model.weights["y_prior"].shape[-1]
    if model.kind == "LinearSCVI":
        given["n_layers_encoder"] = given.pop("n_layers")
    return derived | given


class GivenNoise(torch.overrides.TorchFunctionMode):
    """In this thread, a module's normal draws come from `noise`, not from the global generator.

    Each draw with a row per cell takes the next columns of `noise`. Other draws, and those past
    its last column, are 0: they give the distribution's mean.
    """

    def __init__(self, noise: torch.Tensor) -> None:
        super().__init__()
        self.noise, self.columns_used = noise, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.normal_:
            return args[0].copy_(self._next(args[0]))
        if func is torch.randn_like:
            return self._next(args[0])
        if func is torch.normal and all(map(torch.is_tensor, args)):
            return args[0] + args[1] * self._next(args[0])
        return func(*args, **(kwargs or {}))

    def _next(self, like: torch.Tensor) -> torch.Tensor:
        if like.ndim == 2 and len(like) == len(self.noise):
            self.columns_used += like.shape[1]
            if self.columns_used <= self.noise.shape[1]:
                return self.noise[:, self.columns_used - like.shape[1] : self.columns_used].clone()
        return torch.zeros_like(like)


class Posterior:
    """A block of cells, encoded once, that can be decoded at any number of latent states.

    For the classes in MODULES. `decode` follows `module.generative`, but is faster: it runs only
    the layers that the gene likelihood uses.
    """

    def __init__(self, network: Network, inputs: Inputs) -> None:
        self.network, module = network, network.module
        with network.running():
            tensors = as_tensors(inputs)
            try:
                with GivenNoise(torch.empty(0, 0)):
                    self.qz, self.ql = network.encode(tensors)
            except ValueError as error:  # from the validation of the posterior's parameters
                raise network.diverged() from error
            self.library = None
            if module.use_observed_lib_size:
                self.library = tensors.get("size_factor", tensors["X"].sum(1, keepdim=True))

            self.continuous = [tensors[k] for k in ("extra_continuous_covs",) if k in tensors]
            self.factors = []
            if getattr(module, "batch_representation", None) == "embedding":
                self.continuous.append(module.compute_embedding("batch", tensors["batch"]))
            else:
                self.factors.append(tensors["batch"])
            if "extra_categorical_covs" in tensors:
                self.factors += tensors["extra_categorical_covs"].split(1, dim=1)
            self.alpha = self._fixed_alpha(tensors)

    @property
    def width(self) -> int:
        """The number of latent variables of a cell, and one for its library."""
        return self.qz.loc.shape[1] + 1

    def decode(self, noise: np.ndarray) -> Parameters:
        """At the latent state `noise` standard deviations from the posterior mean."""
        module, is_total = self.network.module, self.network.kind == "TOTALVI"
        with self.network.running():
            steps = torch.from_numpy(noise).float()
            encoder = module.encoder if is_total else module.z_encoder
            z = encoder.z_transformation(self.qz.loc + self.qz.scale * steps[:, :-1])
            library = self.library
            if library is None:
                log_library = self.ql.loc + self.ql.scale * steps[:, -1:]
                if is_total:
                    log_library = log_library.clamp(max=_MAX_TOTALVI_LOG_LIBRARY)
                library = log_library.exp()
            scale, logit_pi, log_theta = self._heads(torch.cat([z, *self.continuous], dim=1))
            # A softmax that fails is NaN for all genes, so testing the first is enough.
            if not (library * scale[:, :1]).isfinite().all():
                raise self.network.diverged()
            return Parameters(
                scale.mul_(library).numpy(),
                alpha_of(log_theta) if self.alpha is None else self.alpha,
                None if logit_pi is None else pi_of(logit_pi),
            )

    def _heads(self, z: torch.Tensor) -> tuple[torch.Tensor, Any, Any]:
        """The normalised means; and, where the model has them, logit pi and log theta by cell."""
        decoder, factors = self.network.module.decoder, self.factors
        is_inflated = self.network.module.gene_likelihood == "zinb"
        if self.network.kind == "LinearSCVI":
            scale = decoder.factor_regressor(z, *factors).softmax(dim=1)
            return scale, decoder.px_dropout_decoder(z, *factors) if is_inflated else None, None
        hidden = decoder.px_decoder(z, *factors)
        if self.network.kind == "TOTALVI":
            scale = decoder.px_scale_decoder(torch.cat([hidden, z], dim=1), *factors)
            logit_pi = None
            if is_inflated:
                mixing = torch.cat([decoder.sigmoid_decoder(z, *factors), z], dim=1)
                logit_pi = decoder.px_dropout_decoder_gene(mixing, *factors)
            return decoder.px_scale_activation(scale), logit_pi, None
        return (
            decoder.px_scale_decoder(hidden),
            decoder.px_dropout_decoder(hidden) if is_inflated else None,
            decoder.px_r_decoder(hidden) if self.alpha is None else None,
        )

    def _fixed_alpha(self, tensors: dict[str, torch.Tensor]) -> np.ndarray | None:
        """None where the dispersion depends on the latent state."""
        module = self.network.module
        mode = module.gene_dispersion if self.network.kind == "TOTALVI" else module.dispersion
        if module.gene_likelihood == "poisson":
            return np.zeros((1, tensors["X"].shape[1]), dtype=np.float32)
        if mode == "gene":
            return alpha_of(module.px_r[None])
        if mode == "gene-cell":
            return None
        groups = tensors["batch" if mode == "gene-batch" else "labels"]
        return alpha_of(module.px_r.T[groups[:, 0]].contiguous())


def as_tensors(inputs: Inputs, rows: slice = slice(None)) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(dense(values[rows])) for name, values in inputs.items()}


def alpha_of(log_theta: torch.Tensor) -> np.ndarray:
    return log_theta.neg().clamp_(max=_MAX_LOG_ALPHA).exp_().numpy()


def pi_of(logits: torch.Tensor) -> np.ndarray:
    return logits.sigmoid_().clamp_(max=_MAX_PI).numpy()
