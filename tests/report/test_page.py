"""What the pages hold, without a browser."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import zicheck
from tests.conftest import ROOT
from tests.outputs.names import AWKWARD
from zicheck.outputs.advice import advise
from zicheck.report.labels import distinct_labels, path_hider
from zicheck.report.page import report_html
from zicheck.simulator import simulate


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)
        self.text = " ".join("".join(self.texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.texts.append(data)
        elif data.startswith('{"sample"'):
            self.data = json.loads(data)


def test_the_page_opens_with_the_terminals_answers_and_needs_no_network(checked):
    page = Page(report_html(checked))
    assert all(link.startswith(("#", "data:")) for link in page.links)
    first_screen = page.text.partition("What to do next")[0]
    assert advise(checked.summary).headline in first_screen
    places = [first_screen.index(words) for words in ("Which likelihood", "fit the", "Where are")]
    assert places == sorted(places)
    assert "mixture weight" in page.text
    labels = page.data["figures"][-1]["charts"][0]["labels"]
    assert labels and all(isinstance(label["y"], float) for label in labels)


def test_terminal_notebook_and_page_show_the_same_findings(checked):
    page, notebook = Page(report_html(checked)), Page(checked._repr_html_())
    assert len(checked.findings) > 3
    for finding in checked.findings:
        assert f"({finding.code})" in repr(checked)
        for text in (page.text, notebook.text):
            assert finding.code in text and finding.message.replace("`", "") in text


def test_names_stay_text_in_the_page_and_the_notebook(awkward):
    page, notebook = Page(report_html(awkward)), Page(awkward._repr_html_())
    assert not {"img", "i"} & {*page.tags, *notebook.tags}
    assert page.tags.count("script") == 3
    assert AWKWARD[0] in page.data["genes"]["gene"]
    assert AWKWARD[0] in notebook.text


def test_every_group_is_listed_under_its_column_and_no_folder_is_shown(tissue):
    html = report_html(tissue)
    assert "private folder" in tissue.summary["within"]["by"]
    assert "private folder" not in html + tissue._repr_html_()
    text = Page(html).text
    assert "By donor" in text
    groups = tissue.groups[tissue.groups["by"] == tissue.summary["within"]["by"]]
    assert len(groups) == 14
    for name, zeros in zip(groups["group"], groups["observed_zeros"], strict=True):
        assert f"{name}100{zeros:,}" in text


def test_a_loaded_result_gives_the_same_page(tissue, tmp_path):
    tissue.save(tmp_path)
    saved, loaded = (
        Page((tmp_path / "report.html").read_text()),
        Page(report_html(zicheck.load(tmp_path))),
    )
    assert loaded.text == saved.text
    assert loaded.data["genes"]["alias"] == saved.data["genes"]["alias"]
    maps = [page.data["figures"][-1]["charts"][0] for page in (saved, loaded)]
    assert maps[0]["is_map"] and maps[0]["x"] == maps[1]["x"]
    np.testing.assert_allclose(maps[0]["series"][1]["x"], maps[1]["series"][1]["x"], rtol=1e-3)


def test_a_result_of_the_first_release_gets_a_page_and_a_summary():
    old = zicheck.load(ROOT / "tests/earlier_versions/0.1.0/check")
    page = Page(report_html(old))
    assert [figure["name"] for figure in page.data["figures"]] == ["surplus", "pi"]
    assert "Not in this result" in page.text and "Not in this result" in repr(old)


def test_a_result_whose_large_tables_were_deleted_gets_a_page(tissue):
    tables = {name: tissue.tables[name] for name in ("genes", "groups")}
    assert "By donor" in Page(report_html(zicheck.Result(tissue.summary, tables))).text


def test_the_page_stays_small_with_many_genes_groups_and_cells(tissue):
    def repeated(table, times):
        return pd.concat([table] * times, ignore_index=True)

    genes = repeated(tissue.genes, 50)
    genes["gene"] = [f"gene{number}" for number in range(len(genes))]
    groups = repeated(tissue.groups.query("by == 'library'").head(1), 300)
    groups = groups.assign(by="well", group=[f"well{n}" for n in range(300)])
    pairs = repeated(groups[["by", "group", "observed_zeros", "expected_zeros", "d0"]], len(genes))
    tables = {"genes": genes, "groups": groups, "gene_groups": pairs}
    tables["decoder_frequencies"] = repeated(tissue.decoder_frequencies, 50)
    tables["cells"] = repeated(tissue.cells, 300)
    html = report_html(zicheck.Result(tissue.summary, tables))
    assert len(html.encode()) < 8e6
    assert "well299" in Page(html).text


@pytest.mark.parametrize("level", [3.0, 0.005])
def test_a_single_gene_gets_a_page_tested_or_not(level):
    html = report_html(zicheck.check(simulate(600, 1, means=(level, level))))
    assert ("No gene had enough counts" in html) == (level < 0.1)


def test_writing_the_page_imports_no_plotting_package():
    code = (
        "import sys; from zicheck.report import batch, html, page; html._packed_plotly(); "
        "print([name for name in ('matplotlib', 'plotly') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize("ending", ["", "_" + "z" * 40])
def test_long_labels_stay_distinct(ending):
    names = [f"{'a' * 40}{one}{'m' * 40}{two}{ending}" for one in "xy" for two in range(3)]
    labels = distinct_labels(["short", *names])
    assert labels[0] == "short" and len(set(labels)) == 7 and max(map(len, labels)) <= 32


def test_only_the_folders_of_absolute_paths_are_hidden():
    hide = path_hider([{"input": {"file": "/home/A Name/x.h5ad"}}])
    text = "counts layers/mu of /home/A Name/x.h5ad (model /data/run/scvi), 1 / theta"
    assert hide(text) == "counts layers/mu of x.h5ad (model scvi), 1 / theta"
