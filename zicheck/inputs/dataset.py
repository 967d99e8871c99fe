"""Opens the counts, finds their decoder, and aligns everything to the same cells and genes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zicheck.blocks import LEAST_GENES_FOR_LIBRARY, Dataset, Decoder, HeldOut
from zicheck.decoders.custom import CustomDecoder
from zicheck.decoders.stored import (
    ROLES,
    Labels,
    Parameter,
    PerEntry,
    PerGene,
    StoredDecoder,
    checked_values,
)
from zicheck.errors import InputError, listing
from zicheck.findings import Finding
from zicheck.inputs.alignment import Alignment, Dimension, Oriented, as_matrix
from zicheck.inputs.annotations import Annotations, read_held_out, read_offset
from zicheck.inputs.chosen_genes import choose_genes
from zicheck.inputs.coordinates import find_coordinates
from zicheck.inputs.counts import CheckedCounts, check_counts, default_counts
from zicheck.inputs.discovery import find_parameters, given_parameters, role_by_name
from zicheck.inputs.model_alignment import align_model
from zicheck.inputs.models import counts_beside_model, scvi_model
from zicheck.inputs.orientation import genes_in_rows, orientation_note, turn_if_transposed
from zicheck.inputs.references import Files, find
from zicheck.options import KEYWORDS, Options
from zicheck.readers.source import Axis, Element, check_size


def open_dataset(data: Any, options: Options) -> Dataset:
    """`data` is a path, "-" for standard input, or an AnnData, which is never changed."""
    data, options = counts_beside_model(data, options)
    return DatasetBuilder(Files(data, options), options).dataset()


class DatasetBuilder:
    """Chooses and orients the counts when it is made; `dataset` aligns the rest to them."""

    def __init__(self, files: Files, options: Options) -> None:
        self.files = files
        self.options = options
        self.notes: list[str] = []
        self.findings: list[Finding] = []
        self.model = scvi_model(options)
        self.parameters = given_parameters(files, options)
        self.counts = self._orient_counts(self._choose_counts())
        source, budget = files.source_of(self.counts.element), files.budget
        assert self.counts.cells and self.counts.genes
        self.alignment = Alignment(
            Dimension("cells", self.counts.cells, source, budget),
            Dimension("genes", self.counts.genes, source, budget),
            options.genes_in
            or ("rows" if self.counts.element.axes[0] is self.counts.genes else None),
            budget,
        )
        self.annotations = Annotations(files, self.alignment)

    def _choose_counts(self) -> Element:
        files, given = self.files, self.options.counts
        default = partial(default_counts, budget=files.budget)
        if given is not None:
            counts = files.resolve("counts", given, default, lambda each: len(each.axes) == 2)
        else:
            own = find(files.main, self.model.counts_element) if self.model else None
            counts = own or default(files.main)
            if self.model and not own:
                self.notes.append(
                    f"The model was trained on {self.model.counts_element}, which is not here;"
                    f" {counts.path} is taken to hold the same counts."
                )
        source = files.source_of(counts)
        has_means = "mean" in {*self.parameters, *map(role_by_name, files.main.elements)}
        check_counts(source, counts, has_means, files.budget)
        if source:
            self.notes += source.notes
        if len(counts.axes) == 1:  # one gene
            return as_matrix(counts, Axis.named([counts.name or "gene"], "genes"), files.budget)
        return counts

    def _orient_counts(self, counts: Element) -> Oriented:
        self.notes += turn_if_transposed(counts, self.options.genes_in)
        source = self.files.source_of(counts)
        parameters = list(self.parameters.values())
        if source and counts.layout != "table":
            parameters += [e for e in source.elements if role_by_name(e) in ROLES]
        model_genes = self.model.genes if self.model else None
        hints, budget = self.files.hints, self.files.budget
        turned = genes_in_rows(counts, source, hints, parameters, model_genes, budget)
        rows, columns = counts.axes
        if counts.layout == "table" or not (rows.kind or columns.kind):
            self.notes.append(orientation_note(counts, turned, bool(self.options.genes_in)))
        cells, genes = (columns, rows) if turned else (rows, columns)
        check_size(counts.place, Axis(genes.size, "genes"), self.files.budget)
        return Oriented(counts, cells, genes)

    def dataset(self) -> Dataset:
        files, alignment, options = self.files, self.alignment, self.options
        element = self.counts.element
        latent = options.latent or "fixed"
        model = self.model and align_model(self.model, self.counts, files, alignment, latent)
        oriented = self._align_decoder()
        for dimension in (alignment.cells, alignment.genes):
            if dimension.size < dimension.axis.size:
                self.notes.append(
                    f"The model covers a subset, {dimension.size:,} of the counts'"
                    f" {dimension.axis.size:,} {dimension.kind}; only these are checked."
                )
        cells = alignment.cells.names
        chosen = choose_genes(options.genes, files, alignment)
        labels = Labels(cells, alignment.genes.names, files.contents(element), chosen)
        advice = f"Give raw counts with --counts. {labels.contents}"
        counts = CheckedCounts(element.place, alignment.matrix(self.counts), labels, advice)
        decoder: Decoder | None = None
        held_out, batch = HeldOut(), None
        if model:
            decoder, held_out, batch = model.decoder, HeldOut(model.held_out), model.batch
            self.notes += model.notes
            self.findings += model.findings
        elif oriented:
            decoder = self._stored_decoder(oriented, labels)
            batch = self._exported("batch", "obs/")
        elif options.model is not None and not _is(options.model, "builtin"):
            decoder = CustomDecoder(options.model, labels, len(cells), options.scale_by_library)
        self._check_decoder_options(decoder)
        if options.scale_by_library and alignment.genes.size < LEAST_GENES_FOR_LIBRARY:
            self.notes.append(
                "A total over so few genes depends on each gene's own count, which biases D0, so no"
                " gene is cleared. Give the means of all genes, and choose with --genes."
            )
        mask = self._stored_mask(oriented) if options.held_out is None else options.held_out
        return Dataset(
            place=files.main.place,
            counts=counts,
            counts_element=files.describe(element),
            cells=cells,
            genes=labels.genes,
            annotation=self.annotations,
            annotation_names=self.annotations.names,
            coordinates=partial(find_coordinates, self.annotations, alignment),
            gene_aliases=alignment.genes.aliases,
            decoder=decoder,
            held_out=held_out if mask is None else read_held_out(mask, files, alignment, labels),
            offset=self._offset(labels),
            chosen_genes=chosen,
            batch=batch,
            notes=(*self.notes, *self.annotations.notes(options)),
            findings=tuple(self.findings),
        )

    def _align_decoder(self) -> dict[str, Oriented]:
        """Keeps the cells and genes that the decoder covers, and orients its parameters."""
        alignment = self.alignment
        if self.options.model is not None:
            return {}
        found = find_parameters(
            self.files,
            self.parameters,
            self.counts.element,
            alignment.cells.axis,
            alignment.genes.axis,
        )
        self.parameters = found.parameters
        self.findings += found.findings
        oriented = {}
        for role in sorted(self.parameters, key=lambda role: role != "mean"):
            element = self.parameters[role]
            contents = self.files.contents(element)
            if not element.numeric or element.dtype == "bool":
                raise InputError(element.place, f"holds {element.dtype}, not numbers", contents)
            oriented[role] = each = alignment.orient(element, "genes", contents)
            for dimension, axis in ((alignment.cells, each.cells), (alignment.genes, each.genes)):
                if axis is not None:
                    dimension.keep_shared(element.place, axis)
                    if role == "mean":
                        dimension.means_axis = axis
                        self._note_unmatched(dimension, axis)
        return oriented

    def _note_unmatched(self, dimension: Dimension, axis: Axis) -> None:
        if surplus := axis.size - dimension.size:
            self.notes.append(f"{surplus:,} {dimension.kind} of the model are not in the counts.")

    def _stored_decoder(self, oriented: dict[str, Oriented], labels: Labels) -> StoredDecoder:
        files, alignment = self.files, self.alignment
        if len({each.draws for each in oriented.values()} - {None}) > 1:
            shapes = listing(
                f"{each.draws} in {role}" for role, each in oriented.items() if each.draws
            )
            problem = f"the numbers of draws differ: {shapes}"
            raise InputError(files.main.place, problem, "Store the same draws of each parameter.")
        parameters: dict[str, Parameter] = {}
        for role, each in oriented.items():
            place = each.element.place
            own = replace(labels, contents=files.contents(each.element))
            if each.cells:
                parameters[role] = PerEntry(role, place, alignment.matrix(each), own, each.draws)
            else:
                row = alignment.column(each).to_numpy(np.float64, na_value=np.nan)[None, :]
                row = checked_values(role, row, place, own, None)
                parameters[role] = PerGene(np.broadcast_to(row, (1, alignment.genes.size)).copy())
        words = {role: role.replace("_", " ") for role in oriented} | {"mean": "means"}
        parts = [f"{words[role]} {files.describe(each.element)}" for role, each in oriented.items()]
        scale = self.options.scale_by_library
        parts[0] += " scaled to each cell's total" if scale else ""
        return StoredDecoder(parameters, alignment.genes.size, scale, ", ".join(parts))

    def _check_decoder_options(self, decoder: Decoder | None) -> None:
        place, options = self.files.main.place, self.options
        latent = decoder.info.latent if decoder else "fixed"
        if options.latent == "posterior" and latent == "fixed":
            advice = "Give a scvi-tools --model, or means stored as draws × cells × genes."
            raise InputError(place, "--latent posterior needs draws, and there are none", advice)
        if options.latent == "fixed" and latent == "posterior":
            problem = "holds posterior draws, whose average is not a fixed latent state"
            raise InputError(place, problem, "Leave out --latent, or give cells × genes means.")
        if options.scale_by_library and (decoder is None or self.model):
            problem = "--scale-by-library rescales stored means, and none are in use"
            raise InputError(place, problem, "Name them with --mean, or leave the option out.")

    def _stored_mask(self, oriented: dict[str, Oriented]) -> str | None:
        """The held-out mask of an export, if the means in use are that export's."""
        if not oriented or oriented["mean"].element.origin != self.files.main.place:
            return None
        if path := self._exported("held_out"):
            self.notes.append(f"{path} marks what the model was not trained on.")
        return path

    def _exported(self, role: str, folder: str = "") -> str | None:
        """The element that `export` named for a role, if it is still there."""
        element = self.files.main.get(f"uns/zicheck_{role}")
        name = str(element.load(self.files.budget)[0]) if element and not element.axes else None
        return name if name and self.files.main.get(folder + name) else None

    def _offset(self, labels: Labels) -> Any:
        offset = self.options.offset
        if _is(offset, "library") and self.counts.element.layout == "table":
            column = find(self.files.source_of(self.counts.element) or self.files.main, "library")
            if column is None or not self.annotations.describes_cells(column):
                return None
            self.notes.append("The offset is the table's `library` column, not its row totals.")
        elif offset is None or _is(offset, *KEYWORDS["offset"]):
            return None
        return read_offset(offset, self.files, self.alignment, labels)


def _is(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words
