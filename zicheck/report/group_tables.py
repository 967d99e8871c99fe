"""The page's tables of groups: every group, with its size, its surplus and its genes."""

import numpy as np
import pandas as pd

from zicheck.outputs import wording
from zicheck.outputs.answers import familiar_names, special_groups
from zicheck.outputs.wording import amount, number, signed
from zicheck.report.gene_details import by_gene_and_group, cell_groups
from zicheck.report.parts import Field, Table
from zicheck.result import ResultData

_NAMED_GENES = 4
_CLEAR_D0 = 3
_HEADER = (
    *("<Group", "Cells", "Observed zeros", "Expected zeros", "Surplus (points)"),
    *("Genes with extra zeros", "<Which"),
)
_MINOR = ("Observed zeros", "Expected zeros", "<Which", "<Extra zeros")


def genes_within(result: ResultData, genes: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each group of --within, the rows of the page's `genes` that are in excess there."""
    if "within" not in result.tables:
        return {}
    within = result.tables["within"]
    excess = within[within["verdict"] == "excess"].sort_values("lr", ascending=False)
    named = genes["gene"].drop_duplicates()
    rows = named.index[pd.Index(named).get_indexer(excess["gene"])].to_numpy()
    places = excess.groupby("group", sort=False, observed=True).indices
    return {name: rows[places.get(name, [])] for name in result.summary["within"]["groups"]}


def group_tables(
    result: ResultData, genes: pd.DataFrame, order: np.ndarray, within: dict[str, np.ndarray]
) -> list[Table]:
    """`genes` holds the rows `order` of the result's table. Annotations come before depth."""
    tables, summary = [], result.summary
    for by, groups in cell_groups(result).items():
        judged = by == summary.get("within", {}).get("by")
        found = within if judged else _with_surplus(result, by, order)
        named = np.unique([row for its in found.values() for row in its[:_NAMED_GENES]])
        names = dict(zip(named, familiar_names(genes.loc[named]), strict=True))
        rows: list[list[str | Field]] = []
        for group in groups.to_dict("records"):
            name, its_genes = group["group"], found.get(group["group"], order[:0])
            first = [(int(row), names[row]) for row in its_genes[:_NAMED_GENES]]
            rest = len(its_genes) - len(first)
            special = judged and name in special_groups(summary)
            rows.append(
                [
                    Field(name, tone="warning" * special),
                    *(number(group["cells"]), number(group["observed_zeros"])),
                    *(amount(group["expected_zeros"]), signed(group["excess_points"])),
                    number(len(its_genes)),
                    Field(f"and {rest:,} more" * bool(rest), genes=first),
                ]
            )
            if judged:
                verdict = wording.verdict_in_words(summary["within"]["groups"][name]["verdict"])
                rows[-1].append(f"stands out; {verdict}" if special else verdict)
        note = (
            "Each group was judged on its own cells. A larger group shows more genes, so compare "
            "groups only where one is said to stand out."
            if judged
            else "The genes are those with extra zeros over all cells that have a clear surplus "
            f"in this group (D0 above {_CLEAR_D0})."
        )
        header = [*_HEADER, *["<Extra zeros"] * judged]
        if not judged and (by == "library" or not any(map(len, found.values()))):
            header, rows, note = header[:-2], [row[:-2] for row in rows], ""
        tables.append(
            Table(f"By {wording.annotation_title(by)}", header, rows, [note] * bool(note), _MINOR)
        )
    return tables


def _with_surplus(result: ResultData, by: str, order: np.ndarray) -> dict[str, np.ndarray]:
    if "gene_groups" not in result.tables:
        return {}
    excess = order[: result.summary["gene_verdicts"]["excess"]]
    clear = by_gene_and_group(result, excess, by, "d0") > _CLEAR_D0
    return {str(name): np.flatnonzero(column) for name, column in clear.items()}
