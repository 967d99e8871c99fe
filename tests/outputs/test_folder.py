import errno
import json
import shutil
from pathlib import Path

import jsonschema
import pandas as pd
import pytest

import zicheck
from zicheck.catalogue import ANALYSES
from zicheck.commands.batch import sample_names
from zicheck.errors import InputError
from zicheck.outputs import files
from zicheck.outputs.folder import Destination
from zicheck.outputs.ownership import file_names


@pytest.fixture(scope="module")
def saved(checked, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved")
    checked.save(path)
    return path


@pytest.fixture
def earlier(saved, tmp_path):
    return Path(shutil.copytree(saved, tmp_path / "results"))


@pytest.fixture(scope="module")
def brief(sample_data):
    return zicheck.d0(sample_data / "clean.h5ad")


def state(path):
    return {file.name: file.is_file() and file.read_bytes() for file in path.rglob("*")}


def test_load_gives_back_what_was_saved(checked, saved):
    again = zicheck.load(saved)
    assert again.summary == checked.summary
    assert again.tables.keys() == checked.tables.keys()
    for name, table in checked.tables.items():
        gapless = [t.fillna({"cause": ""}) for t in (again.tables[name], table)]
        pd.testing.assert_frame_equal(*gapless, rtol=1e-9, atol=0)


def test_force_replaces_all_of_our_files_and_no_other(earlier, brief):
    (earlier / "notes.txt").write_text("mine")
    before = state(earlier)
    with pytest.raises(InputError, match="--force"):
        brief.save(earlier)
    assert state(earlier) == before
    brief.save(earlier, force=True)
    assert state(earlier).keys() == {"notes.txt", "summary.json", "genes.tsv"}
    assert zicheck.load(earlier).summary["command"] == "d0"


def test_our_files_are_known_without_their_summary(earlier, brief):
    (earlier / "summary.json").unlink()
    brief.save(earlier, force=True)
    assert state(earlier).keys() == {"summary.json", "genes.tsv"}


@pytest.mark.parametrize("name", ["genes.tsv", "summary.json"])
def test_a_strangers_file_with_one_of_our_names_is_not_replaced(name, brief, tmp_path):
    (tmp_path / name).write_text('{"gene": 1}')
    with pytest.raises(InputError, match="did not write it"):
        brief.save(tmp_path, force=True)
    assert state(tmp_path) == {name: b'{"gene": 1}'}


def test_a_strangers_file_that_is_not_in_the_way_stays_and_is_not_loaded(brief, tmp_path):
    (tmp_path / "cells.tsv").write_text("cell\ttype\n")
    brief.save(tmp_path)
    brief.save(tmp_path, force=True)
    assert (tmp_path / "cells.tsv").read_text() == "cell\ttype\n"
    assert list(zicheck.load(tmp_path).tables) == ["genes"]


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), InputError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_a_failure_while_writing_leaves_all_as_it_was(fault, raised, earlier, tmp_path):
    def failing():
        yield "half"
        raise fault

    before = state(tmp_path)
    for target in (earlier, tmp_path / "new" / "deeper"):
        with pytest.raises(raised):
            Destination(target, force=True).write({"genes.tsv": ["new"], "summary.json": failing()})
    assert state(tmp_path) == before


def test_an_interrupt_after_any_rename_is_undone(earlier, brief, monkeypatch):
    before, rename = state(earlier), Path.rename
    for fatal in range(len(before) + 2):
        calls = iter(range(100))

        def interrupted(source, target, calls=calls, fatal=fatal):
            rename(source, target)
            if next(calls) == fatal:
                raise KeyboardInterrupt

        monkeypatch.setattr(Path, "rename", interrupted)
        with pytest.raises(KeyboardInterrupt):
            brief.save(earlier, force=True)
        assert state(earlier) == before


@pytest.mark.parametrize(
    "text", ["", "[]", '{"command": "check"}', '{"schema_version": 2, "command": "check"}']
)
def test_a_damaged_or_foreign_summary_is_refused(text, earlier):
    (earlier / "summary.json").write_text(text)
    with pytest.raises(InputError, match=r"summary\.json"):
        zicheck.load(earlier)


@pytest.mark.filterwarnings("ignore:--within was not used")
@pytest.mark.parametrize("command", ANALYSES)
def test_each_command_fits_the_schema_and_writes_the_files_foreseen(command, sample_data):
    options = {"held_out": "held_out", "within": "batch", "genes": ["gene1", "gene2"]}
    result = getattr(zicheck, command)(sample_data / "demo.h5ad", **options)
    validator = jsonschema.Draft202012Validator(json.loads(files.schema_text()))
    validator.check_schema(validator.schema)
    validator.validate(json.loads(files.json_text(result.summary)))
    assert not validator.is_valid(result.summary | {"verdict": "fine"})
    assert {f"{name}.tsv" for name in result.tables} <= set(file_names(command, within=True))


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["a.h5ad", "b.v2.csv.gz", "c.zarr/", "-"], ["a", "b.v2", "c", "stdin"]),
        (["x/out/fit.h5", "y/out/fit.h5", "z.h5"], ["x_out_fit", "y_out_fit", "z"]),
        (["a.h5ad", "a.loom", "A.csv", "a_2.csv"], ["a", "a_2", "A_3", "a_2_2"]),
        (["samples.tsv.h5ad", "...h5ad"], ["samples.tsv_2", "sample"]),
    ],
)
def test_sample_names_never_collide(paths, names):
    assert sample_names(paths) == names
