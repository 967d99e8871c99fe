"""The recommendation from counts alone against three trainings of scVI, on the same cores.

zicheck is timed as a whole process, with its files written. A training with scvi-tools' defaults is
extrapolated from a few epochs after the first, without imports, set-up or evaluation.
"""

import json
import sys
import time
import warnings
from contextlib import redirect_stdout
from importlib.util import find_spec

from benchmarks.harness import USUAL, not_run, row, simulated, timed, zicheck

CELLS, GENES = (3_000, 20_000), 2_000
EPOCHS = 4
LIKELIHOODS = ("poisson", "nb", "zinb")


def _training_seconds(path: str) -> float:
    import anndata
    import scvi
    from lightning.pytorch.callbacks import LambdaCallback
    from scvi.model._utils import get_max_epochs_heuristic

    adata, per_epoch = anndata.read_h5ad(path), 0.0
    scvi.model.SCVI.setup_anndata(adata)
    for likelihood in LIKELIHOODS:
        ends = []
        clock = LambdaCallback(on_train_epoch_end=lambda *_, e=ends: e.append(time.perf_counter()))
        model = scvi.model.SCVI(adata, gene_likelihood=likelihood)
        model.train(EPOCHS, accelerator="cpu", enable_progress_bar=False, callbacks=[clock])
        per_epoch += (ends[-1] - ends[0]) / (EPOCHS - 1)
    return per_epoch * get_max_epochs_heuristic(adata.n_obs)


def measure() -> list[dict]:
    if not find_spec("scvi"):
        return [not_run("against retraining", "it needs scvi-tools (make install-all)")]
    rows = []
    for cells in CELLS:
        path = simulated(f"retraining_{cells}", cells, GENES, decoder=False, **USUAL)
        ours = zicheck("check", path, repeats=2).seconds
        theirs = json.loads(timed(sys.executable, "-m", "benchmarks.retraining", path).output)
        name = f"{cells:,} × {GENES:,}"
        rows += [
            row(f"{name}: three trainings", theirs, "s"),
            row(f"{name}: check", ours, "s"),
            row(f"{name}: sooner by", theirs / ours, "×", at_least=100),
        ]
    return rows


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        seconds = _training_seconds(sys.argv[1])
    print(json.dumps(seconds))
