"""What a check copies from its input, so that a saved result can draw and search as a new one."""

from typing import Any

from zicheck.passes.run import Run


def add_display_columns(run: Run, summary: dict[str, Any], tables: dict[str, Any]) -> None:
    """The genes' other names and the cells' coordinates, where the file has them."""
    if (aliases := run.dataset.gene_aliases()) is not None:
        tables["genes"]["alias"] = aliases[run.genes]
    if (coordinates := run.dataset.coordinates()) is not None:
        summary["coordinates"] = coordinates.element
        tables["cells"]["plot_x"], tables["cells"]["plot_y"] = coordinates.xy.T
