import dataclasses
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest

import zicheck
from zicheck.commands import analyses
from zicheck.errors import InputError, UsageError
from zicheck.inputs import open_dataset
from zicheck.options import Options
from zicheck.outputs import export
from zicheck.passes.block_reader import BlockReader
from zicheck.simulator import simulate

CELLS, GENES = 201, 25


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(BlockReader, "block_cells", 50)  # the last block has one cell


@pytest.fixture
def adata():
    return simulate(CELLS, GENES, seed=2)


@pytest.fixture
def source(adata, tmp_path):
    adata.write_h5ad(tmp_path / "in.h5ad")
    return tmp_path / "in.h5ad"


def exported(data, folder, **options):
    zicheck.export(data, folder / "out.h5ad", **options)
    return anndata.read_h5ad(folder / "out.h5ad")


def test_anndata_reads_what_was_given(adata, tmp_path):
    adata.obs["kind"] = np.where(np.arange(CELLS) % 3, "Zürich", None)
    adata.obs["age"] = np.arange(CELLS) / 2
    adata.obs["ng/µl"] = adata.obs["theta"] = pd.array([None, *range(1, CELLS)], dtype="Int64")
    back = exported(adata, tmp_path, by=["kind", "mean"], covariates="age", held_out="held_out")
    assert back.obs["ng_µl"].equals(adata.obs["ng/µl"])
    assert zicheck.d0(tmp_path / "out.h5ad").summary["input"]["cells"] == CELLS
    assert (back.X.format, (back.X != adata.X).nnz) == ("csr", 0)
    assert np.array_equal(back.layers["mu"], adata.layers["mu"])
    np.testing.assert_allclose(back.var["theta"], adata.var["theta"], rtol=1e-6)
    assert list(back.obs_names) == list(adata.obs_names)
    assert list(back.var_names) == list(adata.var_names)
    assert list(back.obs["kind"].isna()) == list(adata.obs["kind"].isna())
    assert set(back.obs["kind"].dropna()) == {"Zürich"}
    for name in ("age", "cell_type", "held_out"):
        assert list(back.obs[name]) == list(adata.obs[name])


def per_entry(low, high):
    return np.random.default_rng(0).uniform(low, high, (CELLS, GENES)).astype(np.float32)


@pytest.mark.parametrize(
    ("options", "elements"),
    [
        ({"held_out": "obs/test"}, {"layers/mu", "var/theta"}),
        ({"alpha": 0}, {"layers/mu", "var/theta"}),
        ({"log_theta": per_entry(1, 2)}, {"layers/mu", "layers/theta"}),
        ({"pi_logit": per_entry(-6, -4)}, {"layers/mu", "var/theta", "layers/pi"}),
        ({"pi": np.full(GENES, 0.01)}, {"layers/mu", "var/theta", "var/pi"}),
        ({"held_out": per_entry(0, 1) < 0.2}, {"layers/mu", "var/theta", "layers/held_out"}),
        ({"mean": "var/true_level"}, {"var/mu", "var/theta"}),
        ({"model": "builtin"}, {"layers/mu", "var/theta"}),
    ],
)
def test_an_export_is_checked_alike_with_no_options(adata, tmp_path, options, elements):
    adata.obs = adata.obs.rename(columns={"held_out": "test"})
    back = exported(adata, tmp_path, **options)
    layers = {f"layers/{name}" for name in back.layers if name}
    assert layers | {f"var/{name}" for name in back.var} == elements
    direct, later = zicheck.zeros(adata, **options), zicheck.zeros(tmp_path / "out.h5ad")
    pd.testing.assert_frame_equal(later.genes, direct.genes, rtol=1e-4, atol=1e-4)
    assert later.summary["decoder"]["family"] == direct.summary["decoder"]["family"]
    assert ("held_out" in later.summary) == ("held_out" in options)
    for part in ("training", "held_out") if "held_out" in options else ():
        found, expected = (run.summary["held_out"][part] for run in (later, direct))
        assert found["observed"] == expected["observed"]


def test_only_the_chosen_genes_are_written(adata, tmp_path):
    genes = ["gene3", "gene20"]
    back = exported(adata, tmp_path, genes=genes)
    assert list(back.var_names) == genes
    assert np.array_equal(back.X.toarray(), adata[:, genes].X.toarray())
    assert np.array_equal(back.layers["mu"], adata[:, genes].layers["mu"])


def test_the_batch_is_read_back(adata, tmp_path):
    dataset = dataclasses.replace(open_dataset(adata, Options()), batch="batch")
    with analyses.checked(dataset, Options()) as ready:
        export.write_export(*ready, tmp_path / "out.h5ad", Options())
    back = open_dataset(tmp_path / "out.h5ad", Options())
    assert back.batch == "batch"
    assert list(back.annotation("batch")) == list(adata.obs["batch"])


def test_posterior_draws_are_refused(adata, tmp_path):
    draws = np.stack([adata.layers["mu"] * 0.9, adata.layers["mu"] * 1.1])
    with pytest.raises(UsageError, match="one latent state"):
        exported(adata, tmp_path, mean=draws)
    assert not list(tmp_path.iterdir())


def test_an_existing_file_is_replaced_only_under_force(source, tmp_path):
    (tmp_path / "out.h5ad").write_text("earlier")
    with pytest.raises(InputError, match="--force"):
        exported(source, tmp_path)
    assert (tmp_path / "out.h5ad").read_text() == "earlier"
    assert exported(source, tmp_path, force=True).shape == (CELLS, GENES)


def test_an_input_is_never_replaced(source, tmp_path):
    other, link = tmp_path / "other.h5ad", tmp_path / "link.h5ad"
    other.write_bytes(before := source.read_bytes())
    link.symlink_to(source)
    for dest in (source, link, other):
        with pytest.raises(InputError, match="is an input"):
            zicheck.export(source, dest, force=True, mean=f"{other}:layers/mu")
        assert dest.read_bytes() == before


def test_the_file_behind_a_backed_anndata_is_an_input(source):
    before = source.read_bytes()
    with pytest.raises(InputError, match="is an input"):
        zicheck.export(anndata.read_h5ad(source, backed="r")[:100], source, force=True)
    assert source.read_bytes() == before


def test_the_inputs_own_held_out_column_is_kept(adata, tmp_path):
    own = list(adata.obs.held_out)
    assert list(exported(adata, tmp_path).obs.held_out) == own
    assert "held_out" not in zicheck.d0(tmp_path / "out.h5ad").summary
    back = exported(adata, tmp_path, held_out=~adata.obs.held_out, force=True)
    assert list(back.obs.held_out_of_input) == list(~back.obs.held_out) == own


def test_an_interruption_leaves_the_earlier_file_and_nothing_else(source, tmp_path):
    def interrupt(stage, done, total):
        if stage == "Exporting" and done >= 100:
            raise KeyboardInterrupt

    (tmp_path / "out.h5ad").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        exported(source, tmp_path, force=True, progress=interrupt)
    assert {path.name for path in tmp_path.iterdir()} == {"in.h5ad", "out.h5ad"}
    assert (tmp_path / "out.h5ad").read_text() == "earlier"


@pytest.mark.parametrize("room", [3_000, 400_000])
def test_a_full_disk_is_an_error_and_leaves_nothing(source, tmp_path, room):
    resource = pytest.importorskip("resource")
    zicheck.export(source, tmp_path / "warm.h5ad")  # the compiler's cache needs room too
    done = subprocess.run(
        [sys.executable, "-m", "zicheck", "export", source, tmp_path / "out.h5ad"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (3, False), done.stderr
    assert "cannot be written" in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"in.h5ad", "warm.h5ad"}
