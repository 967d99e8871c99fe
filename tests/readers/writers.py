"""The example counts in every format. Each writer returns the path to open."""

import gzip
import shutil

import h5py
import numpy as np
from scipy import io, sparse

from tests.inputs.examples import CELLS, COUNTS, GENES, annotated, frame

TEXT = h5py.string_dtype()


def h5ad(convert, **options):
    def write(folder):
        data = annotated(decoder=False)
        data.X = convert(COUNTS)
        data.write_h5ad(folder / "a.h5ad", **options)
        return folder / "a.h5ad"

    return write


def zarr_folder(folder):
    annotated(decoder=False).write_zarr(folder / "a.zarr")
    return folder / "a.zarr"


def zarr_zip(folder):
    return shutil.make_archive(folder / "a.zarr", "zip", folder, zarr_folder(folder).name)


def h5mu(folder):
    with h5py.File(h5ad(np.array)(folder)) as one, h5py.File(folder / "a.h5mu", "w") as file:
        for name in ("prot", "rna"):
            one.copy("/", file.require_group("mod"), name)
        file["mod/prot/X"][...] = 1
        one.copy("obs", file)
        one.copy("var", file)
    return folder / "a.h5mu"


def hdf5(values, **options):
    def write(folder):
        with h5py.File(folder / "a.h5", "w") as file:
            file.create_dataset("data/counts", data=values, **options)
            file.create_dataset("genes", data=GENES, dtype=TEXT)
            file.create_dataset("cells", data=CELLS, dtype=TEXT)
            file["data/loop"] = file["data"]
        return folder / "a.h5"

    return write


_FEATURES = [*GENES[:2], "CD4_antibody", *GENES[2:]]
_TYPES = ["Antibody Capture" if "antibody" in name else "Gene Expression" for name in _FEATURES]
_IDS = [f"ENSG{i:011}" for i in range(len(_FEATURES))]
_WITH_ANTIBODY = sparse.csc_array(np.insert(COUNTS, 2, 99, axis=1).T)


def cellranger(folder):
    texts = {"name": _FEATURES, "id": _IDS, "feature_type": _TYPES}
    with h5py.File(folder / "a.h5", "w") as file:
        for part in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{part}"] = getattr(_WITH_ANTIBODY, part)
        file["matrix/barcodes"] = np.array(CELLS, "S")
        for name, values in texts.items():
            file[f"matrix/features/{name}"] = np.array([text.encode() for text in values])
    return folder / "a.h5"


def mtx_folder(folder):
    io.mmwrite(folder / "matrix.mtx", _WITH_ANTIBODY)
    features = "\n".join(map("\t".join, zip(_IDS, _FEATURES, _TYPES, strict=True)))
    (folder / "features.tsv.gz").write_bytes(gzip.compress(features.encode()))
    (folder / "barcodes.tsv").write_text("\n".join(CELLS))
    return folder


def mtx_with_prefix(folder):
    with gzip.open(folder / "GSM1_matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, COUNTS.astype(float))
    (folder / "GSM1_genes.txt").write_text("\n".join(GENES), "utf-8")
    (folder / "GSM1_barcodes.txt").write_text("\n".join(CELLS))
    return folder / "GSM1_matrix.mtx.gz"


def loom(folder):
    with h5py.File(folder / "a.loom", "w") as file:
        file.create_dataset("matrix", data=COUNTS.T, chunks=(4, 4), compression="gzip")
        file.create_dataset("row_attrs/Gene", data=GENES, dtype=TEXT)
        file.create_dataset("col_attrs/CellID", data=CELLS, dtype=TEXT)
    return folder / "a.loom"


def h5seurat(folder):
    with h5py.File(folder / "a.h5Seurat", "w") as file:
        file.create_dataset("cell.names", data=CELLS, dtype=TEXT)
        for assay, values in (("RNA", COUNTS), ("SCT", COUNTS + 1)):
            file.create_dataset(f"assays/{assay}/features", data=GENES, dtype=TEXT)
            file[f"assays/{assay}/scale.data"] = values[:, :3] - 0.5
            for part in ("data", "indices", "indptr"):
                file[f"assays/{assay}/counts/{part}"] = getattr(sparse.csc_array(values.T), part)
    return folder / "a.h5Seurat"


def npz(folder):
    np.savez_compressed(folder / "a.npz", counts=COUNTS.T, genes=GENES, cells=CELLS)
    return folder / "a.npz"


def table(name, values, **options):
    def write(folder):
        values.to_csv(folder / name, **options)
        return folder / name

    return write


WRITERS = {
    "csr": h5ad(sparse.csr_matrix),
    "csc": h5ad(sparse.csc_matrix, compression="gzip"),
    "dense": h5ad(np.float32, compression="lzf"),
    "zarr": zarr_folder,
    "zarr zip": zarr_zip,
    "h5mu": h5mu,
    "hdf5": hdf5(COUNTS.astype(">u2"), chunks=(5, 3)),
    "hdf5 by gene": hdf5(COUNTS.T.astype("f2"), compression="gzip", shuffle=True),
    "cellranger": cellranger,
    "mtx": mtx_folder,
    "mtx with prefix": mtx_with_prefix,
    "loom": loom,
    "h5seurat": h5seurat,
    "npz": npz,
    "csv": table("a.csv", frame()),
    "tsv by gene": table("a.tsv.gz", frame().T, sep="\t", index_label=False),
}
