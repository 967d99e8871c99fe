"""The pages as a reader meets them, in Chromium."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import zicheck
from tests.outputs.names import AWKWARD
from zicheck.outputs.names import printable
from zicheck.outputs.tsv import read_tsv

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a result's page, and at the end checks that it raised nothing and fetched nothing."""
    page, problems, requests = browser.new_page(), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(str(problem)))
    page.on("request", lambda request: requests.append(request.url))

    def visit(result=None, width=1280):
        if result is not None:
            result.save(tmp_path / "out")
        page.set_viewport_size({"width": width, "height": 900})
        page.goto((tmp_path / "out/report.html").as_uri())
        page.wait_for_selector("body.drawn")
        return page

    yield visit
    page.close()
    assert problems == []
    assert all(url.startswith((tmp_path.as_uri(), "blob:", "data:")) for url in requests)


def listed(page):
    return page.locator("#genes tbody td:first-child").all_text_contents()


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def drawn(page, figure, axis):
    page.wait_for_selector(f"#figure-{figure} .main-svg")
    traces = f"document.querySelector('#figure-{figure} .chart').data"
    return page.evaluate(f"{traces}.map((trace) => trace.{axis})")


def click_point(page, figure):
    """The first point of the series that is drawn last."""
    point = page.locator(f"#figure-{figure} .scatterlayer .trace").last.locator(".point").first
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    tip = page.locator(f"#figure-{figure} .hovertext").text_content()
    page.mouse.down()
    page.mouse.up()
    return tip


def test_search_puts_whole_names_first_and_takes_lists_and_ids(visit, tissue):
    page = visit(tissue)
    page.click("#genes th:has-text('Mean count')")
    page.fill("#search", "ar")
    assert listed(page)[0] == "AR"
    assert page.text_content("#position") == "1 to 20 of 120"
    page.fill("#search", "PAR1, ENSG00000000002 nothing;AR")
    assert sorted(listed(page)) == ["AR", "ARF2", "PAR1"]
    assert "Not found: nothing" in page.text_content("#position")


def test_the_table_sorts_filters_and_saves_all_that_matches(visit, tissue):
    page, genes = visit(tissue), tissue.genes.set_index("gene")
    page.select_option("#verdict", "excess")
    assert set(listed(page)) == set(genes.index[genes["verdict"] == "excess"])
    page.select_option("#verdict", "no_excess")
    for _ in range(2):
        page.click("#genes th:has-text('Observed zeros')")
    first = listed(page)
    page.click("#next")
    saved = read_tsv(downloaded(page, "#download")).set_index("gene")
    assert saved.index[:40].tolist() == first + listed(page)
    assert set(saved.index) == set(genes.index[genes["verdict"] == "no_excess"])
    assert saved["observed_zeros"].is_monotonic_decreasing
    columns = ["observed_zeros", "expected_zeros", "pi_high", "q"]
    wanted = genes.loc[saved.index, columns].astype(float)
    np.testing.assert_allclose(saved[columns].astype(float), wanted, rtol=1e-4)


def test_a_gene_opens_from_the_table_with_its_own_numbers(visit, tissue):
    page = visit(tissue)
    for gene in ("PAR7", "AR"):
        page.fill("#search", gene)
        page.click("#genes tbody button")
        counts = tissue.decoder_frequencies.query("gene == @gene")
        observed, expected = drawn(page, "gene-counts", "y")
        assert observed == counts["observed"].tolist()
        np.testing.assert_allclose(expected, counts["expected"], rtol=1e-4)
        donors = tissue.gene_groups.query("gene == @gene and by != 'library'")
        shares = drawn(page, "gene-groups", "x")[0][1:15]  # of 100 cells each
        np.testing.assert_allclose(shares, donors["observed_zeros"].astype(float))
    labels = page.locator("#figure-gene-groups .ytick").all_text_contents()
    assert len(set(labels)) == len(labels) == 1 + 14 + 1 + 5


def test_a_gene_opens_from_its_point_and_back_restores_each_step(visit, tissue):
    page = visit(tissue)
    page.fill("#search", "PAR1 PAR2")
    best = tissue.genes.query("verdict == 'excess'").nlargest(1, "lr")["gene"].item()
    assert click_point(page, "pi").startswith(f"{best} ENSG")
    page.wait_for_selector(f"#gene-name:has-text('{best}')")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector(f"#gene-name:has-text('{best}')")
    page.go_back()
    page.wait_for_selector("#gene", state="hidden")
    assert page.input_value("#search") == "PAR1 PAR2" and listed(page) == ["PAR1", "PAR2"]


def test_figures_and_group_tables_can_be_saved(visit, tissue):
    page = visit(tissue)
    assert "Mean count per cell" in downloaded(page, "#figure-pi [data-format=svg]").read_text()
    assert downloaded(page, "#figure-cells [data-format=png]").read_bytes().startswith(b"\x89PNG")
    donors = pd.read_csv(downloaded(page, ".table:has-text('By donor') .tools button"), sep="\t")
    groups = tissue.groups[tissue.groups["by"] == tissue.summary["within"]["by"]]
    assert donors["Observed zeros"].tolist() == groups["observed_zeros"].tolist()
    page.select_option("#figure-surplus select", "donor")
    np.testing.assert_allclose(drawn(page, "surplus", "x")[-1], groups["excess_points"], rtol=1e-4)


@pytest.mark.parametrize(("paper", "millimetres"), [("A4", 210), ("Letter", 216)])
def test_it_prints_whole(paper, millimetres, visit, tissue, tmp_path):
    page = visit(tissue)
    page.pdf(path=tmp_path / "page.pdf", format=paper)
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "page.pdf", "-"], text=True)
    best = tissue.genes.nlargest(1, "lr").iloc[0]
    (row,) = (line for line in text.splitlines() if best["alias"] in line)
    assert row.split()[-2:] == [f"{100 * best['pi_low']:.1f}–{best['pi_high']:.1%}", "<1e-12"]
    page.emulate_media(media="print")
    page.set_viewport_size({"width": int((millimetres - 28) * 96 / 25.4), "height": 900})
    assert too_wide(page) == []


def too_wide(page):
    return page.evaluate(
        """[...document.querySelectorAll("table, figure, .main-svg, p, h1, select")]
        .filter((each) => each.getBoundingClientRect().right > innerWidth + 1)
        .map((each) => each.outerHTML.slice(0, 100))"""
    )


def test_it_reads_on_a_phone(visit, tissue):
    page = visit(tissue, width=390)
    assert too_wide(page) == []
    assert page.is_visible("#genes th:has-text('95% interval')")
    page.click("#genes tbody button")
    assert drawn(page, "gene-groups", "x") and too_wide(page) == []
    page.click("#close")
    assert page.is_hidden("#gene")


def test_names_stay_text_on_the_page_in_its_charts_and_in_its_downloads(visit, awkward):
    page, names = visit(awkward), {printable(name) for name in AWKWARD}
    assert set(listed(page)) == names
    assert set(read_tsv(downloaded(page, "#download"))["gene"]) == names
    for button in ("#download", ".table:has-text('kind') .tools button"):
        first_fields = pd.read_csv(downloaded(page, button), sep="\t").iloc[:, 0]
        assert "'=1+1" in first_fields.tolist()
    page.fill("#search", AWKWARD[0])
    page.click("#genes tbody button")
    drawn(page, "gene-groups", "x")
    assert page.text_content("#gene-name").strip() == AWKWARD[0]
    labels = page.locator("#figure-gene-groups .ytick").all_text_contents()
    assert {"$\\kind$ <i>", "$\\notmath{$", "[bold]red[/nothing]"} <= set(labels)
    assert page.locator("img, i").count() == 0


def test_a_batchs_page_shows_failures_and_leads_to_each_report(visit, sample_data, tmp_path):
    (tmp_path / "empty.h5ad").touch()
    samples = {"a #1 <b>": sample_data / "clean.h5ad", "demo": sample_data / "demo.h5ad"}
    zicheck.batch(samples | {"lost": tmp_path / "empty.h5ad"}, out=tmp_path / "out")
    page = visit(width=390)
    assert "3 samples: 1 failed, 1 with a poor fit" in page.text_content("h1")
    assert "empty.h5ad" in page.text_content(".finding:has-text('lost')")
    assert str(tmp_path) not in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.click("table a:has-text('#1')")
    page.wait_for_selector("header.good:has-text('a #1 <b>')")
    page.go_back()
    page.wait_for_selector("body.drawn")
    assert click_point(page, "zeros") == "demo"
    page.wait_for_selector("header.bad .sample:has-text('demo')")
