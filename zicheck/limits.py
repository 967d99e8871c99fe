"""Stated limits, well above real use. Input past one is refused before any large allocation."""

MAX_CELLS = 200_000_000
MAX_GENES = 1_000_000
MAX_COUNT = 2**31 - 1
MAX_GROUPS = 1_000  # of one annotation
MAX_COVARIATE_COLUMNS = 200
MAX_REPLICATES = 100_000
MAX_THREADS = 1_024
DEFAULT_MEMORY = 4 * 2**30
MIN_MEMORY = 64 * 2**20
