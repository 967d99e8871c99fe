"""Rows of numbers and ready text, as tab-separated bytes."""

from typing import Any

import numpy as np

from zicheck.maths.compiler import formula, kernel
from zicheck.maths.lanes import swap_bits
from zicheck.maths.simd import pointer, scratch

REAL, WHOLE, TEXT = range(3)  # the kinds of column
NO_NUMBER = np.iinfo(np.int64).min  # an empty field of a WHOLE column

_DIGITS = 10  # significant ones
_LONGEST_NUMBER = 24  # with its tab
_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_WHOLE_POWERS = np.array([10**power for power in range(20)], np.uint64)
_INFINITY = np.frombuffer(b"inf", np.uint8)
_TAB, _NEWLINE, _MINUS, _PLUS, _POINT, _ZERO, _E = b"\t\n-+.0e"


def text_rows(kinds: list[int], fields: np.ndarray, texts: list[bytes]) -> bytes:
    """`fields` is int64 [columns, rows]: a float's bits, a whole number, or a text's length.

    `texts` holds each column's texts, with one byte after each. Floats are written as by %.10g,
    and NaN as an empty field.
    """
    starts = np.cumsum([0, *map(len, texts)])
    out = np.empty(_LONGEST_NUMBER * fields.size + starts[-1], np.uint8)
    joined = np.frombuffer(b"".join(texts), np.uint8)
    return out[: _write_rows(np.array(kinds), fields, joined, starts, out)].tobytes()


@formula
def _write_digits(out: Any, at: int, number: np.uint64, digits: int) -> int:
    """At least so many digits. Returns the position after them."""
    while digits < 20 and number >= _WHOLE_POWERS[digits]:
        digits += 1
    for place in range(at + digits - 1, at - 1, -1):
        out[place] = _ZERO + np.int64(number % np.uint64(10))
        number //= np.uint64(10)
    return at + digits


@formula
def _shifted(size: float, power: int) -> float:
    """Times 10 to that power, which need not be a float itself."""
    if power > 300:
        size, power = size * 1e100, power - 100
    return size * _POWERS[power] if power >= 0 else size / _POWERS[-power]


@formula
def _write_size(out: Any, at: int, size: float) -> int:
    """A finite number above 0. Returns the position after it."""
    # From the binary exponent: the decimal one, or one less.
    bits = swap_bits(size * 2.0**64) - (64 << 52) if size < 1e-300 else swap_bits(size)
    exponent = ((bits >> 52) - 1023) * 78_913 >> 18
    exponent += _shifted(size, _DIGITS - 1 - exponent) >= 10.0**_DIGITS - 0.5
    digits = scratch(1, np.uint8)
    _write_digits(digits, 0, np.uint64(np.rint(_shifted(size, _DIGITS - 1 - exponent))), _DIGITS)
    plain = -4 <= exponent < _DIGITS
    point, used = exponent + 1 if plain else 1, _DIGITS
    while digits[used - 1] == _ZERO:
        used -= 1
    for place in range(min(point - 1, 0), max(used, point)):
        if place == point:
            out[at], at = _POINT, at + 1
        out[at], at = digits[place] if place >= 0 else _ZERO, at + 1
    if plain:
        return at
    out[at], out[at + 1] = _E, _MINUS if exponent < 0 else _PLUS
    return _write_digits(out, at + 2, np.uint64(abs(exponent)), 2)


@kernel(writes="starts out")
def _write_rows(
    kinds: np.ndarray, fields: np.ndarray, texts: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> int:
    target, at = pointer(out, 0), 0
    for row in range(fields.shape[1]):
        for column in range(len(kinds)):
            field, kind = fields[column, row], kinds[column]
            size = abs(swap_bits(field))
            if kind == TEXT:
                source = pointer(texts, starts[column])
                for k in range(field):
                    target[at + k] = source[k]
                starts[column] += field + 1
                at += field
            elif field != NO_NUMBER if kind == WHOLE else not np.isnan(size):
                target[at] = _MINUS
                at += field < 0
                if kind == WHOLE or size == 0:
                    at = _write_digits(target, at, np.uint64(abs(field) * (kind == WHOLE)), 1)
                elif size < np.inf:
                    at = _write_size(target, at, size)
                else:
                    for letter in _INFINITY:
                        target[at], at = letter, at + 1
            target[at], at = _TAB if column < len(kinds) - 1 else _NEWLINE, at + 1
    return at
