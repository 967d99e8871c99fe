import numpy as np
import pytest

from zicheck.execution import open_executor
from zicheck.inputs import open_dataset
from zicheck.options import Options
from zicheck.passes.gather import gather
from zicheck.passes.run import Run
from zicheck.simulator import simulate


@pytest.mark.parametrize("memory", ["64M", "4G"])
def test_gathered_genes_are_the_inputs_in_memory_and_in_a_file(memory):
    adata, options = simulate(3_000, 400, means=(1, 5)), Options(max_memory=memory)
    adata.X[2_900, 10] = 100_000  # only one tile needs 32 bits
    genes, parts = np.arange(0, 400, 2), [np.arange(0, 3_000, 3), np.arange(2, 3_000, 3)]
    with open_executor(options) as executor:
        run = Run(open_dataset(adata, options), options, executor)
        gathered = gather(run, genes, parts, "decoder")
    assert bool(gathered._stored) == (memory == "64M")
    some = np.array([10, 12, 18, 398, 4])
    for part, cells in enumerate(parts):
        np.testing.assert_array_equal(
            gathered.counts(some, part), adata.X[cells][:, some].T.toarray()
        )
        np.testing.assert_array_equal(
            gathered.exposure(some, part), adata.layers["mu"][cells].T[some]
        )
