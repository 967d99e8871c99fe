import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import zicheck
from tests.outputs.conftest import awkward, checked
from zicheck.simulator import simulate

__all__ = ["awkward", "checked"]


@pytest.fixture(scope="session")
def tissue(tmp_path_factory):
    """Genes with ids, damaged cells in one corner, and 14 long labels in a file of their own."""
    folder = tmp_path_factory.mktemp("private folder")
    adata = simulate(1400, 120, seed=3, means=(0.3, 10), causes={"excess": 5})
    rng = np.random.default_rng(3)
    damaged = np.arange(1400) < 30
    kept = rng.random(adata.shape) >= 0.6 * damaged[:, None]
    adata.X = sparse.csr_matrix(adata.X.toarray() * kept)
    adata.var_names = [*(f"ARF{n}" for n in range(60)), *(f"PAR{n}" for n in range(59)), "AR"]
    adata.var["gene_ids"] = [f"ENSG{n:011}.4" for n in range(120)]
    adata.obsm["spatial"] = rng.random((1400, 2)) * np.where(damaged, 0.2, 1)[:, None]
    adata.write_h5ad(folder / "tissue.h5ad")
    labels = [f"a_long_name_of_a_study_donor_{n % 14}_with_a_long_ending" for n in range(1400)]
    pd.DataFrame({"donor": labels}, adata.obs_names).to_csv(folder / "meta.csv")
    return zicheck.check(folder / "tissue.h5ad", within=f"{folder / 'meta.csv'}:donor")
