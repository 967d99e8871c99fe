"""Fits per core: ZINB against statsmodels, and the built-in model against glmGamPoi."""

import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP
from threadpoolctl import threadpool_limits

from benchmarks.harness import ONE_THREAD, not_run, row, seconds, timed
from zicheck.builtin.gene_fit import Predictors
from zicheck.commands.analyses import prepared
from zicheck.families.regression import Fit, Regression
from zicheck.families.rows import Rows
from zicheck.inputs import open_dataset
from zicheck.options import Options
from zicheck.passes.gather import batches
from zicheck.simulator import simulate

CELLS, GENES = 5_000, 1_000
PEER_GENES = 40

_GLMGAMPOI = """
files <- commandArgs(TRUE)
design <- as.matrix(read.csv(files[1], header = FALSE))
counts <- as.matrix(read.csv(files[2], header = FALSE))
suppressMessages(library(glmGamPoi))
cat(system.time(glm_gp(counts, design = design[, -1], offset = design[, 1], size_factors = FALSE,
                       overdispersion_shrinkage = FALSE, on_disk = FALSE))[["elapsed"]], "\\n")
"""


def _zinb(adata):
    counts, mu = adata.X.toarray().T.astype(np.int32), adata.layers["mu"].T.copy()
    fits, constants, theirs = [], [], []

    def ours():
        for genes in batches(np.arange(GENES), CELLS):
            regression = Regression(Rows.of_cells(counts[genes], mu[genes]))
            fits.append(regression.inflate(regression.fit(regression.first_guess())))
            constants.append(regression.rows.constant())

    def peer():
        for y, mean in zip(counts[:PEER_GENES], mu, strict=False):
            model = ZeroInflatedNegativeBinomialP(y, np.ones((CELLS, 1)), exposure=mean)
            theirs.append(model.fit(disp=0, maxiter=200, skip_hessian=True).llf)

    with warnings.catch_warnings(action="ignore"):
        slow = seconds(peer) / PEER_GENES
    quick = seconds(ours, repeats=2) / GENES
    loglik = (Fit.joined(fits).loglik + np.concatenate(constants))[:PEER_GENES]
    yield row("ZINB: statsmodels", slow / CELLS * 1e9, "ns per entry")
    yield row("ZINB: zicheck, on every cell", quick / CELLS * 1e9, "ns per entry")
    yield row("ZINB: speed per core", slow / quick, "×", at_least=100)
    shortfall = np.nanmax(np.array(theirs) - loglik)
    yield row("ZINB: largest shortfall in log-likelihood", shortfall, "", at_most=0.001)


def _builtin(adata):
    options, decoders = Options(model="builtin", threads=1), []

    def ours():
        with prepared(open_dataset(adata, options), options) as dataset:
            decoders.append(dataset)

    quick = seconds(ours, repeats=3) / GENES
    yield row("built-in model, components included", quick / CELLS * 1e9, "ns per entry")
    installed = ["Rscript", "-e", "library(glmGamPoi)"]
    if not shutil.which("Rscript") or subprocess.run(installed, capture_output=True).returncode:
        yield not_run("against glmGamPoi", "it is absent (Debian: r-bioc-glmgampoi)")
        return
    decoder, counts = decoders[0].decoder, decoders[0].counts.read(0, CELLS)
    fit = decoder.folds[0]
    predictors = Predictors.of(decoder.states.fitted, fit.fold, decoder.covariates)
    design = np.column_stack([np.log(predictors.exposure), fit.design.matrix(predictors)])
    genes = fit.genes[: 4 * PEER_GENES]
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "design.csv"), Path(scratch, "counts.csv")
        np.savetxt(files[0], design, delimiter=",")
        np.savetxt(files[1], counts[:, genes].toarray().T, fmt="%d", delimiter=",")
        slow = float(timed("Rscript", "-e", _GLMGAMPOI, *files, **ONE_THREAD).output) / len(genes)
    yield row("glmGamPoi, on the same covariates", slow / CELLS * 1e9, "ns per entry")
    yield row("built-in model: speed per core", slow / quick, "×", at_least=50)


def measure():
    adata = simulate(CELLS, GENES, means=(0.15, 10.0), causes={"excess": GENES // 4})
    with threadpool_limits(1):
        yield from _zinb(adata)
        yield from _builtin(adata)
