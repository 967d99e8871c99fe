"""Posterior replicates against scvi.criticism, on one core.

Both sides get the same trained model, in a fresh process, and are timed after their imports.
"""

import json
import sys
import tempfile
import time
import warnings
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import ONE_THREAD, not_run, row, timed

CELLS, GENES = 3_000, 1_000
FEW, MANY = 20, 200
PEER_REPLICATES = 10  # scvi.criticism keeps every replicate in memory
FAMILIES = ("nb", "zinb")


def _train(folder: Path) -> dict:
    import scvi

    from zicheck.simulator import simulate

    scvi.settings.seed = 0
    adata = simulate(CELLS, GENES, means=(0.02, 5.0))
    del adata.layers["mu"], adata.var["theta"], adata.obs["held_out"]
    adata.X = adata.X.astype("int32")  # scvi.criticism fails on sparse float32
    scvi.model.SCVI.setup_anndata(adata, batch_key="batch")
    for family in FAMILIES:
        model = scvi.model.SCVI(adata, gene_likelihood=family)
        model.train(max_epochs=5, accelerator="cpu", enable_progress_bar=False)
        model.save(str(folder / family), save_anndata=True)
    return {}


def _peer(folder: Path) -> dict:
    import scvi

    model = scvi.model.SCVI.load(str(folder), accelerator="cpu")

    def seconds(replicates: int) -> float:
        start = time.process_time()
        check = scvi.criticism.PosteriorPredictiveCheck(
            model.adata, {"model": model}, n_samples=replicates
        )
        check.zero_fraction()
        return (time.process_time() - start) / replicates

    seconds(2)  # compiles the kernels of its sparse arrays
    return {"seconds": seconds(PEER_REPLICATES)}


def _zicheck(replicates: int, folder: Path) -> dict:
    import zicheck

    def seconds(number: int) -> float:
        start = time.process_time()
        data = folder / "adata.h5ad"
        zicheck.simulate(data, model=folder, latent="posterior", replicates=number, threads=1)
        return (time.process_time() - start) / number

    seconds(2)  # imports scvi-tools and loads the kernels
    return {"seconds": seconds(replicates), "megabytes": _peak_megabytes()}


def _peak_megabytes() -> float:
    import resource

    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


_STEPS = {
    "train": _train,
    "peer": _peer,
    "few": partial(_zicheck, FEW),
    "many": partial(_zicheck, MANY),
}


def _in_new_process(step: str, folder: Path) -> dict:
    command = sys.executable, "-m", "benchmarks.posterior", step, folder
    return json.loads(timed(*command, **ONE_THREAD).output)


def measure() -> list[dict]:
    if not find_spec("scvi"):
        return [not_run("posterior replicates", "it needs scvi-tools (make install-all)")]
    rows, per_entry = [], 1e9 / (CELLS * GENES)
    with tempfile.TemporaryDirectory() as scratch:
        _in_new_process("train", Path(scratch))
        for family in FAMILIES:
            peer, few, ours = (
                _in_new_process(s, Path(scratch, family)) for s in ("peer", "few", "many")
            )
            name = f"posterior replicate, {family.upper()}"
            rows += [
                row(f"{name}: scvi.criticism", peer["seconds"] * per_entry, "ns per entry"),
                row(f"{name}: zicheck", ours["seconds"] * per_entry, "ns per entry"),
                row(f"{name}: speed per core", peer["seconds"] / ours["seconds"], "×", at_least=10),
                row(f"{name}: peak memory at {FEW}", few["megabytes"], "MB"),
                row(
                    f"{name}: at {MANY} against {FEW}",
                    ours["megabytes"] / few["megabytes"],
                    "×",
                    at_most=1.05,
                ),
            ]
    return rows


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        measured = _STEPS[sys.argv[1]](Path(sys.argv[2]))
    print(json.dumps(measured))
