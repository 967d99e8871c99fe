"""One command on one input: opens it, runs the analysis or the export, and writes the files."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from zicheck import inputs
from zicheck.blocks import Dataset
from zicheck.catalogue import ANALYSES, analyses_using, uses_option
from zicheck.commands import analyses
from zicheck.commands.saving import save
from zicheck.errors import InputError
from zicheck.options import Options, flag
from zicheck.outputs.folder import Destination
from zicheck.outputs.ownership import file_ids, file_names, input_paths
from zicheck.result import ResultData


def run(
    command: str, data: Any, options: Options, destination: Destination | None = None
) -> ResultData:
    """A destination that cannot be written to is refused before the work starts."""
    read = tuple(input_paths([data], vars(options)))
    if destination:
        destination = replace(destination, inputs=destination.inputs | file_ids(read))
        destination.check(file_names(command, options.within is not None))
    result = replace(analyses.analyse(command, *open_input(command, data, options)), inputs=read)
    if destination:
        save(result, destination)
    return result


def export(data: Any, dest: Path, options: Options, force: bool) -> None:
    from zicheck.outputs.export import require_exportable, write_export  # anndata is slow to load

    dataset, options = open_input("export", data, options)
    require_exportable(data, dataset, dest, options, force)
    with analyses.checked(dataset, replace(options, replicates=1, bootstrap=0)) as ready:
        write_export(*ready, dest, options)


def open_input(command: str, data: Any, options: Options) -> tuple[Dataset, Options]:
    """Also tells the user of each option that the command will not use."""
    dataset = inputs.open_dataset(data, options)
    notes = _unused_options(command, dataset, options)
    for note in notes:
        options.notify(note)
    by, covariates = (
        [name for text in given for name in _annotation_names(text, dataset)]
        for given in (options.by, options.covariates)
    )
    dataset = replace(dataset, notes=(*notes, *dataset.notes))
    return dataset, replace(options, by=by, covariates=covariates)


def _annotation_names(text: str, dataset: Dataset) -> list[str]:
    """Splits a comma list, unless the whole text is one annotation's name."""
    if "," in text:
        try:
            dataset.annotation(text)
        except InputError:
            return [part.strip() for part in text.split(",") if part.strip()]
    return [text]


def _unused_options(command: str, dataset: Dataset, options: Options) -> list[str]:
    decoder = dataset.decoder and dataset.decoder.info
    reasons = {
        field.name: f"it is for {', '.join(analyses_using(field.name)) or 'the analyses'}"
        for field in fields(options)
        if not uses_option(command, field.name)
    }
    if decoder is None:  # the built-in model takes these annotations as covariates
        reasons = {name: text for name, text in reasons.items() if name not in ("by", "within")}
    if command == "compare":
        reasons |= dict.fromkeys(("theta", "alpha", "log_theta"), "compare fits each dispersion")
    elif decoder and command != "export":  # an export stores these annotations
        reasons["covariates"] = "a given decoder takes none. Try --by, or --model builtin"
    if not (decoder and decoder.source == "scvi"):
        reasons["trust_model"] = "no saved model was opened"
    draws_latent_states = decoder and decoder.latent == "posterior" and decoder.draws is None
    if not (draws_latent_states or (command in ANALYSES and ANALYSES[command].simulates)):
        reasons["replicates"] = f"{command} draws none"
    return [
        f"{flag(name)} was not used: {reason}."
        for name, reason in reasons.items()
        if options.is_set(name)
    ]
