"""Rows and columns that are not counts, as other tools put them beside 300 cells × 40 genes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.inputs.examples import counts_of, opened, refusal
from zicheck.readers import non_counts

N = 300
rng = np.random.default_rng(5)
MEANS = np.exp(rng.normal(0, 0.35, (N, 1)) + rng.normal(0.5, 1, 40))
COUNTS = rng.poisson(MEANS * rng.gamma(3, 1 / 3, MEANS.shape))
GENES = [f"Abc{at}" for at in range(40)]
WELLS = [f"P{at // 96}_{'ABCDEFGH'[at % 96 // 12]}{at % 12 + 1}" for at in range(N)]
TABLE = pd.DataFrame(COUNTS, pd.Index(WELLS, name="cell"), GENES)
BY_GENE = TABLE.T.rename_axis("gene")

# Named like symbols where the values alone must tell.
ABOUT_CELLS = {
    "field of view": {"FOV": np.repeat(np.arange(1, 61), 5)},
    "uneven fields": {"FOV": np.repeat([1, 2, 3, 4], [150, 100, 49, 1])},
    "number within a field": {"Nr": np.tile(np.arange(1, 11), 30)},
    "shuffled time points": {"Hours": rng.choice([0, 6, 12, 24], N)},
    "three days": {"Day": rng.choice([1, 2, 3], N)},
    "treatment": {"KO": rng.integers(2, size=N)},
    "constant": {"Run": np.ones(N, int)},
    "ascending ids": {"Tag": 1000 + 7 * np.arange(N)},
    "long ids": {"UID": rng.integers(10**17, 10**18, N)},
    "positions": {"Xc": rng.normal(size=N), "Yc": rng.uniform(0, 900, N)},
    "pixels": dict(zip("XY", np.random.default_rng(1).integers(5000, size=(2, N)), strict=True)),
    "total": {"RNA": COUNTS.sum(axis=1)},
    "depth over more genes": {"RNA": COUNTS.sum(axis=1), "reads": 9 * COUNTS.sum(axis=1)},
    "STAR": {n: rng.poisson(9, N) for n in ("N_unmapped", "N_noFeature", "N_ambiguous")},
    "HTSeq": {"__no_feature": rng.poisson(30, N), "__too_low_aQual": np.zeros(N, int)},
    "old HTSeq": {n: rng.poisson(5, N) for n in ("no_feature", "ambiguous", "too_low_aQual")},
    "featureCounts": {"Unassigned_NoFeatures": rng.poisson(4, N)},
}


def read(table, folder, **options):
    table.to_csv(folder / "a.csv", index=table.index.name is not None)
    return opened(folder / "a.csv", **options)


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("genes_in", ["rows", "columns"])
@pytest.mark.parametrize("kind", ABOUT_CELLS)
def test_numbers_about_cells_become_annotations(kind, genes_in, side, tmp_path):
    extra = pd.DataFrame(ABOUT_CELLS[kind], TABLE.index)
    table = pd.concat([extra, TABLE][:: 1 if side == "before" else -1], axis=1)
    dataset = read(table.T.rename_axis("gene") if genes_in == "rows" else table, tmp_path)
    assert dataset.genes.tolist() == GENES
    assert_array_equal(counts_of(dataset, N), COUNTS)
    for name in extra:
        assert name in dataset.notes[0]
        np.testing.assert_allclose(dataset.annotation(name), extra[name])


def test_cosmx_with_the_transcripts_outside_cells(tmp_path):
    fields = pd.DataFrame({"fov": np.repeat([1, 2, 3], 101), "cell_ID": np.tile(range(101), 3)})
    counts = np.insert(COUNTS, [0, 100, 200], rng.poisson(2 * MEANS.sum(axis=0), (3, 40)), axis=0)
    dataset = read(fields.join(pd.DataFrame(counts, columns=GENES)), tmp_path, genes_in="columns")
    assert_array_equal(counts_of(dataset, N), COUNTS)
    assert dataset.annotation("fov").tolist() == [1] * 100 + [2] * 100 + [3] * 100


@pytest.mark.parametrize("heading", ["Width", "GeneSize"])
def test_gene_lengths_are_no_cell(heading, tmp_path):
    table = BY_GENE.assign(**{heading: rng.integers(500, 9000, 40)})
    assert read(table, tmp_path).cells.tolist() == WELLS


def test_a_row_of_cell_types(tmp_path):
    types = pd.DataFrame([["B", "T", "NK"] * 100], pd.Index(["Type"], name="gene"), WELLS)
    dataset = read(pd.concat([types, BY_GENE]), tmp_path)
    assert_array_equal(counts_of(dataset, N), COUNTS)
    assert dataset.annotation("Type").tolist() == ["B", "T", "NK"] * 100


SYMBOLS = ["IDS", "VARS", "Ids", "Vars", "nan", "na", "NA", "row", "Y_RNA", "Metazoa_SRP", "raptor"]


@pytest.mark.parametrize("symbol", SYMBOLS)
def test_real_symbols_stay_genes(symbol, tmp_path):
    table = TABLE.rename(columns={GENES[0]: symbol})
    for saved in (table, table.reset_index(drop=True), table.T.rename_axis("gene")):
        dataset = read(saved, tmp_path)
        assert dataset.genes.tolist() == table.columns.tolist()
        assert_array_equal(counts_of(dataset, N), COUNTS)


def test_odd_genes_stay_genes(tmp_path):
    odd = {
        "MALAT1": 5 * COUNTS.sum(axis=1) + rng.poisson(50, N),
        "XIST": np.repeat([0, 1], N // 2) * rng.poisson(20, N),
        "Absent1": np.zeros(N, int),
        "Rare1": (np.arange(N) % 60 == 0).astype(int),
    }
    table = TABLE.assign(**odd).sort_values(GENES[3])
    assert read(table, tmp_path).genes.tolist() == table.columns.tolist()
    assert "MALAT1 outweighs" in read(table, tmp_path).notes[0]
    assert read(TABLE.clip(upper=1), tmp_path).genes.tolist() == GENES
    table = TABLE.assign(Day=np.arange(N) % 3)
    assert "Day" in read(table, tmp_path, genes="Day").genes


@pytest.mark.parametrize("theta", [1, 3, 10, 100])
def test_read_counts_are_not_taken_for_positions(theta):
    rng = np.random.default_rng(theta)
    counts = rng.poisson(rng.gamma(theta, 5000 / theta, (500, 200)))
    assert not any(map(non_counts._evenly_spread, counts))


@pytest.mark.parametrize("cells", [12, 100, 5000])
def test_poisson_noise_is_enough_in_any_order(cells):
    counts = np.random.default_rng(cells).poisson(np.geomspace(0.01, 1e4, 300), (cells, 300)).T
    assert not any(map(non_counts._lacks_noise, counts.astype(float)))
    assert sum(map(non_counts._lacks_noise, np.sort(counts).astype(float))) <= 3


def test_estimated_counts_are_refused_not_thinned_out(tmp_path):
    (TABLE * np.where(np.arange(40) < 25, 0.93, 1)).to_csv(tmp_path / "a.csv")
    assert "estimated or ambient-corrected" in refusal(tmp_path / "a.csv")


@pytest.mark.parametrize("cells", [N, 30])
def test_without_row_names_the_values_must_agree_that_columns_are_genes(cells, tmp_path):
    table = TABLE[:cells].reset_index(drop=True)
    assert_array_equal(counts_of(read(table, tmp_path), N), COUNTS[:cells])
    TABLE[:cells].T.to_csv(tmp_path / "a.csv", index=False)
    assert "--genes-in" in refusal(tmp_path / "a.csv")


@pytest.mark.parametrize("layout", ["Rhapsody", "no headings", "numbered genes", "with zeros"])
def test_long_tables_are_refused(layout, tmp_path):
    cell, gene = np.nonzero(COUNTS + (layout == "with zeros"))
    found = COUNTS[cell, gene]
    genes = gene + 1 if layout == "numbered genes" else np.array(GENES)[gene]
    table = pd.DataFrame({"Cell_Index": 7 * cell, "Gene": genes, "reads": 3 * found, "UMI": found})
    table.to_csv(
        tmp_path / "a.st", sep="\t", index=False, header=layout in ("Rhapsody", "with zeros")
    )
    assert "long table" in refusal(tmp_path / "a.st")


def test_plates_and_wells_make_no_long_table(tmp_path):
    table = pd.DataFrame([name.split("_") for name in WELLS], columns=["plate", "well"])
    assert read(table.assign(y=COUNTS[:, 0]), tmp_path).genes.tolist() == ["y"]


def test_one_wild_value_sets_no_cell_aside(tmp_path):
    table = BY_GENE + 1
    table.iloc[0, 0] = 10**7
    assert read(table, tmp_path).cells.tolist() == WELLS
