"""Damaged cells, unused annotations and special groups: found when there, and only then."""

import numpy as np
import pandas as pd
from anndata import AnnData

from verification.populations import Population, log_uniform
from verification.study import MODELS, Study, check, row, share_row

LOSS, DAMAGED_SHARE = 0.3, 0.1
BACKGROUNDS = ("plain NB", "heavy tails", "rare cell types", "even loss of 10%")
LEAST_FOUND, MOST_FLAGGED, MOST_FALSE_HINTS = 0.95, 0.005, 0.02


def damaged_cells(case: tuple[str, str, float, int], rng: np.random.Generator) -> pd.DataFrame:
    """The stored means know no rare type, and follow each cell's total as a trained model's do."""
    background, model, share, genes = case
    cells = Population.drawn(rng, 2_000, log_uniform(rng, (0.1, 20), genes), thetas=(2, 30))
    factor = np.ones(cells.mean.shape)
    if background == "heavy tails":
        factor = cells.noise(0.5) * cells.outliers(0.001)
    if background == "rare cell types":
        factor[:40] = np.where(rng.random(genes) < 0.3, 0.02, 1)  # some genes are off
        factor[40:60] = rng.lognormal(-0.5, 1, genes)  # every gene differs
    damaged = rng.random(2_000) < share
    damaged[:60] = False
    counts = cells.counts(factor) * cells.kept(LOSS * damaged[:, None])
    counts *= cells.kept(0.1 * (background == "even loss of 10%"))
    means = cells.mean * (counts.sum(axis=1) / cells.mean.sum(axis=1))[:, None]
    verdict = check(cells.observed(counts, means), model=MODELS[model]).cells.verdict
    return pd.DataFrame({"damaged": damaged, "flagged": verdict == "excess"})


def measure_cells(study: Study) -> list[dict]:
    rows = []
    for background in BACKGROUNDS:
        for model in MODELS:
            name = f"{background}, {model}"
            some, none = (
                pd.concat(study.repeat(damaged_cells, (background, model, share, 600), times))
                for share, times in ((DAMAGED_SHARE, 4), (0.0, 2))
            )
            found = some.flagged[some.damaged]
            rows.append(share_row(f"{name}: found", found, "damaged cells", least=LEAST_FOUND))
            rows.append(_flagged(f"{name}: flagged beside them", some.flagged[~some.damaged]))
            rows.append(_flagged(f"{name}: flagged with no damage", none.flagged))
    for genes in (200, 100):
        case = ("plain NB", "counts alone", DAMAGED_SHARE, genes)
        cells = pd.concat(study.repeat(damaged_cells, case, 4))
        found = cells.flagged[cells.damaged]
        rows.append(share_row(f"only {genes} genes: found", found, "damaged cells"))
    return rows


def _flagged(name: str, flagged: pd.Series) -> dict:
    unit, target = f"% of {len(flagged):,} sound cells", f"at most {MOST_FLAGGED:.1%}"
    return row(name, 100 * flagged.mean(), unit, target, flagged.mean() <= MOST_FLAGGED)


def _with_excess(rng: np.random.Generator, lost: np.ndarray) -> AnnData:
    """1,500 cells and 60 genes, of which the first 8 lose the entries marked in `lost`."""
    levels = np.r_[log_uniform(rng, (3, 10), 8), log_uniform(rng, (0.3, 10), 52)]
    cells = Population.drawn(rng, 1_500, levels, thetas=(2, 30))
    counts = cells.counts()
    counts[:, :8] *= ~lost
    return cells.observed(counts)


def hint(case: str, rng: np.random.Generator) -> str | None:
    """The annotation that is named, of 30 unrelated ones and perhaps the donor."""
    donor = rng.integers(12, size=1_500)
    off = np.argsort(rng.random((12, 8)), axis=0) < 3  # each gene is off in a quarter of them
    adata = _with_excess(rng, off[donor] if case == "donor" else rng.random((1_500, 8)) < 0.25)
    for number in range(10):
        adata.obs[f"labels{number}"] = rng.integers(2 + 5 * number, size=1_500).astype(str)
        adata.obs[f"uneven{number}"] = rng.geometric(0.08 * (number + 1), 1_500)
        adata.obs[f"number{number}"] = rng.normal(size=1_500)
    adata.obs["donor"] = donor.astype(str)
    return (check(adata).summary["unused_annotation"] or {}).get("name")


def special(case: tuple[str, int], rng: np.random.Generator) -> list[str]:
    """The groups that are called special, in the summary or by a finding."""
    kind, groups = case
    group = rng.integers(groups, size=1_500)
    pi = {
        "an excess in all groups": np.full(1_500, 0.1),
        "a faint excess in all groups": np.full(1_500, 0.02),
        "a few cells lose much": 0.9 * (rng.random(1_500) < 0.02),
        "an excess in one group": 0.3 * (group == 0),
    }[kind]
    adata = _with_excess(rng, rng.random((1_500, 8)) < pi[:, None])
    adata.obs["group"] = group.astype(str)
    result = check(adata, within="group")
    named = result.summary["within"]["special"]
    return named or [found.code for found in result.findings if found.code == "group_misfit"]


def measure_groups(study: Study) -> list[dict]:
    false = [name is not None for name in study.repeat(hint, "unrelated", 200)]
    true = [name == "donor" for name in study.repeat(hint, "donor", 20)]
    rows = [
        share_row("a false unused_annotation", false, "data sets", most=MOST_FALSE_HINTS),
        share_row("the donor is named", true, "data sets", least=0.9),
    ]
    kinds = ("an excess in all groups", "a faint excess in all groups", "a few cells lose much")
    cases = [(kind, groups) for kind in kinds for groups in (2, 8)]
    false = [bool(named) for case in cases for named in study.repeat(special, case, 17)]
    true = [named == ["0"] for named in study.repeat(special, ("an excess in one group", 8), 20)]
    return [
        *rows,
        share_row("a group of random cells is special", false, "data sets", most=0.02),
        share_row("the one group with an excess is named", true, "data sets", least=0.9),
    ]
