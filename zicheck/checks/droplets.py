"""Files that still hold the empty droplets of a run."""

from collections.abc import Iterator

import numpy as np

from zicheck.findings import Finding

# Depth varies by less than this among cells, also in imaging data with ten counts a cell.
_DEPTH_RATIO = 40
_MOST_AMBIENT_COUNTS = 500
_LEAST_SHARE = 0.4  # of the barcodes
_CELL_RATIO = 10  # the advice keeps barcodes down to this part of a cell's depth


def empty_droplets(library: np.ndarray) -> Iterator[Finding]:
    """A cell's depth is read off the deepest barcodes, those that hold a quarter of the counts."""
    descending = np.sort(library)[::-1]
    counts = np.cumsum(descending)
    depth = descending[np.searchsorted(counts, counts[-1] / 4)]
    limit = min(depth // _DEPTH_RATIO, _MOST_AMBIENT_COUNTS)
    if (share := np.mean(library < limit)) >= _LEAST_SHARE:
        least = float(f"{depth / _CELL_RATIO:.1g}")
        message = (
            f"{share:.0%} of the barcodes have under {limit:,} counts, where cells have about "
            f"{float(f'{depth:.2g}'):,.0f}: they look like empty droplets. Check the filtered "
            f"matrix, or first filter with `sc.pp.filter_cells(adata, min_counts={least:.0f})`."
        )
        yield Finding("empty_droplets", message)
