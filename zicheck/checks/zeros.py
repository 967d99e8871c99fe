"""The decoder as given: tables and totals of observed against expected zeros."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from zicheck.checks.decoder_sums import AverageParameters, CellLikelihood
from zicheck.checks.zero_sums import HELD_OUT_PARTS, ZeroSums
from zicheck.maths.group_zeros import ENTRIES, RESIDUALS, UNCERTAIN, ZEROS
from zicheck.maths.nb import LEAST_ALPHA
from zicheck.maths.zero_law import ZeroLaw
from zicheck.maths.zero_tables import zero_moments
from zicheck.passes.groups import MEAN_BINS, Grouping, bin_numbers
from zicheck.passes.margins import Margins
from zicheck.passes.run import Run
from zicheck.passes.scan import Scanned

Columns = dict[str, Any]

_GENES_AT_ONCE = 2_048
_HISTOGRAM_BINS = 30


def discrepancy(observed: np.ndarray, expected: np.ndarray, variance: np.ndarray) -> Columns:
    spread = np.sqrt(np.where(variance > 0, variance, np.nan))
    return {
        "observed_zeros": observed.astype(np.int64),
        "expected_zeros": expected,
        "variance": variance,
        "d0": (observed - expected) / spread,
    }


def replicate_summary(replicates: np.ndarray, observed: np.ndarray) -> Columns:
    """For replicates [units, number]: the central 95% range, and the plus-one tails."""
    number = replicates.shape[1]
    ordered = np.sort(replicates, axis=1)
    outside = int(0.025 * number)
    return {
        "sim_low": ordered[:, outside],
        "sim_high": ordered[:, -1 - outside],
        "sim_upper_tail": (1 + (replicates >= observed[:, None]).sum(axis=1)) / (1 + number),
        "sim_lower_tail": (1 + (replicates <= observed[:, None]).sum(axis=1)) / (1 + number),
    }


def _joined(parts: Iterable[Columns]) -> Columns:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _zero_columns(
    run: Run,
    simulated: bool,
    tables: np.ndarray,
    observed: np.ndarray,
    entries: np.ndarray | int,
    posterior_replicates: np.ndarray,
    stream: int,  # of random numbers
) -> tuple[Columns, np.ndarray]:
    """The columns for some tables of P(0), and the last batch of replicates drawn for them."""
    columns = discrepancy(observed, *zero_moments(tables))
    columns["excess_points"] = 100 * (observed - columns["expected_zeros"]) / np.maximum(entries, 1)
    if run.draws:
        tails, batches = np.full((2, len(tables)), np.nan), iter([posterior_replicates.T])
    else:
        law, rng = ZeroLaw(tables), np.random.default_rng([run.options.seed, stream])
        tails, batches = np.array(law.tails(observed)), law.replicates(run.options.replicates, rng)
    columns["exact_upper_tail"], columns["exact_lower_tail"] = tails
    replicates, parts, done = posterior_replicates.T, [], 0
    for replicates in batches if simulated else ():
        parts.append(replicate_summary(replicates, observed[done : done + len(replicates)]))
        done += len(replicates)
    return columns | (_joined(parts) if parts else {}), replicates


@dataclass(frozen=True)
class ZeroChecks:
    run: Run
    scanned: Scanned
    gene_columns: Columns
    whole_table: np.ndarray  # of P(0) over all entries

    @classmethod
    def of(cls, run: Run, scanned: Scanned) -> Self:
        """Checks the genes right away, so that the genes' large tables need not be kept."""
        sums, observed = scanned[ZeroSums], run.cells - scanned.margins.nonzeros[run.genes]

        def check(start: int) -> tuple[Columns, np.ndarray]:
            some = slice(start, start + _GENES_AT_ONCE)
            tables, drawn = sums.gene_tables(some), sums.gene_replicates[:, some]
            columns, _ = _zero_columns(
                run, sums.simulated, tables, observed[some], run.cells, drawn, 2 + start
            )
            return columns, tables.sum(axis=0)

        starts = range(0, len(observed), _GENES_AT_ONCE)
        columns, tables = zip(*run.local(check, starts), strict=True)
        kept = (*scanned.without(ZeroSums).accumulators, sums.without_gene_tables())
        whole_table = np.sum(tables, axis=0, keepdims=True)
        return cls(run, Scanned(scanned.margins, kept), _joined(columns), whole_table)

    @property
    def sums(self) -> ZeroSums:
        return self.scanned[ZeroSums]

    @property
    def margins(self) -> Margins:
        return self.scanned.margins

    @property
    def average(self) -> AverageParameters:
        return self.scanned[AverageParameters]

    @cached_property
    def groupings(self) -> tuple[Grouping, ...]:
        edges = self.sums.library_edges
        library = () if edges is None else (bin_numbers("library", self.margins.library, edges),)
        return (*library, *self.sums.annotations)

    def genes(self) -> Columns:
        run, sums = self.run, self.sums
        return {
            "gene": run.dataset.genes[run.genes],
            **self.gene_columns,
            "expected_zeros_from_average": run.cells * self._zero_at_average(),
            "total_counts": self.margins.totals[run.genes].astype(np.int64),
            "expected_counts": sums.expected_counts,
        }

    def _zero_at_average(self) -> np.ndarray:
        alpha, pi = self.average.alpha, self.average.pi
        mean = self.sums.expected_counts / self.run.cells / np.maximum(1 - pi, 1e-100)
        alpha = np.maximum(alpha, LEAST_ALPHA)
        return pi + (1 - pi) * np.exp(-np.log1p(alpha * mean) / alpha)

    def _group_checks(self, groups: np.ndarray) -> Columns:
        sums, tables = self.sums.groups.sums[groups].T, self.sums.groups.tables(groups)
        drawn, simulated = self.sums.group_replicates[:, groups], self.sums.simulated
        return {
            "entries": sums[ENTRIES].astype(np.int64),
            **_zero_columns(self.run, simulated, tables, sums[ZEROS], sums[ENTRIES], drawn, 1)[0],
            "mean_residual": sums[RESIDUALS] / np.where(sums[UNCERTAIN], sums[UNCERTAIN], np.nan),
        }

    def groups(self) -> Columns:
        first = self.sums.first_mean_bin
        numbers = np.r_[first : first + len(MEAN_BINS), : self.sums.cell_groups]
        labels = np.array([("mean", name) for name in MEAN_BINS] + self._labels(), dtype=object)
        used = self.sums.groups.sums[numbers, ENTRIES] > 0
        by, group = labels[used].T
        return {"by": by, "group": group, **self._group_checks(numbers[used])}

    def _labels(self) -> list[tuple[str, str]]:
        return [(grouping.by, name) for grouping in self.groupings for name in grouping.names]

    def gene_sums(self, grouping: Grouping) -> np.ndarray:
        """Observed zeros, expected zeros and variance, each [the grouping's groups, genes]."""
        first = [by for by, _ in self._labels()].index(grouping.by)
        return self.sums.gene_groups[:, first : first + len(grouping.names)]

    def gene_groups(self) -> pd.DataFrame:
        """It can have tens of millions of rows, so its columns are made once and never copied."""
        genes = self.run.dataset.genes[self.run.genes]
        by, group = np.array(self._labels(), dtype=object).T
        columns = discrepancy(*(sums.T.flatten() for sums in self.sums.gene_groups))
        observed = columns["observed_zeros"]
        columns["observed_zeros"] = pd.arrays.IntegerArray(observed, np.zeros(len(observed), bool))
        names = {
            "gene": np.repeat(genes, len(by)),
            "by": np.tile(by, len(genes)),
            "group": np.tile(group, len(genes)),
        }
        texts = {name: pd.Series(each, dtype=object, copy=False) for name, each in names.items()}
        return pd.DataFrame(texts | columns, copy=False)

    def cells(self) -> Columns:
        cells, held_out = self.scanned[CellLikelihood], self.run.dataset.held_out.cells
        unknown = pd.arrays.BooleanArray(*np.ones((2, self.run.cells), bool))
        return {
            "cell": self.run.dataset.cells,
            "library": self.margins.library,
            **discrepancy(cells.observed_zeros, *self.sums.groups.cell_moments),
            "loglik": cells.loglik,
            "held_out": unknown if held_out is None else held_out,
        }

    def totals(self, genes: Columns) -> dict[str, Any]:
        """The summary's `zeros`, `simulation`, `loglik_per_cell` and `held_out`."""
        drawn = self.sums.gene_replicates.sum(axis=1, keepdims=True)
        observed = genes["observed_zeros"].sum(keepdims=True)
        entries = self.run.cells * len(self.run.genes)
        total, replicates = _zero_columns(
            self.run, self.sums.simulated, self.whole_table, observed, entries, drawn, 0
        )
        total["entries"] = [entries]
        from_average = genes["expected_zeros_from_average"].sum()
        summary: dict[str, Any] = {
            "zeros": _zeros(total, 0) | {"expected_from_average": from_average}
        }
        if self.sums.simulated:
            keys = ("low", "high", "upper_tail", "lower_tail")
            summary["simulation"] = {
                "replicates": replicates.size,
                **{key: total[f"sim_{key}"][0] for key in keys},
                "histogram": _histogram(replicates[0]),
            }
        likelihood = self.scanned.get(CellLikelihood)
        if likelihood:
            summary["loglik_per_cell"] = likelihood.loglik.mean()
        if unit := self.run.dataset.held_out.unit:
            parts = self._group_checks(self.sums.cell_groups + np.arange(len(HELD_OUT_PARTS)))
            summary["held_out"] = {
                **{name: _zeros(parts, row) for row, name in enumerate(HELD_OUT_PARTS)},
                "unit": unit,
            }
            for row, name in enumerate(HELD_OUT_PARTS if likelihood else ()):
                summary["held_out"][name]["loglik_per_cell"] = self._part_loglik(row, parts)
        return summary

    def _part_loglik(self, part: int, parts: Columns) -> float | None:
        """Per cell; for held-out entries, per as many entries as a cell has."""
        likelihood, held_out = self.scanned[CellLikelihood], self.run.dataset.held_out.cells
        if not (entries := parts["entries"][part]):
            return None
        if held_out is not None:
            return likelihood.loglik[held_out == part].mean()
        held = float(likelihood.of_held_out_entries)
        return (
            (held if part else float(likelihood.loglik.sum()) - held)
            / entries
            * len(self.run.genes)
        )


def _zeros(columns: Columns, row: int) -> dict[str, Any]:
    names = ["entries", "observed_zeros", "expected_zeros", "variance", "d0", "excess_points"]
    names += ["exact_upper_tail", "exact_lower_tail"]
    return {name.removesuffix("_zeros"): columns[name][row] for name in names}


def _histogram(totals: np.ndarray) -> dict[str, np.ndarray]:
    width = np.ceil((np.ptp(totals) + 1) / _HISTOGRAM_BINS)  # whole, so that bins are alike
    edges = np.arange(totals.min() - 0.5, totals.max() + width, width)
    return {"edges": edges, "counts": np.histogram(totals, edges)[0]}
