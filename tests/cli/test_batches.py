import json

import anndata
import numpy as np
import pandas as pd
import pytest

import zicheck
from zicheck.commands.sample_sheet import read_sheet
from zicheck.outputs.tsv import read_tsv

ROWS = [
    ("a b.h5ad", "007", {"by": "type,batch", "fdr": 0.05, "replicates": 100}),
    ("c.h5ad", None, {"model": "builtin", "scale_by_library": False}),
]
HEADER = "file,sample,by,fdr,replicates,model,scale_by_library"
CLEAN = f'{HEADER}\na b.h5ad,007,"type,batch",0.05,100,,\nc.h5ad,,,,,builtin,false\n'
SAVED_AS = {
    "clean": CLEAN,
    "Excel": "\ufeff" + CLEAN.replace("\n", ",,\r\n") + ",,,,,,,,\r\n",
    "old Mac": CLEAN.replace("\n", "\r"),
    "titled": "Samples of May\n\n" + CLEAN + "# d.h5ad,left out\n",
    "German Excel": HEADER.replace(",", ";")
    + "\na b.h5ad;007;type,batch;0,05;100;;\nc.h5ad;;;;;builtin;FALSE\n",
    "R": '"","file","sample","by","fdr","replicates","model","scale_by_library"\n'
    '"1","a b.h5ad","007","type,batch",0.05,100,NA,NA\n"2","c.h5ad","",NA,NA,NA,"builtin",FALSE\n',
    "typed": " File \tSample name\t--by\tFDR\treplicates\tmodel\tscale-by-library\t#note\n"
    "a b.h5ad \t007\ttype,batch\t5e-2\t100.0\nc.h5ad\t\t\t\t\tbuiltin\tno\tfrozen\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_sheet_reads_the_same_however_it_was_saved(form, tmp_path):
    (tmp_path / "sheet.csv").write_bytes(SAVED_AS[form].encode())
    rows = read_sheet(tmp_path / "sheet.csv")
    assert [(row.data, row.name, dict(row.options)) for row in rows] == ROWS
    assert isinstance(dict(rows[0].options)["replicates"], int)


@pytest.mark.parametrize(
    ("sheet", "status", "words"),
    [
        ("path\ndemo.h5ad", 3, "no column `file`"),
        ("file\n", 3, "lists no sample"),
        ("file,modle\ndemo.h5ad,builtin", 3, "Rename it model"),
        ("file,by,by\ndemo.h5ad,a,b", 3, "two columns"),
        ("file,by\ndemo.h5ad,batch,cell_type", 3, "line 2: cell_type stands under no heading"),
        ("file,by\ndemo.h5ad,\n,batch", 3, "line 3: names no file"),
        ("file,sample\ndemo.h5ad,a\nclean.h5ad,A", 3, "line 3: the sample name 'A' is taken"),
        ("file,sample\ndemo.h5ad,../up", 3, "cannot name a folder"),
        ("file,sample\ndemo.h5ad,samples.tsv", 3, "is taken"),
        ("file,trust_model\ndemo.h5ad,maybe", 3, "true or false"),
        ('file,replicates\ndemo.h5ad,"1,000"', 3, "not a plain number"),
        ("file;replicates\ndemo.h5ad;1.000", 3, "not a plain number"),
        ("file,fdr\ndemo.h5ad,5%", 3, "not a plain number"),
        ("file,fdr\nclean.h5ad,\ndemo.h5ad,5", 2, "line 3: --fdr: 5 is out of range"),
        ("file,sample\ndemo.h5ad,Zo\udceb", 3, "CSV UTF-8"),
    ],
)
def test_a_bad_sheet_is_refused_before_any_work(sheet, status, words, cli, folder):
    (folder / "sheet.csv").write_text(sheet, errors="surrogateescape")
    done = cli("check --samples sheet.csv --out out")
    assert done.status == status and words in done.err and "sheet.csv" in done.err
    assert not (folder / "out").exists()


def test_each_row_has_its_own_name_annotations_and_model(cli, folder):
    sheet = "file,sample,by,model\ndemo.h5ad,stored,,\ndemo.h5ad,own,cell_type,builtin\n"
    (folder / "sheet.csv").write_text(sheet)
    done = cli("clean.h5ad --samples sheet.csv --by batch --seed 3 --out out --format json")
    summaries = json.loads(done.out)
    assert [(s["sample"], s["options"]["by"], s["decoder"]["source"]) for s in summaries] == [
        ("clean", ["batch"], "stored"),
        ("stored", ["batch"], "stored"),
        ("own", ["cell_type"], "builtin"),
    ]
    alone = zicheck.check("demo.h5ad", by="cell_type", model="builtin", seed=3, sample_name="own")
    assert zicheck.load("out/own").summary == alone.summary
    page = (folder / "out/report.html").read_text()
    assert all(f'href="{name}/report.html"' in page for name in ("clean", "stored", "own"))


def test_an_option_that_every_row_overrides_is_named(cli, folder):
    (folder / "sheet.csv").write_text("file,seed\nclean.h5ad,1\n")
    assert "--seed was not used" in cli("--samples sheet.csv --seed 2").err


def test_paths_start_beside_the_sheet_or_in_the_working_folder(cli, folder):
    (folder / "study").mkdir()
    adata = anndata.read_h5ad("demo.h5ad")
    adata.write_h5ad("study/own.h5ad")
    adata.obs[["batch"]].to_csv("study/labels.csv")
    sheet = 'file,by\nown.h5ad,"cell_type,labels.csv:batch"\nclean.h5ad,\n'
    (folder / "study/sheet.csv").write_text(sheet)
    summaries = json.loads(cli("--samples study/sheet.csv --format json").out)
    assert [each["input"]["file"] for each in summaries] == ["study/own.h5ad", "clean.h5ad"]
    assert summaries[0]["options"]["by"] == ["cell_type", "study/labels.csv:batch"]
    adata.write_h5ad("study/clean.h5ad")
    assert "both beside the sheet and" in cli("--samples study/sheet.csv").err


def test_the_columns_that_compare_protocols(cli, folder):
    cli("demo.h5ad clean.h5ad absent.h5ad --out out")
    samples = pd.read_csv("out/samples.tsv", sep="\t", index_col="sample")
    row, adata = samples.loc["clean"], anndata.read_h5ad("clean.h5ad")
    counts = adata.X.toarray()
    assert row["depth"] == pytest.approx(counts.sum(axis=1).mean())
    assert row["zero_fraction"] == pytest.approx((counts == 0).mean())
    theta = adata.var["theta"][counts.mean(axis=0) >= 0.1]
    assert row["median_theta"] == pytest.approx(np.median(theta), rel=0.01)
    assert (row["recommended_likelihood"], row["decoder_fit"]) == ("nb", "good")
    assert row["cells_flagged"] == 0
    assert samples.loc["absent"].dropna().index.tolist() == ["file", "status", "error"]
    multiqc = json.loads((folder / "out/clean/zicheck_mqc.json").read_text())["data"]["clean"]
    assert multiqc == pytest.approx(row.drop(["file", "status", "error"]).fillna("").to_dict())


def test_the_api_runs_the_same_batch(cli, folder):
    cli("demo.h5ad absent.h5ad clean.h5ad --by batch --out shell")
    batch = zicheck.batch(["demo.h5ad", "absent.h5ad", "clean.h5ad"], by="batch", out="python")
    assert list(batch.results) == ["demo", "clean"]
    assert batch.samples["status"].tolist() == ["ok", "failed", "ok"]
    for name in ("samples.tsv", "demo/genes.tsv", "clean/summary.json"):
        assert (folder / "python" / name).read_text() == (folder / "shell" / name).read_text()
    pd.testing.assert_frame_equal(zicheck.load("shell").samples, batch.samples)
    assert list(read_tsv(folder / "python/samples.tsv")) == list(batch.samples)
    with pytest.raises(zicheck.InputError, match="absent: its check failed"):
        zicheck.gate(batch, "isolated_excess")


def test_the_api_takes_objects_by_name_and_a_data_frame(folder):
    adata = anndata.read_h5ad("demo.h5ad")
    sheet = pd.DataFrame({"sample": ["x", "y"], "file": "clean.h5ad", "seed": [None, 4]})
    batch = zicheck.batch({"in memory": adata}, samples=sheet.set_index("sample"))
    seeds = {name: each.summary["options"]["seed"] for name, each in batch.results.items()}
    assert seeds == {"in memory": 0, "x": 0, "y": 4}
    assert zicheck.gate(batch, "isolated_excess,cannot_tell") == ["isolated_excess"]
    for wrong in ("demo.h5ad", adata, []):
        with pytest.raises(zicheck.UsageError):
            zicheck.batch(wrong)
    with pytest.raises(zicheck.UsageError, match=r"zicheck\.batch"):
        zicheck.check(["demo.h5ad", "clean.h5ad"])


def test_a_bug_in_one_sample_does_not_stop_the_others(cli, monkeypatch):
    from zicheck.commands import analyses

    real = analyses.analyse

    def analyse(command, dataset, options):
        return 1 / 0 if options.sample_name == "demo" else real(command, dataset, options)

    monkeypatch.setattr(analyses, "analyse", analyse)
    done = cli("demo.h5ad clean.h5ad --out out")
    assert done.status == 1 and "ZeroDivisionError" in done.err
    assert list(zicheck.load("out").results) == ["clean"]
