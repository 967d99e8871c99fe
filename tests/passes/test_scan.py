import numpy as np
import pytest

from zicheck.execution import open_executor
from zicheck.inputs import open_dataset
from zicheck.options import Options
from zicheck.passes import block_reader, strips
from zicheck.passes.run import Run
from zicheck.passes.scan import Accumulator, scan
from zicheck.simulator import simulate


class SquaredErrors(Accumulator):
    def start(self):
        self.per_gene, self.per_cell = np.zeros(300), []

    def add_block(self, block):
        self.in_block = np.zeros(len(block.library))

    def add_strip(self, strip):
        squares = (strip.counts - strip.mean.astype(float)) ** 2
        self.per_gene[strip.columns] += squares.sum(axis=0)
        self.in_block += squares.sum(axis=1)

    def end_block(self, block):
        self.per_cell += list(self.in_block)

    def merge(self, later):
        self.per_gene += later.per_gene
        self.per_cell += later.per_cell


def test_a_new_statistic_sees_every_entry_once_and_in_order(monkeypatch):
    monkeypatch.setattr(block_reader, "BLOCK_ENTRIES", 300 * 70)
    monkeypatch.setattr(strips, "_STRIP_ENTRIES", 1)
    adata, options = simulate(600, 300), Options()
    dataset = open_dataset(adata, options)
    with open_executor(options) as executor:
        errors = scan(Run(dataset, options, executor), [SquaredErrors()])[SquaredErrors]
    squares = (adata.X.toarray() - adata.layers["mu"].astype(float)) ** 2
    np.testing.assert_allclose(errors.per_gene, squares.sum(axis=0))
    np.testing.assert_allclose(errors.per_cell, squares.sum(axis=1))
    with pytest.raises(ValueError, match="read-only"):
        errors.per_gene[0] = 0
