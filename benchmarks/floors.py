"""The limits of the parts scan, atlas, counts_alone and startup.

Each lies somewhat short of what was measured, so that a miss means that something got slower or
larger. Ratios compare two programs in the same run.
"""

FLOORS = {
    # scan
    "11% positive: d0 against 0.1.0": {"at_least": 1.35},
    "11% positive: d0 against the script": {"at_least": 3.8},
    "11% positive: check against 0.1.0": {"at_least": 1},
    "11% positive: check against the script": {"at_least": 1.35},
    "30% positive: d0 against 0.1.0": {"at_least": 1.35},
    "30% positive: d0 against the script": {"at_least": 3.5},
    "30% positive: check against 0.1.0": {"at_least": 1.1},
    "30% positive: check against the script": {"at_least": 1.25},
    "500 replicates against NumPy's draws": {"at_least": 500},
    # atlas
    "ten times the cells": {"at_most": 11},
    "check, 1,000,000 × 2,000: peak memory": {"at_most": 1_000},
    "--max-memory 256M: peak above a tiny run's": {"at_most": 256},
    "the same with 500 groups": {"at_most": 256},
    "d0, gzip: two cores against one": {"at_least": 1.4},
    "check, gzip: two cores against one": {"at_least": 1.4},
    "counts alone, 100,000 × 20,000: peak memory": {"at_most": 2_000},
    # counts_alone
    "14,000 × 14,000: speed against scanpy": {"at_least": 0.9},
    "Xenium brain: speed against scanpy": {"at_least": 1.5},
    "--within, 8 groups: time over a plain run's": {"at_most": 2},
    "300 × 28,000: peak memory": {"at_most": 600},
    # startup
    "first check of pbmc, which compiles: against 0.1.0": {"at_least": 0.35},
    "check of pbmc, 3,774 × 1,126: against 0.1.0": {"at_least": 0.8},
    "counts alone, pbmc3k, 2,700 × 32,738: against 0.1.0": {"at_least": 0.95},
}
