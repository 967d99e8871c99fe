import pytest

import zicheck
from tests.outputs.names import AWKWARD
from zicheck.simulator import simulate


@pytest.fixture(scope="session")
def checked(sample_data):
    return zicheck.check(
        sample_data / "demo.h5ad", by="cell_type", within="batch", held_out="held_out"
    )


@pytest.fixture(scope="session")
def awkward():
    """A check in which every name that is shown is awkward, and every gene has an excess."""
    genes = len(AWKWARD)
    adata = simulate(400, genes, seed=1, causes={"excess": genes})
    adata.var_names = AWKWARD
    adata.obs["$\\kind$ <i>"] = [AWKWARD[cell % 8] for cell in range(400)]
    return zicheck.check(adata, by="$\\kind$ <i>", sample_name=AWKWARD[0] + AWKWARD[2])
