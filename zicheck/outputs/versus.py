"""The text and the tables of `versus`."""

from typing import Any

import pandas as pd

from zicheck.outputs import wording
from zicheck.outputs.sections import ZERO_HEADER, Section, gains_table, zero_fields, zero_parts
from zicheck.outputs.wording import FAMILY_NAMES, number

Comparison = dict[str, Any]

PARTS = {"held_out": "held-out cells", "training": "training cells", "all": "all cells"}
_PAIR = ("first", "second")


def ranking_table(comparison: Comparison) -> pd.DataFrame:
    return pd.DataFrame(comparison["ranking"]).assign(ranked_on=comparison["ranked_on"])


def versus_table(comparison: Comparison) -> pd.DataFrame:
    """The ranking; or for two runs, a row for each part of the cells, held-out ones first."""
    if "loglik" not in comparison:
        return ranking_table(comparison)
    rows = []
    for part, difference in comparison["loglik"].items():
        rows.append({"part": part, **difference})
        for name, run in zip(_PAIR, comparison["runs"], strict=True):
            zeros = run["zeros"] if part == "all" else (run.get("held_out") or {}).get(part) or {}
            for key in ("observed", "expected", "excess_points", "d0"):
                rows[-1][f"{name}_{key}"] = zeros.get(key)
    rows[-1] |= comparison["split"] or {}
    return pd.DataFrame(rows)


def versus_sections(comparison: Comparison) -> list[Section]:
    is_pair = "loglik" in comparison
    lines = [*_split_in_words(comparison), comparison["caution"]]
    return [
        *_recommendation(comparison),
        Section(_leader(comparison), lines),
        *(_pair(comparison) if is_pair else [_ranking(comparison)]),
    ]


def _recommendation(comparison: Comparison) -> list[Section]:
    if not (likelihood := comparison["likelihood"]):
        return []
    lines = [
        f"Each likelihood was refitted on the same means, those of {likelihood['means_of']}, so "
        "that none gains from a luckier training."
    ]
    if not likelihood["decisive"]:
        lines.append("The choice is close, or the data are too few to be sure.")
    title = f"Use the {FAMILY_NAMES[likelihood['recommended']]}: {likelihood['setting']}"
    return [Section(title, lines), *gains_table(comparison)]


def _pair_labels(comparison: Comparison) -> dict[str, str]:
    return {
        place: f"{place} ({FAMILY_NAMES[run['decoder']['family']]})"
        for place, run in zip(_PAIR, comparison["runs"], strict=True)
    }


def _leader(comparison: Comparison) -> str:
    if "better" not in comparison:
        best = comparison["best"]
        return f"{best} predicts held-out cells best" if best else "No run is shown to predict best"
    if not comparison["better"]:
        return "Neither run is shown to predict better"
    title = f"The {_pair_labels(comparison)[comparison['better']]} run predicts better"
    if split := comparison["split"]:
        sign = 1 if comparison["better"] == "second" else -1
        if sign * split["from_means"] > abs(split["from_likelihood"]):
            return f"{title} on held-out cells, mainly through its means"
    return f"{title} on held-out cells"


def _split_in_words(comparison: Comparison) -> list[str]:
    if not (split := comparison.get("split")):
        return []
    return [
        f"Over all cells, second minus first is {sum(split.values()):+.2f} in log-likelihood per "
        f"cell: {split['from_means']:+.2f} from the means, and {split['from_likelihood']:+.2f} "
        "from the likelihood and its parameters."
    ]


def _pair(comparison: Comparison) -> list[Section]:
    labels, lines, zeros = _pair_labels(comparison), [], []
    for place, name, run in zip(_PAIR, comparison["names"], comparison["runs"], strict=True):
        lines.append(f"{place.capitalize()}: {name}. {wording.decoder_used(run)}")
        if run.get("verdict"):
            genes = wording.counted(run["gene_verdicts"]["excess"], "gene")
            lines[-1] += f" Verdict: {run['verdict']} ({genes} with an excess)."
        zeros += [
            [part, labels[place], *zero_fields(values)] for part, values in zero_parts(run).items()
        ]
    zeros.sort(key=lambda row: ("held-out", "training", "all").index(row[0].split()[0]))
    differences = [
        [PARTS[name], number(part["cells"]), *_difference(part)]
        for name, part in comparison["loglik"].items()
    ]
    return [
        Section(lines=lines),
        Section(
            "Log-likelihood per cell, second minus first",
            header=["<", "cells", "difference", "standard error"],
            rows=differences,
            notes=["A positive difference favours the second run."],
        ),
        Section("Zeros", (), ["<", "<run", *ZERO_HEADER], zeros, [wording.DIAGNOSTIC]),
    ]


def _difference(row: dict[str, Any]) -> list[str]:
    return [number(row["difference"], "+.3f"), number(row["standard_error"], ".3f")]


def _ranking(comparison: Comparison) -> Section:
    ranking = comparison["ranking"]
    rows = [
        [
            row["name"],
            FAMILY_NAMES[row["family"]],
            *_difference(row),
            *(number(row[key], "+.2f") for key in ("from_means", "from_likelihood")),
            row["decoder_fit"] or "",
        ]
        for row in ranking
    ]
    cells = f"{number(ranking[0]['cells'])} {PARTS[comparison['ranked_on']].removeprefix('all ')}"
    return Section(
        f"Log-likelihood per cell, minus the best run's, on {cells}",
        header=[
            *("<run", "<likelihood", "difference", "standard error"),
            *("from means", "from likelihood", "<fit"),
        ],
        rows=rows,
        notes=["The parts from the means and from the likelihood are over all cells."],
    )
