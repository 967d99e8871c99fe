"""Decodes with any scvi-tools module, through its own `inference` and `generative`."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch

from zicheck.blocks import Parameters
from zicheck.decoders.scvi.checkpoint import SAVE_BY_HAND
from zicheck.decoders.scvi.covariates import Inputs
from zicheck.decoders.scvi.network import GivenNoise, Network, alpha_of, as_tensors, pi_of
from zicheck.errors import InputError

_CELLS_AT_ONCE = 256  # a module may also decode far more peaks than there are genes
_LOSS_TOLERANCE = 1e-3  # relative; sums in float32 agree to about 1e-5


class _CopyWithoutGradients(torch.overrides.TorchFunctionMode):
    """A module may keep tensors from its last training step, which `deepcopy` refuses."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__:
            return args[0].detach().cpu().clone()
        return func(*args, **(kwargs or {}))


def copy_of(module: torch.nn.Module) -> torch.nn.Module:
    with _CopyWithoutGradients():
        copied: Any = copy.deepcopy(module).cpu()
    copied.minified_data_type = None  # encode the counts, even if the model stores latent states
    return copied


class _Counts(NamedTuple):
    """The distribution of the genes' counts, with a row for each cell."""

    mean: torch.Tensor
    theta: torch.Tensor | None  # None for a Poisson
    pi_logits: torch.Tensor | None

    def loglik(self, counts: torch.Tensor) -> torch.Tensor:
        from scvi.distributions import NegativeBinomial, ZeroInflatedNegativeBinomial

        if self.theta is None:
            return torch.distributions.Poisson(self.mean, False).log_prob(counts).sum(1)
        if self.pi_logits is None:
            return NegativeBinomial(mu=self.mean, theta=self.theta).log_prob(counts).sum(1)
        zinb = ZeroInflatedNegativeBinomial(
            mu=self.mean, theta=self.theta, zi_logits=self.pi_logits
        )
        return zinb.log_prob(counts).sum(1)


class AnyPosterior:
    """A block of cells that can be decoded at any number of latent states, as `Posterior` is."""

    def __init__(self, network: Network, inputs: Inputs) -> None:
        self.network, self.inputs = network, inputs

    @property
    def width(self) -> int:
        """The number of normal variables that the module draws to encode a cell."""
        noise = GivenNoise(torch.empty(1, 0))
        with self.network.running():
            self._forward(as_tensors(self.inputs, slice(1)), noise)
        return noise.columns_used

    def decode(self, noise: np.ndarray) -> Parameters:
        """At the latent state `noise` standard deviations from the posterior mean."""
        parts = []
        with self.network.running():
            for start in range(0, len(noise), _CELLS_AT_ONCE):
                rows = slice(start, start + _CELLS_AT_ONCE)
                tensors = as_tensors(self.inputs, rows)
                steps = GivenNoise(torch.from_numpy(noise[rows]).float())
                parts.append(self._distribution(tensors, self._forward(tensors, steps)[1]))
            mean, theta, logits = (
                None if values[0] is None else torch.cat(values)
                for values in zip(*parts, strict=True)
            )
            assert mean is not None
            if not mean.isfinite().all():
                raise self.network.diverged()
            alpha = np.zeros((1, mean.shape[1]), "f4") if theta is None else alpha_of(theta.log())
            return Parameters(mean.numpy(), alpha, None if logits is None else pi_of(logits))

    def require_own_likelihood(self) -> None:
        """Refuses a module that is not trained on the distribution that it returns.

        AUTOZI, for one, returns a ZINB but is trained on a mixture of that and an NB.
        """
        with self.network.running(), torch.random.fork_rng(devices=[]):
            tensors = as_tensors(self.inputs)
            outputs = self._forward(tensors, GivenNoise(torch.empty(0, 0)))
            counted = tensors["X"].sum(1) > 0
            loglik = self._distribution(tensors, outputs[1]).loglik(tensors["X"])
            try:
                losses = self.network.module.loss(tensors, *outputs).reconstruction_loss
            except Exception as error:  # the module's code is anybody's
                raise self._refusal(f"its loss cannot be computed ({error!r})") from error
            # There is one loss for each modality, perhaps with a constant weight.
            ratios = [-(loss.ravel() / loglik)[counted] for loss in losses.values()]
            if counted.any() and not any(
                ratio.min() > 0 and ratio.max() < ratio.min() * (1 + _LOSS_TOLERANCE)
                for ratio in ratios
            ):
                raise self._refusal("it is not trained on the distribution that it returns")

    def _forward(self, tensors: dict[str, torch.Tensor], noise: GivenNoise) -> tuple[Any, Any]:
        module = self.network.module
        try:
            with noise:
                encoded = module.inference(**module._get_inference_input(tensors))
            with GivenNoise(torch.empty(0, 0)):
                return encoded, module.generative(**module._get_generative_input(tensors, encoded))
        except Exception as error:  # the module's code is anybody's
            cause = " ".join(repr(error).split())[:300]
            raise self._refusal(f"its module cannot decode these cells ({cause})") from error

    def _distribution(self, tensors: dict[str, torch.Tensor], decoded: dict[str, Any]) -> _Counts:
        """From either of scvi-tools' conventions: a distribution, or its three parameters."""
        from scvi.distributions import NegativeBinomial, ZeroInflatedNegativeBinomial

        px, module = decoded.get("px"), self.network.module
        given = decoded.get("px_") or {k.removeprefix("px_"): v for k, v in decoded.items()}
        family = getattr(module, "gene_likelihood", None)
        found: tuple[Any, Any, Any]
        if isinstance(px, torch.distributions.Poisson):
            found = px.rate, None, None
        elif isinstance(px, NegativeBinomial):
            is_inflated = isinstance(px, ZeroInflatedNegativeBinomial)
            found = px.mu, px.theta, px.zi_logits if is_inflated else None
        elif px is None and {"rate", "r"} <= given.keys():
            theta = None if family == "poisson" else given["r"]
            found = given["rate"], theta, given["dropout"] if family == "zinb" else None
        else:
            raise self._refusal("its module gives no Poisson, NB or ZINB distribution")
        counts = tensors["X"]
        try:
            mean = found[0].expand(counts.shape)
            theta, logits = (x if x is None else x.expand(counts.shape) for x in found[1:])
        except RuntimeError as error:
            raise self._refusal("its module gives no parameters per cell and gene") from error
        # A cell without counts was not measured, as in MultiVI's cells that have only peaks.
        is_measured = counts.sum(1, keepdim=True) > 0
        return _Counts(torch.where(is_measured, mean, 0), theta, logits)

    def _refusal(self, problem: str) -> InputError:
        return InputError(self.network.place, problem, SAVE_BY_HAND)
