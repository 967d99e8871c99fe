"""Finds a decoder's parameters by their conventional names, and refuses to guess."""

import shlex
from dataclasses import dataclass, field
from functools import partial

from zicheck.decoders.stored import DISPERSIONS, INFLATIONS, ROLES
from zicheck.errors import InputError, listing
from zicheck.findings import Finding
from zicheck.inputs.references import Files
from zicheck.options import Options, flag
from zicheck.readers.source import Axis, Element, InputFile

_NAMES = {
    "mean": ("mu", "px_rate", "decoder_mean"),
    "theta": ("theta",),
    "alpha": ("alpha",),
    "log_theta": ("log_theta",),
    "pi": ("pi", "zi_probs"),
    "pi_logit": ("pi_logit", "pi_logits", "zi_logits"),
    # Names that different tools use for opposite things.
    "dispersion?": (
        *("dispersion", "dispersions", "px_r", "disp", "overdispersion", "overdispersions"),
        *("inverse_dispersion", "x_dca_dispersion"),
    ),
    "pi?": (
        *("dropout", "dropouts", "px_dropout", "dropout_prob", "dropout_probs", "dropout_logit"),
        *("dropout_logits", "x_dca_dropout", "zi", "zi_prob", "zero_inflation"),
    ),
}
_ROLE_OF = {name: role for role, names in _NAMES.items() for name in names}


def role_by_name(element: Element) -> str | None:
    if not element.numeric or element.dtype == "bool":
        return None
    if [axis.kind for axis in element.axes] == ["cells"]:
        return None
    # scanpy's come from choosing variable genes; scVelo's Mu is smoothed unspliced counts.
    if element.path.endswith(("var/dispersions", "layers/Mu")):
        return None
    return _ROLE_OF.get(element.name.lower())


def may_be_parameter(element: Element) -> bool:
    return element.numeric and [axis.kind for axis in element.axes] != ["cells"]


def only_element(option: str, source: InputFile) -> Element:
    """The element to use when an option names only a file."""
    usable = [each for each in source.elements if each.numeric or option in ("held_out", "by")]
    named = [e for e in usable if option in (role_by_name(e), e.name.lower())]
    if source.format == "table":
        matrices = [each for each in source.matrices if each.shape[1] > 1]
        columns = [each for each in usable if len(each.axes) == 1]
        beside_names = columns[-1:] if len(columns) <= 2 else []
        choices = [named, matrices, [e for e in columns if e.numeric], beside_names]
    else:
        choices = [[e for e in named if len(e.axes) > 1], named, usable]
        if option == "mean":
            choices.append(source.matrices)
    for found in choices:
        if len(found) == 1:
            return found[0]
    advice = f"Name it, as in {flag(option)} {source.place}:PATH. {source.contents()}"
    raise InputError(source.place, f"does not tell which element {flag(option)} means", advice)


@dataclass
class FoundParameters:
    parameters: dict[str, Element] = field(default_factory=dict)  # by role
    findings: list[Finding] = field(default_factory=list)


def given_parameters(files: Files, options: Options) -> dict[str, Element]:
    return {
        role: files.resolve(role, value, partial(only_element, role), may_be_parameter)
        for role in ROLES
        if (value := getattr(options, role)) is not None
    }


def find_parameters(
    files: Files, given: dict[str, Element], counts: Element, cells: Axis, genes: Axis
) -> FoundParameters:
    """Completes the given parameters from the file of the means, or else the main one."""
    found = FoundParameters(dict(given))
    chosen = found.parameters

    def candidates(*roles: str) -> list[Element]:
        for beside in (chosen.get("mean"), counts, None):
            source = files.source_of(beside) if beside else files.main
            if source is None or (source.format == "table" and not _is_column(beside, counts)):
                continue
            named = [
                each
                for each in source.elements
                if role_by_name(each) in roles
                and each not in (counts, *chosen.values())
                and _belongs(each, beside, cells, genes)
            ]
            if named:
                return named
        return []

    def choose(*roles: str) -> None:
        if chosen.keys() & roles or not (named := candidates(*roles)):
            return
        if roles == ("mean",):  # a gene's summary may bear the name of the matrix
            named = [each for each in named if len(each.axes) > 1] or named
        if len(named) > 1:
            choices = " or ".join(_option(files, role_by_name(each), each) for each in named)
            problem = f"holds rival parameters: {listing(each.path for each in named)}"
            raise InputError(named[0].origin, problem, f"Say which to use: {choices}.")
        chosen[str(role_by_name(named[0]))] = named[0]

    choose("mean")
    if "mean" not in chosen:
        if without_means := [*chosen.values(), *candidates(*ROLES, "dispersion?")]:
            raise _no_means(files, without_means[0], counts)
        return found
    choose(*DISPERSIONS)
    # Where means and dispersion came together from another file, a pi here is another model's.
    origins = {each.origin for each in chosen.values()}
    elsewhere = len(chosen) > 1 and len(origins) == 1
    if not elsewhere or all(each.origin in origins for each in candidates(*INFLATIONS)):
        choose(*INFLATIONS)
    if not chosen.keys() & DISPERSIONS and (unclear := candidates("dispersion?")):
        theta, alpha, log = (_option(files, role, unclear[0]) for role in DISPERSIONS)
        advice = (
            f"Give {theta} if the variance is mu + mu²/theta (scVI, DCA, sctransform), {alpha} if"
            f" it is mu + alpha·mu² (glmGamPoi, DESeq2, edgeR), or {log} (scVI's module.px_r)."
        )
        raise InputError(unclear[0].place, "this name is ambiguous: theta or alpha?", advice)
    if not chosen.keys() & INFLATIONS and (unclear := candidates(*INFLATIONS, "pi?")):
        pi, logit = (_option(files, role, unclear[0]) for role in INFLATIONS)
        message = (
            f"{files.describe(unclear[0])} looks like an extra-zero probability and was not used."
            f" If the model is a ZINB, give {pi}, or {logit} for logits."
        )
        found.findings.append(Finding("unused_pi", message))
    return found


def _is_column(beside: Element | None, counts: Element) -> bool:
    """Whether the means are a table's column. If not, a column called `pi` is a gene."""
    return beside is not None and beside is not counts and len(beside.axes) == 1


def _belongs(element: Element, beside: Element | None, cells: Axis, genes: Axis) -> bool:
    """False for another modality's element, a copy under `raw`, or an embedding."""
    parts = element.path.split("/")
    if parts[0] == "mod" and beside and beside.path.split("/")[:2] != parts[:2]:
        return False
    if "raw" in parts or "raw.var" in parts:
        return False
    if "obsm" in parts and element.axes[-1].names is None:
        sizes = (genes.size, *(beside.shape[-1:] if beside else ()))
        return element.shape[-1] in sizes
    if beside and beside.axes == (cells,) and beside.layout == "table":
        return True  # one gene's means are a column, and so are its other parameters
    return len(element.axes) != 1 or element.axes[0] is not cells


def _option(files: Files, role: str | None, element: Element) -> str:
    return f"{flag(str(role))} {shlex.quote(files.describe(element))}"


def _no_means(files: Files, parameter: Element, counts: Element) -> InputError:
    layers = [
        each.path
        for each in files.main.matrices
        if each is not counts and not role_by_name(each) and "zicheck_" not in each.path
    ]
    problem = f"has a model's parameter ({files.describe(parameter)}) but no means of a known name"
    advice = (
        f"Name the means with --mean (candidates: {listing(layers) or 'none in this file'}), or"
        " give --model builtin to fit a model to the counts alone."
    )
    return InputError(files.main.place, problem, advice)
