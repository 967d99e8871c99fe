"""What names say: which are headings, and whether they are those of genes or of cells."""

import re
from itertools import islice

import numpy as np

from zicheck.readers.source import Axis

_HEADING_OF_NAMES = re.compile(
    r"|unnamed: 0|\.\.\.1|_?index|id|(?-i:X|ids)|names?|symbols?|(ensembl|entrez).*"
    r"|(gene|feature|transcript|target|cell|barcode|sample|spot|(var|obs|row)(?=..))s?"
    r"[ _.-]?(id|name|symbol|barcode|index|number)?s?",
    re.IGNORECASE,
)
_GENE_HEADING = re.compile(
    r"(ensembl|entrez|hgnc|mgi).*|(gene|feature|symbol)s?[ _.-]?(id|name|symbol)?s?"
)
_CELL_HEADING = re.compile(r"(cell|barcode|sample|spot|obs)s?[ _.-]?(id|name|barcode|index)?s?")
_GENE_NAME = re.compile(
    r"ens[a-z]*[gt]\d{6,}.*|(gene|feature)[ _.-]?\w{1,8}|ercc[-.]\d+|mt[-.](co|nd|atp|cyb)\w*"
    r"|rp[ls]\d+a?|actb|gapdh|malat1|b2m|tmsb4x|cd3[deg]|cd74|cd79a|lyz|nkg7|ms4a1|xist"
)
_CELL_NAME = re.compile(
    r".*[acgt]{10}.*|(cell|sample|spot|barcode)[ _.-]?\w{1,8}|[gs][sr][mr]\d{5,}"
)
_BARCODE = re.compile(r"[ACGT]{10}")

# Annotations whose values can pass for counts. No gene has one of these names.
_ABOUT_CELLS = re.compile(
    r"library|offset|batch|donor|condition|group|celltype|clusters?|(leiden|louvain).*"
    r"|.*_snn_res.*|n_?umis?|n_?genes?|n(count|feature)_.*",
    re.IGNORECASE,
)
_ABOUT_EITHER = re.compile(r"totals?|sum|length|start|end|chr|chromosome|strand", re.IGNORECASE)
# Several words and no digit, as in total_counts, N_noFeature, __ambiguous or Grand Total.
_PHRASE = re.compile(
    r"(?=\D*$)(_|[a-z]{4,}[_ .]|.*[_ ](no[A-Z])?[a-z]{4,}([_ .]|$)|.*[a-z]{3}[_ ]\w+[a-z]{2})"
)
_SYMBOL = re.compile(r"[A-Z0-9][A-Z0-9.-]*|[A-Z][a-z0-9.-]*|.{1,3}|.*\d.*")


def is_heading_of_names(name: str) -> bool:
    return bool(_HEADING_OF_NAMES.fullmatch(name))


def is_heading_of_genes(name: str) -> bool:
    return bool(_GENE_HEADING.fullmatch(name.lower()))


def is_about_cells(name: str) -> bool:
    return bool(_ABOUT_CELLS.fullmatch(name))


def could_be_symbol(name: str) -> bool:
    """Spelt like ACTB, Actb or a fly's short name, and not like `depth` or `EntityID`."""
    return bool(_SYMBOL.fullmatch(name))


def annotation_positions(names: np.ndarray, candidates: np.ndarray) -> set[int]:
    """The positions among `candidates` whose name is neither a gene's nor a cell's."""
    positions = candidates.tolist()
    found = {
        at
        for at in positions
        if is_about_cells(names[at])
        or _ABOUT_EITHER.fullmatch(names[at])
        or (names[at] not in ("", "X") and is_heading_of_names(names[at]))
    }
    phrases = {at for at in positions if _PHRASE.match(names[at])}
    if 2 * len(phrases) <= len(positions) or any(names[at].startswith("__") for at in phrases):
        found |= phrases
    strays = {at for at in positions if not _BARCODE.search(names[at])}
    if 10 * len(strays) <= len(positions) and all(
        _BARCODE.search(names[at]) for at in range(0, len(names), 7) if at not in strays
    ):
        found |= strays
    between = {at for at in positions if {at - 1, at + 1} <= found}
    return found | {at for at in between if not could_be_symbol(names[at])}


def gene_likeness(axis: Axis) -> int:
    """Positive for genes, negative for cells, zero where the names do not tell."""
    if axis.kind:
        return 4 if axis.kind == "genes" else -4
    heading = axis.title.lower()
    score = 2 * (is_heading_of_genes(heading) - bool(_CELL_HEADING.fullmatch(heading)))
    names = np.array([]) if axis.names is None else axis.names[:50_000]
    cells = sum(bool(_CELL_NAME.fullmatch(name.lower())) for name in names[:100])
    if 2 * cells > len(names[:100]):
        return score - 1
    enough = max(1, min(3, len(names) // 10))
    genes = filter(_GENE_NAME.fullmatch, map(str.lower, names))
    return score + (len(list(islice(genes, enough))) == enough)
