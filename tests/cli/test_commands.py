import io
import json
import re
import shlex
import shutil
from dataclasses import fields

import anndata
import pandas as pd
import pytest

import zicheck
from zicheck.catalogue import ANALYSES
from zicheck.cli.flags import FLAGS
from zicheck.columns import COLUMNS
from zicheck.commands import single
from zicheck.findings import GATE_CODES
from zicheck.options import Options, flag
from zicheck.outputs.samples import SAMPLE_COLUMNS


def table(text):
    return pd.read_csv(io.StringIO(text), sep="\t")


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize("command", ANALYSES)
def test_what_is_printed_is_what_is_written(command, cli, folder):
    line = f"{command} demo.h5ad --genes gene1,gene2 --genes gene5"
    text = cli(line)
    assert (text.status, tree(folder)) == (0, ["clean.h5ad", "demo.h5ad"])
    assert "× 3 genes" in text.out and "What to do next" in text.out
    printed = cli(f"{line} --format JSON --out out --quiet")
    assert (printed.out, printed.err) == ((folder / "out" / "summary.json").read_text(), "")
    main = folder / "out" / f"{ANALYSES[command].tables[0]}.tsv"
    assert cli(f"{line} --format tsv").out == main.read_text()


def test_a_file_alone_is_checked_with_options_on_either_side(cli):
    summary = json.loads(cli("--seed 3 demo.h5ad --by batch,cell_type --format json").out)
    assert summary["command"] == "check"
    assert (summary["options"]["seed"], summary["options"]["by"]) == (3, ["batch", "cell_type"])


def test_a_name_with_a_comma_stays_whole(cli):
    adata = anndata.read_h5ad("demo.h5ad")
    adata.obs["dose, mg"] = adata.obs["batch"]
    adata.write_h5ad("doses.h5ad")
    groups = table(
        cli("residuals doses.h5ad --format tsv --by cell_type,mean --by", "dose, mg").out
    )
    assert {"dose, mg", "cell_type"} <= set(groups["by"])


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("chek demo.h5ad", 2, "check"),
        ("--quiet d0 demo.h5ad", 2, "Put it first"),
        ("demo.h5ad --theta 1 --alpha 1", 2, "exclude each other"),
        ("demo.h5ad --replicates 0", 2, "out of range"),
        ("demo.h5ad --format xml", 2, "text or json or tsv"),
        ("demo.h5ad --out=", 2, "is empty"),
        ("demo.h5ad --fail-on excess", 2, "isolated_excess"),
        ("d0 demo.h5ad --fail-on isolated_excess", 2, "no verdict"),
        ("demo.h5ad clean.h5ad --sample-name x", 2, "several files"),
        ("absent.h5ad --out out", 3, "absent.h5ad"),
        ("demo.h5ad --mean [bold]\x1b[2J", 3, "[bold]\\x1b[2J"),
        ("absent.h5ad --out demo.h5ad/out", 3, "is not a folder"),  # before the input is opened
        ("gate absent --fail-on cannot_tell", 3, "summary.json"),
        ("versus absent absent", 3, "summary.json"),
    ],
)
def test_errors_go_to_stderr_with_their_status(line, status, words, cli, folder):
    done = cli(line)
    assert (done.status, done.out) == (status, "")
    assert words in done.err and "Traceback" not in done.err
    assert tree(folder) == ["clean.h5ad", "demo.h5ad"]


def test_a_bug_exits_1_and_chatter_stays_out_of_the_results(cli, monkeypatch):
    monkeypatch.setattr("zicheck.commands.single.run", lambda *_: print("chatter") or 1 / 0)
    done = cli("d0 demo.h5ad")
    assert (done.status, done.out) == (1, "")
    assert "chatter" in done.err and "ZeroDivisionError" in done.err


def test_notices_are_printed_without_a_terminal_unless_quiet(cli, monkeypatch):
    real = single.run

    def run(command, data, options, destination):
        options.progress("compiling", 0, 0)
        options.progress("scanning", 1, 2)
        return real(command, data, options, destination)

    monkeypatch.setattr("zicheck.commands.single.run", run)
    assert cli("d0 demo.h5ad").err == "zicheck: compiling\n"
    assert cli("d0 demo.h5ad --quiet").err == ""


def test_a_gate_trips_after_the_files_are_written(cli, folder):
    assert cli("demo.h5ad --out out --fail-on Isolated-Excess").status == 4
    assert (folder / "out" / "report.html").exists()
    assert cli("gate out --fail-on cannot_tell,isolated_excess").status == 4
    assert cli("gate out --fail-on cannot_tell").status == 0
    assert cli("gate out").status == 2
    assert cli("d0 demo.h5ad --out out").status == 3
    assert cli("d0 demo.h5ad --out out --force").status == 0
    assert cli("gate out --fail-on isolated_excess").status == 3


def test_a_gate_that_passes_on_cannot_tell_says_so(cli):
    done = cli("clean.h5ad --genes gene1 --fail-on isolated_excess --quiet")
    assert done.status == 0 and "cannot_tell" in done.err


def test_a_batch_outlives_a_bad_file_and_equal_names(cli, folder):
    for name, source in {"a": "demo.h5ad", "b": "clean.h5ad"}.items():
        (folder / name).mkdir()
        shutil.copy(source, folder / name / "fit.h5ad")
    (folder / "bad.h5ad").write_text("not HDF5")
    done = cli("a/fit.h5ad bad.h5ad b/fit.h5ad --out out --fail-on isolated_excess")
    assert done.status == 3 and "bad.h5ad" in done.err and "failed" in done.out
    samples = table((folder / "out" / "samples.tsv").read_text()).set_index("sample")
    assert samples["status"].to_dict() == {"a_fit": "ok", "bad": "failed", "b_fit": "ok"}
    assert samples.loc["b_fit", "verdict"] == zicheck.load("out/b_fit").verdict == "no_excess"
    assert list(json.loads((folder / "out/a_fit/zicheck_mqc.json").read_text())["data"]) == [
        "a_fit"
    ]
    assert cli("gate out --fail-on cannot_tell").status == 3

    (folder / "out" / "a_fit" / "notes.txt").write_text("mine")
    assert cli("demo.h5ad clean.h5ad --out out").status == 3
    assert cli("demo.h5ad clean.h5ad --out out --force").status == 0
    left = [path for path in tree(folder / "out") if not path.startswith(("demo", "clean"))]
    assert left == ["a_fit", "a_fit/notes.txt", "report.html", "samples.tsv"]
    assert cli("gate out --fail-on isolated_excess").status == 4


def test_the_command_that_inspect_prints_runs(cli):
    command = json.loads(cli("inspect demo.h5ad --format json").out)["command"]
    assert command in cli("inspect demo.h5ad").out
    assert "layers/mu" in set(table(cli("inspect demo.h5ad --format tsv").out)["element"])
    assert cli("", *shlex.split(command)[1:]).status == 0


def test_an_export_gives_the_same_zeros(cli):
    assert cli("export clean.h5ad fit.h5ad --model Builtin").status == 0
    assert cli("export clean.h5ad fit.h5ad").status == 3
    direct, exported = zicheck.d0("clean.h5ad", model="builtin"), zicheck.d0("fit.h5ad")
    pd.testing.assert_series_equal(direct.genes["d0"], exported.genes["d0"], atol=1e-3)


def test_versus_puts_held_out_cells_first(cli):
    cli("zeros clean.h5ad --held-out held_out --out nb")
    cli("zeros clean.h5ad --held-out held_out --out zinb --pi 0.05")
    text = cli("versus zinb nb").out
    assert text.startswith("The second (NB) run predicts better")
    assert "in-sample fit alone shows nothing" in " ".join(text.split())
    parts = table(cli("versus zinb nb --format tsv").out)
    assert parts["part"].tolist() == ["held_out", "training", "all"]
    assert (parts["first_expected"] > parts["second_expected"]).all()
    assert json.loads(cli("versus zinb nb --format json").out)["better"] == "second"


def test_version_schema_and_help(cli):
    assert cli("--version").out == f"zicheck {zicheck.__version__}\n"
    assert json.loads(cli("schema").out)["title"] == "zicheck summary.json"
    shown = cli("d0 --help").out
    assert "Decoder" in shown and "Examples" in shown and "--bootstrap" not in shown


def test_every_setting_has_a_flag():
    assert {field.name for field in fields(Options)} - FLAGS.keys() == {"progress"}


@pytest.mark.parametrize(
    ("page", "names"),
    [("options", [*map(flag, FLAGS)]), ("outputs", [*COLUMNS, *SAMPLE_COLUMNS, *GATE_CODES])],
)
def test_the_manual_names_every_option_column_and_code(page, names, sample_data):
    text = (sample_data.parent / "docs" / f"{page}.md").read_text()
    assert set(names) - set(re.findall(r"`([\w-]+)[ `]", text)) == set()


def undeclared(value, schema, definitions):
    """The keys of a summary that its schema neither lists nor leaves open."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if isinstance(value, dict) and "properties" in schema:
        for key, item in value.items():
            if key in schema["properties"]:
                yield from undeclared(item, schema["properties"][key], definitions)
            else:
                yield key


@pytest.mark.parametrize("line", ["check --within batch --held-out held_out", "compare"])
def test_the_schema_and_the_manual_have_every_key(line, cli, sample_data):
    summary = json.loads(cli(f"{line} demo.h5ad --format json").out)
    schema = json.loads(cli("schema").out)
    assert list(undeclared(summary, schema, schema["$defs"])) == []
    manual = (sample_data.parent / "docs/outputs.md").read_text()
    sections = [
        each["properties"] for each in schema["properties"].values() if "properties" in each
    ]
    keys = {*schema["properties"], *(key for section in sections for key in section)}
    assert keys - set(re.findall(r"`(\w+)`", manual)) == set()
