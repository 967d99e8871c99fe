import json
import re
import shutil
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import zicheck
from tests.outputs.names import AWKWARD
from zicheck.outputs import wording
from zicheck.report import plots
from zicheck.report.page import report_html
from zicheck.simulator import simulate


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)

    def gene_columns(self):
        return json.loads(next(text for text in self.texts if text.startswith('[{"heading"')))


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_page_is_offline_and_opens_with_the_verdict(checked):
    with matplotlib.rc_context({"text.usetex": True}):  # a user's settings do not reach it
        html = report_html(checked)
    page = Page(html)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert wording.headline(checked.summary) in re.search("<h1>(.*)</h1>", html)[1]
    assert html.index("What to do next") < html.index("<svg")
    leading = len(checked.summary["assessment"]["leading_genes"])
    assert page.tags.count("svg") == 3 + checked.groups["by"].nunique() + leading
    assert sorted(page.gene_columns()[0]["values"]) == sorted(checked.genes["gene"])


def test_names_stay_text_in_the_page_and_the_notebook(awkward):
    page, notebook = Page(report_html(awkward)), Page(awkward._repr_html_())
    assert not {"img", "i"} & {*page.tags, *notebook.tags}
    assert page.tags.count("script") == 2
    assert "$\\notmath{$" in page.texts  # as a plot's label
    assert AWKWARD[0] in page.gene_columns()[0]["values"]
    assert any(AWKWARD[0] in text for text in notebook.texts)


def test_the_page_stays_small_with_many_genes_and_groups(checked):
    rng = np.random.default_rng(0)
    genes = checked.genes.sample(30_000, replace=True, random_state=0, ignore_index=True)
    genes["gene"] = [f"ENSG{number:011}" for number in range(len(genes))]
    genes["expected_zeros"] = rng.uniform(0, checked.summary["input"]["cells"], len(genes))
    donors = checked.groups.sample(200, replace=True, random_state=0).assign(by="donor")
    groups = pd.concat([checked.groups, donors], ignore_index=True)
    html = report_html(zicheck.Result(checked.summary, {"genes": genes, "groups": groups}))
    assert len(html.encode()) < 5e6
    assert f"the {plots.MAX_GROUPS} furthest of 200 groups" in html


@pytest.mark.parametrize("level", [3.0, 0.02])
def test_a_single_gene_gets_a_page_tested_or_not(level):
    html = report_html(zicheck.check(simulate(300, 1, means=(level, level))))
    assert ("No gene had enough counts" in html) == (level < 0.1)


def test_the_gene_plot_shows_each_genes_share_of_zeros(checked, ax):
    assert zicheck.pl.zeros(checked, ax=ax) is ax
    points = np.vstack([line.get_xydata() for line in ax.lines[1:]])
    zeros = checked.genes[["expected_zeros", "observed_zeros"]].to_numpy(float)
    shares = 100 * zeros / len(checked.cells)
    np.testing.assert_allclose(np.sort(points, axis=0), np.sort(shares, axis=0))


def test_a_dot_lies_in_its_band_where_the_zeros_lie_in_the_replicates(checked, ax):
    band, _, dots = zicheck.pl.residuals(checked, by="mean", ax=ax).lines
    low, high, _ = band.get_xdata().reshape(-1, 3).T
    rows = checked.groups.query("by == 'mean' and entries > 0")
    inside = rows["observed_zeros"].between(rows["sim_low"], rows["sim_high"])
    assert ((low - 1e-9 <= dots.get_xdata()) & (dots.get_xdata() <= high + 1e-9)).tolist() == [
        *inside
    ]
    assert [text.get_text() for text in ax.texts] == rows["group"].tolist()


def test_rootogram_bars_hang_from_the_expected_root(checked, ax):
    zero_bars = zicheck.pl.rootogram(checked, ax=ax).patches[0].get_path().vertices
    first = checked.frequencies.iloc[0]
    top = np.sqrt(first["poisson"])
    np.testing.assert_allclose(zero_bars[:2, 1], [top - np.sqrt(first["observed"]), top])


def test_the_observed_total_and_pi_are_drawn_in_percent(checked):
    left, right = Figure().subplots(2)
    mark = zicheck.pl.replicates(checked, ax=left).lines[0].get_xdata()[0]
    assert mark == pytest.approx(checked.summary["zeros"]["excess_points"])
    best = checked.genes.query("verdict == 'excess'").nlargest(1, "lr")
    interval = zicheck.pl.pi(checked, top=1, ax=right).lines[0].get_xdata()[:2]
    np.testing.assert_allclose(interval, 100 * best[["pi_low", "pi_high"]].iloc[0])


def test_a_plot_names_what_it_lacks(checked, ax):
    with pytest.raises(zicheck.UsageError, match="cell_type"):
        zicheck.pl.residuals(checked, by="donor", ax=ax)
    with pytest.raises(zicheck.UsageError, match="compare"):
        zicheck.pl.rootogram(zicheck.Result(checked.summary, {}), ax=ax)


@pytest.mark.extras
def test_chromium_sorts_and_searches_without_errors_or_requests(checked, awkward, tmp_path):
    from playwright.sync_api import sync_playwright

    checked.save(tmp_path / "demo")
    awkward.save(tmp_path / "awkward")
    reports = [(tmp_path / name / "report.html").as_uri() for name in ("demo", "awkward")]
    genes, problems, requests = checked.genes, [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        names = page.locator("#genes tbody td:first-child").all_text_contents

        page.goto(reports[0])
        by_d0 = genes.sort_values("d0")["gene"].tolist()
        page.click("#genes th:has-text('D0')")
        assert names()[0] == by_d0[0]
        page.click("#genes th:has-text('D0')")
        assert names()[0] == by_d0[-1]
        first_page = names()
        page.click("#next")
        assert names() and not set(names()) & set(first_page)
        page.fill("#search", "GENE17")
        assert set(names()) == {name for name in genes["gene"] if "gene17" in name}
        page.fill("#search", "excess")
        assert set(names()) == set(genes.query("verdict == 'excess'")["gene"])

        page.goto(reports[1])
        page.fill("#search", "<img")
        assert names() == [AWKWARD[0]]
    assert problems == []
    assert requests == reports
