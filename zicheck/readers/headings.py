"""Names that mark a table's row or column of numbers as neither a gene nor a cell."""

import re
from collections.abc import Sequence

from zicheck.readers.source import folded

# As scanpy, Seurat and people write them.
_ABOUT_CELLS = re.compile(
    r"library(_size)?|size_factor|offset|batch|donor|condition|group|held_out|cell_?type"
    r"|(seurat_)?clusters?|(leiden|louvain)([._].*)?|\w+_snn_res[._].*|orig[._]ident"
    r"|(log1p_)?(total_counts|n_counts|n_genes)(_\w+)?|n(count|feature)_\w+|n_?umis?|ngenes?"
    r"|pct_counts_\w+|percent[._]\w+|doublet_score"
)
# As featureCounts, biomaRt and scanpy do.
_ABOUT_GENES = re.compile(
    r"length|start|end|chr|strand|id|gene_id|entrez.*|(gene|transcript)_length"
    r"|(start|end)_position|chromosome(_name)?|n_cells(_\w+)?"
)
# A spreadsheet's, and htseq-count's.
_SUMMARY = re.compile(
    r"(grand_)?totals?|sum|__(no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique)"
)
_BARCODE = re.compile(r"[ACGT]{10}")
_MOST_STRAYS, _BARCODES_PER_STRAY = 10, 20


def is_about_cells(name: str) -> bool:
    return bool(_ABOUT_CELLS.fullmatch(folded(name)))


def rows_to_leave_out(names: Sequence[str]) -> list[bool]:
    return [bool(_SUMMARY.fullmatch(folded(name))) or is_about_cells(name) for name in names]


def columns_to_set_aside(names: Sequence[str]) -> list[bool]:
    """Those with a usual heading, and a few of any other among many barcodes."""
    stray = [not _BARCODE.search(name) for name in names]
    among_barcodes = sum(stray) <= min(_MOST_STRAYS, len(names) / _BARCODES_PER_STRAY)
    return [
        usual or bool(_ABOUT_GENES.fullmatch(folded(name))) or (odd and among_barcodes)
        for name, usual, odd in zip(names, rows_to_leave_out(names), stray, strict=True)
    ]
