import inspect
import json
import random
import subprocess
import sys
from dataclasses import fields

import anndata
import numpy as np
import pandas as pd
import pytest

import zicheck
from zicheck.options import Options
from zicheck.simulator import simulate

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")


@pytest.fixture
def adata():
    return simulate(300, 30, seed=2, causes={"excess": 2})


def test_an_anndata_gives_what_its_file_gives_and_nothing_else_changes(adata, tmp_path, capsys):
    adata.write_h5ad(tmp_path / "before.h5ad")
    states = random.getstate(), repr(np.random.get_state())  # noqa: NPY002
    result = zicheck.check(adata, by="batch")
    assert states == (random.getstate(), repr(np.random.get_state()))  # noqa: NPY002
    assert capsys.readouterr() == ("", "")
    adata.write_h5ad(tmp_path / "after.h5ad")
    assert (tmp_path / "after.h5ad").read_bytes() == (tmp_path / "before.h5ad").read_bytes()
    from_file = zicheck.check(tmp_path / "before.h5ad", by="batch")
    pd.testing.assert_frame_equal(result.genes, from_file.genes)
    assert result.genes["observed_zeros"].tolist() == (adata.X.toarray() == 0).sum(0).tolist()


def test_the_first_call_leaves_the_random_state_alone(adata, tmp_path):
    adata.write_h5ad(tmp_path / "a.h5ad")
    script = (
        "import random, zicheck; state = random.getstate();"
        "zicheck.check('a.h5ad').save('out'); assert state == random.getstate()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_functions_show_the_options_and_refuse_others(adata):
    shown = list(inspect.signature(zicheck.check).parameters)
    assert shown == ["data", *(field.name for field in fields(Options))]
    with pytest.raises(TypeError, match="replicate"):
        zicheck.simulate(adata, replicate=3)
    with pytest.raises(AttributeError, match="only: genes"):
        _ = zicheck.d0(adata).cells


def test_annotations_survive_writing_and_are_not_taken_for_a_decoder(adata, tmp_path):
    result = zicheck.check(adata, within="batch")
    result.annotate(adata)
    adata.write_h5ad(tmp_path / "annotated.h5ad")
    again = anndata.read_h5ad(tmp_path / "annotated.h5ad")
    assert again.var["zicheck_verdict"].tolist() == result.genes["verdict"].tolist()
    np.testing.assert_array_equal(again.obs["zicheck_d0"], result.cells["d0"])
    assert json.loads(again.uns["zicheck_summary"]) == result.summary
    assert again.uns["zicheck_groups"]["group"].tolist() == result.groups["group"].tolist()
    later = zicheck.d0(again)
    assert later.summary["decoder"]["family"] == "nb"
    later.annotate(again)
    assert "zicheck_verdict" not in again.var and list(again.uns) == ["zicheck_summary"]


def test_subsets_are_annotated_by_name(adata, tmp_path):
    result = zicheck.check(adata, genes=["gene3", "gene7"])
    other = adata[::-2, ["gene7", "gene1", "gene3"]].copy()
    result.annotate(other)
    other.write_h5ad(tmp_path / "subset.h5ad")
    d0 = result.genes["d0"]
    np.testing.assert_array_equal(other.var["zicheck_d0"], [d0[1], np.nan, d0[0]])
    assert other.obs["zicheck_library"].tolist() == adata.X.toarray().sum(axis=1)[::-2].tolist()


def test_repeated_names_are_matched_in_order_or_refused(adata):
    adata.var_names = ["twin", "other", "twin", *adata.var_names[3:]]
    result = zicheck.d0(adata)
    part = adata[:, :5].copy()
    result.annotate(part)
    assert part.var["zicheck_d0"].tolist() == result.genes["d0"][:5].tolist()
    for ambiguous in (adata[:, 1:].copy(), adata[:, ::-1].copy()):
        with pytest.raises(zicheck.InputError, match="ambiguous: twin"):
            result.annotate(ambiguous)
        assert not ambiguous.uns


def test_gate_and_versus_take_results_or_folders(adata, tmp_path):
    first, second = zicheck.check(adata), zicheck.zeros(adata, pi=0.1)
    second.save(tmp_path)
    assert zicheck.gate(first, ["isolated_excess", "unused_pi"]) == ["isolated_excess"]
    with pytest.raises(zicheck.InputError, match="no verdict"):
        zicheck.gate(tmp_path, "isolated_excess")
    difference = (second.cells["loglik"] - first.cells["loglik"]).mean()
    for other in (second, tmp_path):
        assert zicheck.versus(first, other)["loglik"]["all"]["difference"] == pytest.approx(
            difference
        )


def test_gate_takes_a_batch(adata, tmp_path):
    adata.write_h5ad(tmp_path / "a.h5ad")
    simulate(300, 30, seed=3).write_h5ad(tmp_path / "b.h5ad")
    command = [sys.executable, "-m", "zicheck", "--out", "batch", "--force", "b.h5ad", "a.h5ad"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    codes = ["isolated_excess", "unused_pi"]
    assert zicheck.gate(tmp_path / "batch", codes) == ["isolated_excess"]
    (tmp_path / "a.h5ad").write_text("damaged")
    subprocess.run(command, cwd=tmp_path, capture_output=True)
    with pytest.raises(zicheck.InputError, match="its check failed"):
        zicheck.gate(tmp_path / "batch", codes)


def test_a_view_of_a_backed_file_cannot_be_annotated(adata, tmp_path):
    adata.write_h5ad(tmp_path / "a.h5ad")
    view = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")[:100]
    with pytest.raises(zicheck.InputError, match="to_memory"):
        zicheck.d0(view).annotate(view)


@pytest.mark.extras
def test_a_lazy_anndata_gives_what_its_file_gives(adata, tmp_path):
    adata.write_h5ad(path := tmp_path / "a.h5ad")
    lazy = zicheck.residuals(anndata.experimental.read_lazy(path), by="cell_type")
    pd.testing.assert_frame_equal(lazy.groups, zicheck.residuals(path, by="cell_type").groups)
