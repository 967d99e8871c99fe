"""Time and memory as the cells grow, compressed input, and counts alone."""

from benchmarks.harness import USUAL, row, simulated, zicheck


def measure():
    small = zicheck("check", simulated("usual-100k", 100_000, 2_000, **USUAL), repeats=2)
    large = zicheck("check", simulated("usual-1m", 1_000_000, 2_000, **USUAL))
    yield row("check, 100,000 × 2,000", small.seconds, "s")
    yield row("check, 1,000,000 × 2,000", large.seconds, "s")
    yield row("ten times the cells", large.seconds / small.seconds, "× the time", at_most=11)
    yield row("check, 1,000,000 × 2,000: peak memory", large.megabytes, "MB", at_most=1_000)

    idle = zicheck("check", "sample_data/demo.h5ad").megabytes
    tight = zicheck(
        "check", simulated("usual-100k", 100_000, 2_000, **USUAL), "--max-memory", "256M"
    )
    yield row(
        "--max-memory 256M: peak above a tiny run's", tight.megabytes - idle, "MB", at_most=256
    )

    path = simulated("gzip-200k", 200_000, 2_000, compression="gzip", **USUAL)
    for command in ("d0", "check"):
        one, two = (zicheck(command, path, "--threads", n, repeats=2).seconds for n in (1, 2))
        yield row(f"{command}, gzip, 200,000 × 2,000, two cores", two, "s")
        yield row(f"{command}, gzip: two cores against one", one / two, "×", at_least=1.6)

    scenario = USUAL | {"means": (1e-5, 2.0)}
    alone = zicheck("check", simulated("counts-100k", 100_000, 20_000, decoder=False, **scenario))
    yield row("counts alone, 100,000 × 20,000", alone.seconds, "s")
    yield row("counts alone, 100,000 × 20,000: peak memory", alone.megabytes, "MB", at_most=2_000)
