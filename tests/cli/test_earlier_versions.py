"""What a release wrote must open whole in every later version. See earlier_versions/write.sh."""

import csv
import json
import shutil

import anndata
import jsonschema
import pandas as pd
import pytest
from matplotlib.figure import Figure

import zicheck
from tests.conftest import ROOT
from zicheck.outputs.files import schema_text

RELEASES = sorted(path for path in (ROOT / "tests/earlier_versions").iterdir() if path.is_dir())
RUNS = ["check", "compare", "batch/nb", "batch/zinb"]


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.name)
def release(request, folder):
    shutil.copytree(request.param, folder, dirs_exist_ok=True)


@pytest.mark.parametrize("run", RUNS)
def test_every_row_and_column_loads_prints_and_saves_again(run, folder):
    result = zicheck.load(run)
    assert result.summary == json.loads((folder / run / "summary.json").read_text())
    jsonschema.validate(result.summary, json.loads(schema_text()))
    paths = list((folder / run).glob("*.tsv"))
    assert result.tables.keys() == {path.stem for path in paths}
    for path in paths:
        header, *rows = csv.reader(path.read_text().splitlines(), delimiter="\t")
        table = getattr(result, path.stem)
        assert (list(table), len(table)) == (header, len(rows))
    assert result.summary["sample"] in repr(result)
    assert result.summary["sample"] in result._repr_html_()
    result.save("again")
    assert {path.name for path in (folder / "again").iterdir()} == {
        path.name for path in (folder / run).iterdir()
    }
    for path in paths:
        assert (folder / "again" / path.name).read_text() == path.read_text()


def test_a_batch_loads_with_its_failure(folder):
    batch = zicheck.load("batch")
    written = pd.read_csv("batch/samples.tsv", sep="\t")
    assert list(batch.results) == ["nb", "zinb"] and "failed" in repr(batch)
    for column in ("sample", "file", "status"):
        assert batch.samples[column].tolist() == written[column].tolist()
    assert batch.samples["error"][2] == written["error"][2]
    assert batch.samples["d0"][:2].tolist() == pytest.approx(written["d0"][:2].tolist())


@pytest.mark.parametrize("plot", ["zeros", "replicates", "residuals", "pi", "rootogram"])
def test_it_plots(plot):
    for run in ["check", "compare"] if plot == "rootogram" else ["check"]:
        assert getattr(zicheck.pl, plot)(zicheck.load(run), ax=Figure().subplots()).has_data()


def test_it_annotates():
    adata, result = anndata.read_h5ad("export.h5ad"), zicheck.load("check")
    result.annotate(adata)
    assert adata.var["zicheck_verdict"].tolist() == result.genes["verdict"].tolist()
    assert adata.obs["zicheck_d0"].tolist() == result.cells["d0"].tolist()
    zicheck.load("compare").annotate(adata)
    adata.write_h5ad("annotated.h5ad")
    assert len(anndata.read_h5ad("annotated.h5ad").uns["zicheck_families"]) == 18


def test_gates_answer_what_it_holds_and_refuse_the_rest(cli):
    asked = ["isolated_excess", "unused_pi", "genes_excess>1", "zero_fraction>0.9"]
    assert zicheck.gate("check", asked) == ["isolated_excess", "genes_excess>1"]
    batch = cli("gate batch --fail-on d0>3")
    assert batch.status == 3 and "bad: its check failed" in batch.err
    assert "nb: --fail-on tripped" in batch.err and "zinb: passed" in batch.err
    assert cli("gate compare --fail-on isolated_excess").status == 3
    for later in ("poor_fit", "cells_flagged>0", "median_theta<1"):
        done = cli(f"gate check --fail-on {later}")
        assert done.status == 3 and f"no answer to {later}" in done.err


def test_versus_takes_it_beside_its_own_kind_and_beside_a_new_run(cli):
    nb, zinb = (zicheck.load(f"batch/{name}").cells["loglik"] for name in ("nb", "zinb"))
    zicheck.check("export.h5ad").save("new")
    for first in ("batch/nb", "new"):
        difference = zicheck.versus(first, "batch/zinb")["loglik"]["all"]["difference"]
        assert difference == pytest.approx((zinb - nb).mean(), abs=1e-3)
        assert cli(f"versus {first} batch/zinb --out ranking --force").status == 0
    assert cli("versus check batch/nb batch/zinb new").status == 0


def test_an_export_gives_the_zeros_of_its_source():
    then, now = zicheck.load("check"), zicheck.check("export.h5ad")
    assert now.summary["input"]["fingerprint"] == then.summary["input"]["fingerprint"]
    assert now.cells["held_out"].tolist() == then.cells["held_out"].tolist()
    pd.testing.assert_series_equal(now.genes["d0"], then.genes["d0"], atol=1e-4)


@pytest.mark.parametrize("run", ["check", "compare", "batch"])
def test_force_replaces_all_of_it(run, cli, folder):
    assert cli(f"d0 export.h5ad --out {run} --force").status == 0
    assert {path.name for path in (folder / run).iterdir()} == {"summary.json", "genes.tsv"}
