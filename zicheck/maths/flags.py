"""A bit for each entry of a block of cells × genes, for the few that need work of their own.

A kernel that stopped for each of them would lose its pace. It stores the `mask_bits` of its
lanes instead, and the entries are listed afterwards.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from zicheck.maths.compiler import kernel
from zicheck.maths.lanes import LANES
from zicheck.maths.simd import TILE, count_bits, pointer, scratch

_WORD = 64


def no_flags(cells: int, genes: int) -> np.ndarray:
    """[cells, sets of lanes]"""
    return np.zeros((cells, -(-genes // _WORD)), np.int64).view(f"u{LANES // 8}")


def flagged_positions(flags: np.ndarray, genes: int) -> tuple[np.ndarray, np.ndarray]:
    """The cells and genes of the flagged entries. Lanes past the last gene are passed over."""
    words = flags.view(np.int64)
    found = np.empty((2, _count(words)), np.int64)
    number = _list(words, genes, *found)
    return found[0, :number], found[1, :number]


@kernel(writes="")
def _count(words: np.ndarray) -> int:
    number, word = 0, pointer(words, 0)
    for k in range(words.size):
        number += count_bits(word[k])
    return number


@kernel(writes="cells columns")
def _list(words: np.ndarray, genes: int, cells: np.ndarray, columns: np.ndarray) -> int:
    """No branch depends on a bit, since the processor could not foresee it."""
    used, rows, firsts = scratch(2, np.int64), scratch(2, np.int64), scratch(2, np.int64)
    cell_of, gene_of, number, waiting = pointer(cells, 0), pointer(columns, 0), 0, 0
    for cell in range(len(words)):
        row = pointer(words, cell * words.shape[1])
        for start in range(0, words.shape[1], TILE):
            stop = min(start + TILE, words.shape[1])
            for word in range(start, stop):
                used[waiting], rows[waiting], firsts[waiting] = row[word], cell, _WORD * word
                waiting += row[word] != 0
            if waiting < TILE and (cell, stop) != (len(words) - 1, words.shape[1]):
                continue
            at = 0
            while at < waiting:
                bits = used[at]
                gene = firsts[at] + trailing_zeros(bits)
                cell_of[number], gene_of[number], used[at] = rows[at], gene, bits & bits - 1
                number += gene < genes
                at += bits & bits - 1 == 0
            waiting = 0
    return number
