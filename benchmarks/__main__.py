"""`python -m benchmarks [PART...]`: each figure beside its limit. Exits 1 on a miss."""

import importlib
import sys

PARTS = (
    "scan",
    "atlas",
    "counts_alone",
    "startup",
    "report",
    "tables",
    "batches",
    "fits",
    "posterior",
    "retraining",
    "sweep",
)

missed = False
for part in sys.argv[1:] or PARTS:
    module = importlib.import_module(f"benchmarks.{part}")
    print(f"\n{module.__doc__.splitlines()[0]}", flush=True)
    for row in module.measure():
        value = "" if row["value"] is None else f"{row['value']:,.{0 if row['value'] > 99 else 2}f}"
        target = f"  ({row['target']}{'' if row['passed'] else ': MISSED'})" * bool(row["target"])
        print(f"  {row['name']:<62}{value:>9} {row['unit']}{target}", flush=True)
        missed |= not row["passed"]
sys.exit(missed)
