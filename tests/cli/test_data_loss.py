"""--force removes only what the earlier run wrote, and never an input."""

import shutil

import anndata
import pandas as pd
import pytest

import zicheck
from zicheck.catalogue import ANALYSES
from zicheck.columns import TABLES


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def original(sample_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("original")
    zicheck.check(sample_data / "demo.h5ad", within="batch", held_out="held_out").save(path)
    return path


@pytest.fixture
def results(original, folder):
    return shutil.copytree(original, folder / "R")


@pytest.mark.parametrize("copied", [False, True], ids=["own text", "from another run"])
@pytest.mark.parametrize(
    ("command", "name"), [("check", "within.tsv"), ("d0", "report.html"), ("d0", "cells.tsv")]
)
def test_a_file_put_beside_the_results_stays(command, name, copied, cli, folder, original):
    cli(f"{command} clean.h5ad --out out")
    text = (original / name).read_text() if copied else "mine\n"
    (folder / "out" / name).write_text(text)
    assert name.removesuffix(".tsv") not in zicheck.load("out").tables
    assert cli(f"{command} clean.h5ad --out out --force").status == 0
    assert (folder / "out" / name).read_text() == text


@pytest.mark.parametrize("name", ["within.tsv", "report.html", "genes.tsv", "zicheck_mqc.json"])
def test_a_file_put_in_the_place_of_ours_stops_the_run(name, cli, results):
    (results / name).write_text("mine\n")
    before = contents(results)
    done = cli("demo.h5ad --within batch --out R --force")
    assert done.status == 3 and name in done.err and contents(results) == before


def test_a_table_with_a_column_added_is_the_users_but_still_loads(cli, results):
    cells = pd.read_csv(results / "cells.tsv", sep="\t").assign(label="a")
    cells.to_csv(results / "cells.tsv", sep="\t", index=False)
    assert cli("demo.h5ad --out R --force").status == 3
    assert set(zicheck.load("R").cells["label"]) == {"a"}


@pytest.mark.parametrize(
    "option",
    [
        "--by R/cells.tsv:held_out",
        "--by batch,R/cells.tsv:held_out",
        "--within ./R/../R/cells.tsv:held_out",
        "--covariates R/cells.tsv:library --model builtin",
        "--held-out ~/R/cells.tsv:held_out",
        "--genes R/genes.tsv",
        "--by symbolic.tsv:held_out",
        "--by hard.tsv:held_out",
        "--by linked_folder/cells.tsv:held_out",
        "--by R/cells.tsv:a:name:with:colons",
    ],
)
def test_an_input_is_never_replaced(option, cli, folder, results, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    (folder / "symbolic.tsv").symlink_to(results / "cells.tsv")
    (folder / "hard.tsv").hardlink_to(results / "cells.tsv")
    (folder / "linked_folder").symlink_to(results)
    before = contents(results)
    for files in ("demo.h5ad", "demo.h5ad clean.h5ad"):
        done = cli(f"{files} {option} --out R --force")
        assert done.status == 3 and "is an input" in done.err
    assert contents(results) == before


def test_saving_knows_its_inputs_from_another_working_folder(results, monkeypatch):
    result = zicheck.residuals("demo.h5ad", by="R/cells.tsv:held_out")
    monkeypatch.chdir(results)
    with pytest.raises(zicheck.InputError, match="is an input"):
        result.save(".", force=True)


def test_one_sample_does_not_replace_what_another_reads(cli, folder, original):
    shutil.copytree(original, folder / "out/demo")
    sheet = "file,by\ndemo.h5ad,\nclean.h5ad,out/demo/cells.tsv:held_out\n"
    (folder / "sheet.csv").write_text(sheet)
    before = contents(folder)
    assert "is an input" in cli("--samples sheet.csv --out out --force").err
    assert contents(folder) == before


def test_a_sheet_named_samples_tsv_is_not_replaced(cli, folder):
    (folder / "samples.tsv").write_text("sample\tfile\na\tdemo.h5ad\n")
    assert "is an input" in cli("--samples samples.tsv --out . --force").err
    assert "did not write it" in cli("demo.h5ad clean.h5ad --out . --force").err


def test_a_link_in_the_results_is_replaced_and_not_written_through(cli, folder, results):
    (results / "genes.tsv").rename(folder / "kept.tsv")
    (results / "genes.tsv").symlink_to(folder / "kept.tsv")
    before = (folder / "kept.tsv").read_bytes()
    assert cli("d0 clean.h5ad --out R --force").status == 0
    assert (folder / "kept.tsv").read_bytes() == before


def test_a_batch_does_not_clear_a_folder_that_it_only_links_to(cli, folder):
    cli("demo.h5ad clean.h5ad --out out")
    (folder / "out/demo").rename(folder / "archive")
    (folder / "out/demo").symlink_to(folder / "archive")
    before = contents(folder / "archive")
    assert cli("d0 clean.h5ad --out out --force").status == 0
    assert contents(folder / "archive") == before and not (folder / "out/clean").exists()


def test_an_export_does_not_replace_its_annotations(cli, folder):
    anndata.read_h5ad("demo.h5ad").write_h5ad("labels.h5ad")
    done = cli("export demo.h5ad labels.h5ad --by labels.h5ad:obs/batch --force")
    assert done.status == 3 and "is an input" in done.err


def test_versus_leaves_the_runs_and_the_users_files(cli, folder, results):
    before = contents(results)
    assert cli("versus R R --out R").status == 0
    assert cli("versus R R --out R").status == 3
    assert cli("versus R R --out R --force").status == 0
    assert before.items() < contents(results).items()
    (results / "versus.tsv").write_text("mine\n")
    assert cli("versus R R --out R --force").status == 3


def test_every_declared_table_is_saved_loaded_and_replaced(original, folder):
    assert set(ANALYSES["check"].tables) == set(TABLES)
    result = zicheck.load(original)
    assert {path.stem for path in original.glob("*.tsv")} == set(result.tables) == set(TABLES)
    result.save("out")
    zicheck.d0("clean.h5ad").save("out", force=True)
    assert {path.name for path in contents(folder / "out")} == {"summary.json", "genes.tsv"}
