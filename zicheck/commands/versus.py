"""Finished runs on the same cells, side by side, and the files of their comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zicheck.comparison.versus import versus as side_by_side
from zicheck.errors import UsageError
from zicheck.outputs import files
from zicheck.outputs.folder import Destination
from zicheck.outputs.listings import versus_table
from zicheck.outputs.ownership import first_bytes
from zicheck.outputs.tsv import tsv_chunks
from zicheck.result import ResultData

# Text near the start of each file that tells ours from a user's of the same name.
_SIGNATURES = {"versus.tsv": "part\tcells\tdifference\t", "versus.json": '{\n  "runs": ['}


def versus(runs: Sequence[ResultData | Path], out: Path | None, force: bool) -> dict[str, Any]:
    if len(runs) < 2:
        raise UsageError("versus", "needs at least two runs", "Give the folder of each.")
    loaded = [files.load(run, only=["cells"]) if isinstance(run, Path) else run for run in runs]
    comparison = side_by_side(*loaded)
    if out:
        contents = {
            "versus.tsv": tsv_chunks(versus_table(comparison)),
            "versus.json": iter([files.json_text(comparison)]),
        }
        Destination(out, force, earlier_files=_earlier_comparison).write(contents)
    return comparison


def _earlier_comparison(folder: Path) -> list[Path]:
    """Results of checks in the same folder are left alone."""
    return [
        folder / name for name, text in _SIGNATURES.items() if text in first_bytes(folder / name)
    ]
