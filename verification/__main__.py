"""The calibration and power study: python -m verification [PART ...]"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context

from verification import (
    ablation,
    binning,
    blind_spots,
    builtin_means,
    causes,
    coverage,
    false_calls,
    likelihood,
    location,
    planted,
    power,
    scvi_likelihoods,
    scvi_retraining,
    shape,
    stability,
)
from verification.study import Study
from zicheck.options import Options

PARTS = {
    "false_calls": false_calls.measure,
    "coverage": coverage.measure,
    "planted": planted.measure,
    "stability": stability.measure,
    "ablation": ablation.measure,
    "causes": causes.measure,
    "likelihood": likelihood.measure,
    "shape": shape.measure,
    "cells": location.measure_cells,
    "groups": location.measure_groups,
    "builtin_means": builtin_means.measure,
    "binning": binning.measure,
    "power": power.measure,
    "blind_spots": blind_spots.measure,
    "scvi": scvi_retraining.measure,
    "scvi_likelihoods": scvi_likelihoods.measure,
    "scvi_panels": scvi_retraining.measure_panels,
}


def _arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m verification", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (all)")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual data sets (1)")
    parser.add_argument("--seed", type=int, default=0, help="of every part (0)")
    parser.add_argument("--jobs", type=int, default=Options().cores, help="processes (all cores)")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    if arguments.jobs < 1 or arguments.seed < 0 or not arguments.share > 0:
        parser.error("--jobs and --share must be positive, and --seed not negative")
    return arguments


def _line(row: dict) -> str:
    outcome = "MISSED" if not row["passed"] else "ok" if row["target"] else ""
    return "{name:<68} {value:>8.4g} {unit:<26} {target:<14} ".format(**row) + outcome


def main(argv: list[str] | None = None) -> int:
    arguments, rows = _arguments(argv), []
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        study = Study(arguments.share, seed=arguments.seed, map=pool.map)
        for part in arguments.parts or PARTS:
            print(f"\n{part}", flush=True)
            if part.startswith("scvi") and not find_spec("scvi"):
                print("NOT RUN: it needs scvi-tools (make install-all).")
                continue
            measured = PARTS[part](study)
            print("\n".join(_line(row).rstrip() for row in measured), flush=True)
            rows += measured
    missed = sum(not row["passed"] for row in rows)
    print(f"\n{missed} of {sum(bool(row['target']) for row in rows)} limits missed.")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
