"""The report of pbmc3k: its size, the time to write it, and its answers in Chromium."""

import shutil
import statistics
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import SHARED, not_run, row, timed

# In a new process, so that the imports that only the page needs are counted.
_WRITE = """
import sys, time, zicheck
result = zicheck.load(sys.argv[1])
start = time.perf_counter()
from zicheck.report.page import report_html
report_html(result)
print(time.perf_counter() - start)
"""
# From the event to the end of the next painted frame.
_ACT = """async ([selector, value]) => {
  const target = document.querySelector(selector);
  const start = performance.now();
  const event = new Event(target.options ? "change" : "input");
  if (value === null) target.click();
  else Object.assign(target, { value }).dispatchEvent(event);
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""
_ACTIONS = {
    "search": [("#search", text) for text in ("A", "AR", "CD3E, MS4A1, LYZ", "ENSG", "")],
    "filter": [("#verdict", code) for code in ("no_excess", "cannot_tell", "")],
    "open a gene": [(f"#genes tbody tr:nth-child({n})", None) for n in range(1, 6)],
    "sort": [(f"#genes th:nth-child({n})", None) for n in (1, 2, 3, 5, 8)],
}
_REPEATS = 3


def measure():
    counts = SHARED / "data/real/pbmc3k.h5ad"
    if not counts.exists():
        yield not_run("report", "the public data in ../shared are absent")
        return
    with tempfile.TemporaryDirectory() as out:
        timed(sys.executable, "-m", "zicheck", counts, "--out", out)
        page = Path(out, "report.html")
        yield row("size, 32,738 genes", page.stat().st_size / 1e6, "MB", at_most=8)
        times = [float(timed(sys.executable, "-c", _WRITE, out).output) for _ in range(_REPEATS)]
        yield row("writing it, imports included", min(times), "s")
        if find_spec("playwright") and shutil.which("chromium"):
            yield from _in_chromium(page)
        else:
            yield not_run("in Chromium", "needs Chromium and playwright")


def _in_chromium(report):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        loads, times = [], {name: [] for name in _ACTIONS}
        for _ in range(_REPEATS):
            page = browser.new_page()
            page.goto(report.as_uri())
            page.wait_for_selector("body.drawn")
            loads.append(page.evaluate("performance.now()") / 1000)
            page.locator("#genes").scroll_into_view_if_needed()
            for name, actions in _ACTIONS.items():
                times[name].append(max(page.evaluate(_ACT, action) for action in actions))
            page.close()
    yield row("opening it, all figures drawn", statistics.median(loads), "s")
    for name, slowest in times.items():
        yield row(f"{name}: the slowest of some", statistics.median(slowest), "ms", at_most=200)
