"""Finished runs on the same cells, side by side, and the files of their comparison."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zicheck.comparison.versus import versus as side_by_side
from zicheck.errors import UsageError
from zicheck.outputs import files
from zicheck.outputs.folder import Destination
from zicheck.outputs.ownership import first_bytes
from zicheck.outputs.tsv import tsv_chunks
from zicheck.outputs.versus import ranking_table
from zicheck.result import ResultData

# Text near the start of each file that tells ours from a user's of the same name.
_SIGNATURES = {
    "versus.tsv": "rank\trun\tname\tfamily\t",
    "versus.png": "zicheck versus",
    "versus.json": '{\n  "runs": [',
}


def versus(runs: Sequence[ResultData | Path], out: Path | None, force: bool) -> dict[str, Any]:
    if len(runs) < 2:
        raise UsageError("versus", "needs at least two runs", "Give the folder of each.")
    loaded = [files.load(run, only=["cells"]) if isinstance(run, Path) else run for run in runs]
    comparison = side_by_side(loaded, _names(runs))
    if out:
        from zicheck.report.ranking_figure import ranking_png  # matplotlib is slow to import

        contents: dict[str, Any] = {
            "versus.tsv": tsv_chunks(ranking_table(comparison)),
            "versus.png": [ranking_png(comparison, _SIGNATURES["versus.png"])],
            "versus.json": [files.json_text(comparison)],
        }
        Destination(out, force, earlier_files=_earlier_comparison).write(contents)
    return comparison


def _names(runs: Sequence[ResultData | Path]) -> list[str]:
    """A folder's path or a result's sample, with the run's number if another has that name too."""
    names = [str(run) if isinstance(run, Path) else run.summary["sample"] for run in runs]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} (run {at})" for at, name in enumerate(names, 1)]


def _earlier_comparison(folder: Path) -> list[Path]:
    """Results of checks in the same folder are left alone."""
    return [
        folder / name for name, text in _SIGNATURES.items() if text in first_bytes(folder / name)
    ]
