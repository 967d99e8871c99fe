import gzip
import io
import sys

import numpy as np
import pytest

from tests.inputs.examples import counts_of, opened, refusal
from zicheck.readers import delimited

CLEAN = "gene,a,b,c\nACTB,1,0,3\nCD3E,0,12,2\n"
SPELLINGS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs and CRLF": CLEAN.replace(",", "\t").replace("\n", "\r\n"),
    "spaces": CLEAN.replace(",", "  "),
    "byte-order mark": "\ufeff" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "title": "Counts, of 3 May\n" + CLEAN,
    "padded title": "Counts,,,\n" + CLEAN,
    "comments": "# made by a tool\n" + CLEAN + "# end\n",
    "no corner": '"a","b","c"\n"ACTB",1,0,3\n"CD3E",0,12,2\n',
    "row numbers": ",gene,a,b,c\n1,ACTB,1,0,3\n2,CD3E,0,12,2\n",
    "decimals": "gene,a,b,c\nACTB,1.0,0.0,3e0\nCD3E,0,12.00,2\n",
    "decimal commas": "gene;a;b;c\nACTB;1,000;0,000;3,000\nCD3E;0;12;2\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "names last": "a,b,c,gene\n1,0,3,ACTB\n0,12,2,CD3E\n",
    "totals": "gene,a,b,c,Total\nACTB,1,0,3,4\nCD3E,0,12,2,14\nTotal,1,12,5,18\n",
    "featureCounts": "Geneid,Chr,Length,a,b,c\nACTB,chr7,900,1,0,3\nCD3E,chr11,80,0,12,2\n",
    "biomaRt": "gene,entrezgene_id,end_position,a,b,c\nACTB,60,99,1,0,3\nCD3E,916,7,0,12,2\n",
    "pivot": "gene,a,b,c,Grand Total\nACTB,1,0,3,4\nCD3E,0,12,2,14\nGrand Total,1,12,5,18\n",
    "rows about cells": CLEAN + "cluster,1,2,1\nnUMI,1,12,5\n",
    "Seurat": ",ACTB,CD3E,RNA_snn_res.0.5,n_genes_by_counts\na,1,0,4,1\nb,0,12,0,1\nc,3,2,4,2\n",
    "cells in rows": "cell,ACTB,CD3E\na,1,0\nb,0,12\nc,3,2\n",
}
SLIPS = {
    CLEAN.replace("12", "12x"): "line 3, column b: '12x'",
    CLEAN.replace("1,0,3", "oops,0,3"): "line 2, column a",
    CLEAN.replace("12", "1_2"): "'1_2' is not a number",
    CLEAN.replace("12", ""): "missing value",
    CLEAN.replace("12", '"1,000"'): "thousands",
    CLEAN.replace(",", ";").replace("12", "1.000"): "thousands",
    CLEAN + "LYZ,1,1,1\nNKG7,2": "line 5 has 2 fields",
    ",a,b\np,1,2\nq,3,4\n": "--genes-in",
    "1,2\n3,4\n": "--genes-in",
    "cell\tgene\tcount\na\tACTB\t1\nb\tCD3E\t12\nc\tACTB\t3\n": "long table",
    "gene,a,b\n": "no rows",
    "": "empty",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="a.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name, saved):
    dataset = opened(saved(SPELLINGS[name]))
    assert counts_of(dataset).tolist() == [[1, 0], [0, 12], [3, 2]]
    assert (list(dataset.cells), list(dataset.genes)) == (["a", "b", "c"], ["ACTB", "CD3E"])


@pytest.mark.parametrize("text", SLIPS)
def test_slips_are_named(text, saved):
    assert SLIPS[text] in refusal(saved(text))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(pack, monkeypatch):
    stream = io.BufferedReader(io.BytesIO(pack(CLEAN.encode())))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    assert counts_of(opened("-")).sum() == 18


@pytest.mark.parametrize("text", ["y\n0\n4\n1\n", "0\n4\n1", '"","x"\n"1",0\n"2",4\n"3",1\n'])
def test_one_column_is_one_gene(text, saved):
    assert counts_of(opened(saved(text))).tolist() == [[0], [4], [1]]


def test_annotations_beside_genes(saved):
    path = saved("id,y,age,kind,score,library,test\n1,0,31,p,0.5,10,TRUE\n2,4,45,,1.5,20,FALSE\n")
    dataset = opened(path, genes="y", covariates=["age"], offset="library", held_out="test")
    assert list(dataset.genes) == ["y"]
    assert dataset.annotation("age").tolist() == [31, 45]
    assert dataset.annotation("kind").isna().tolist() == [False, True]
    assert (dataset.offset.tolist(), dataset.held_out.cells.tolist()) == ([10, 20], [1, 0])
    assert "score" in opened(path).notes[0]


def test_one_gene_with_its_means_in_the_same_table(saved):
    dataset = opened(saved("y,fit\n0,0.5\n4,2.5\n"), mean="fit", theta="2")
    parameters = dataset.decoder.parameters(0, 2, dataset.counts.read(0, 2))
    assert parameters.mean.tolist() == [[0.5], [2.5]]


def test_a_stray_heading_among_barcodes_is_no_cell(saved):
    barcodes = [f"AAACCTGAGAAACC{a}{b}{c}-1" for a in "ACGT" for b in "ACGT" for c in "AC"]
    rows = [",".join([gene, "7000", *"1" * 32]) for gene in ("ACTB", "CD3E")]
    dataset = opened(saved("\n".join([",".join(["gene", "tax_id", *barcodes]), *rows])))
    assert dataset.cells.tolist() == barcodes
    assert "tax_id" in dataset.notes[0]


def test_labels_in_the_first_column_are_not_rows_to_leave_out(saved):
    dataset = opened(saved("source,count\ndonor,1\ndonor,0\nhost,3\nhost,2\n"))
    assert counts_of(dataset).ravel().tolist() == [1, 0, 3, 2]


@pytest.mark.parametrize("names", [["gene1", "gene2"], ["geneA", "geneB"]])
def test_a_first_gene_called_gene1_is_no_column_of_names(names, saved):
    dataset = opened(saved(",".join(names) + "\n1,0\n0,2\n4,1\n"))
    assert dataset.genes.tolist() == names
    assert counts_of(dataset).tolist() == [[1, 0], [0, 2], [4, 1]]


def test_a_line_break_inside_a_name(saved):
    dataset = opened(saved(CLEAN.replace("ACTB", '"ACTB\n(actin)"')))
    assert dataset.genes.tolist() == ["ACTB (actin)", "CD3E"]


@pytest.mark.parametrize(("late", "refused"), [("2.0", ""), ("NA", "missing"), ("x", "line 302,")])
def test_values_of_another_kind_in_a_later_batch(late, refused, saved, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", 200)
    counts = np.random.default_rng(0).poisson(3, (300, 2))
    rows = "".join(f"cell{at},{a},{b}\n" for at, (a, b) in enumerate(counts))
    path = saved(f"cell,ACTB,CD3E\n{rows}last,{late},1,\n")
    if refused:
        assert refused in refusal(path)
    else:
        assert counts_of(opened(path)).tolist() == [*counts.tolist(), [2, 1]]
