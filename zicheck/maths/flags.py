"""A bit for each entry of a block of cells × genes, for the few that need work of their own.

A kernel that stopped for each of them would lose its pace. It stores the `mask_bits` of its
lanes instead, and the entries are listed afterwards.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from zicheck.maths.compiler import formula
from zicheck.maths.lanes import LANES
from zicheck.maths.simd import TILE, as_pointer_to, count_bits, pointer, scratch

_WORD = 64


def no_flags(cells: int, genes: int) -> np.ndarray:
    """[cells, words]"""
    return np.zeros((cells, -(-genes // _WORD)), np.int64)


def flags_of(mask: np.ndarray) -> np.ndarray:
    flags, packed = no_flags(*mask.shape), np.packbits(mask, axis=1, bitorder="little")
    flags.view(np.uint8)[:, : packed.shape[1]] = packed
    return flags


def room_to_list(flags: np.ndarray) -> np.ndarray:
    """For `list_flags`, whatever is flagged. Only what it uses takes up memory."""
    return np.empty((2, _WORD * flags.size), np.int32)


@formula
def set_flags(flags: np.ndarray, cell: int, gene: int, size: int, bits: int) -> None:
    """For up to `size` lanes from `gene` on."""
    parts = as_pointer_to(pointer(flags, cell * flags.shape[1]), np.uint16)
    parts[np.uint64(gene) // np.uint64(LANES)] = bits & (1 << min(size, LANES)) - 1


@formula
def count_flags(flags: np.ndarray) -> int:
    number, word = 0, pointer(flags, 0)
    for k in range(flags.size):
        number += count_bits(word[k])
    return number


@formula
def list_flags(words: np.ndarray, found: np.ndarray) -> int:
    """Puts the flagged entries' cells and genes into `found` [2, room]; returns their number.

    No branch depends on a bit, since the processor could not foresee it.
    """
    used, rows, firsts = scratch(2, np.int64), scratch(2, np.int64), scratch(2, np.int64)
    cell_of, gene_of, number, waiting = pointer(found, 0), pointer(found, found.shape[1]), 0, 0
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
                cell_of[number], gene_of[number] = rows[at], firsts[at] + trailing_zeros(bits)
                used[at], number = bits & bits - 1, number + 1
                at += bits & bits - 1 == 0
            waiting = 0
    return number
