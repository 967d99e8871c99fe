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
from zicheck.errors import InputError

with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
    import scvi.module

# Arguments that a model's constructor keeps for itself, and does not hand to its module.
_NOT_FOR_MODULES = {
    *("datamodule", "unlabeled_category", "pretrained_model"),
    *("empirical_protein_background_prior", "override_missing_proteins"),
}
_MAX_TOTALVI_LOG_LIBRARY = 15  # where its encoder clamps
_MAX_PI = 1 - 2**-24  # a logit never means certainty, though float32 can round it to that
_MAX_LOG_ALPHA = 80  # keeps alpha finite in float32
_KEPT_NETWORKS = 4


class Network:
    """A private copy of the model's module, on the CPU and in eval mode."""

    def __init__(self, model: Checkpoint) -> None:
        self.place, self.kind = model.place, model.kind
        self.threads = torch.get_num_threads()
        try:
            # On the meta device no weights are initialised, so no random numbers are drawn.
            with torch.device("meta"):
                module = getattr(scvi.module, MODULES[model.kind])(**_module_arguments(model))
            weights = {name: torch.tensor(values) for name, values in model.weights.items()}
            module.load_state_dict(weights, assign=True)
        except Exception as error:  # the arguments come from the file, and may be anything
            cause = " ".join(str(error).split())[:300]
            problem = f"scvi-tools {scvi.__version__} cannot rebuild this model ({cause})"
            advice = f"Install the version that saved it, or else: {SAVE_BY_HAND}"
            raise InputError(model.place, problem, advice) from error
        self.module = module.float().eval().requires_grad_(False)
        if not all(np.isfinite(values).all() for values in model.weights.values()):
            raise self.diverged()

    @contextmanager
    def running(self) -> Iterator[None]:
        """One PyTorch thread for each of ours: no oversubscription, and the same sums always."""
        torch.get_num_threads()  # a thread's first call would reset the number set below
        torch.set_num_threads(1)
        try:
            with torch.inference_mode():
                yield
        finally:
            torch.set_num_threads(self.threads)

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
        "library_log_means": model.weights.get("library_log_means"),
        "library_log_vars": model.weights.get("library_log_vars"),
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


class _WithoutSampling(torch.overrides.TorchFunctionMode):
    """In this thread, stops the encoder's own draw from advancing the global generator."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0].zero_() if func is torch.Tensor.normal_ else func(*args, **(kwargs or {}))


class Posterior:
    """A block of cells, encoded once, that can be decoded at any number of latent states.

    `decode` follows `module.generative`, but runs only the layers that the gene likelihood uses.
    """

    def __init__(self, network: Network, block: dict[str, np.ndarray]) -> None:
        self.network, module = network, network.module
        with network.running():
            tensors = {name: torch.from_numpy(values) for name, values in block.items()}
            try:
                with _WithoutSampling():
                    encoded = module.inference(**module._get_inference_input(tensors))
            except ValueError as error:  # from the validation of the posterior's parameters
                raise network.diverged() from error
            self.qz, self.ql = encoded["qz"], encoded["ql"]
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
            # A softmax that fails is NaN throughout, so one gene tells.
            if not (library * scale[:, :1]).isfinite().all():
                raise self.network.diverged()
            return Parameters(
                scale.mul_(library).numpy(),
                _alpha(log_theta) if self.alpha is None else self.alpha,
                None if logit_pi is None else logit_pi.sigmoid_().clamp_(max=_MAX_PI).numpy(),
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
            return _alpha(module.px_r[None])
        if mode == "gene-cell":
            return None
        groups = tensors["batch" if mode == "gene-batch" else "labels"]
        return _alpha(module.px_r.T[groups[:, 0]].contiguous())


def _alpha(log_theta: torch.Tensor) -> np.ndarray:
    return log_theta.neg().clamp_(max=_MAX_LOG_ALPHA).exp_().numpy()
