"""exp and log as polynomials, which use SIMD lanes where the C library's functions do not."""

import math
from typing import Any

import numpy as np

from zicheck.maths.compiler import formula, reduction
from zicheck.maths.simd import polynomial, reinterpret


def _formulas(real: Any, whole: Any, log_terms: int, exp_terms: int) -> tuple[Any, Any, Any]:
    """For a float type and the integer type of its size. numba widens any bare constant."""
    digits, bias = whole(np.finfo(real).nmant), whole(np.finfo(real).maxexp - 1)
    one, two, ln2, per_ln2 = real(1), real(2), real(math.log(2)), real(1 / math.log(2))
    # Adding this puts a whole number, plus the bias, into the last bits of a float.
    shifter = real(2.0 ** int(digits) + int(bias))
    shifter_bits = real(2.0 ** int(digits)).view(whole)
    lift = one.view(whole) - real(math.sqrt(0.5)).view(whole)
    atanh = tuple(real(2 / (2 * k + 1)) for k in range(log_terms))
    expm1 = tuple(real(1 / math.factorial(k)) for k in range(1, exp_terms + 1))
    exponents, least, nothing = whole(2 * bias + 1), real((1 - bias) * math.log(2) + 0.3), real(0)

    def reduce_log(value: Any, minus_one: Any) -> tuple[Any, Any]:
        """The first half of a logarithm. Two short loops overlap better than a long one."""
        bits = reinterpret(value, whole)
        biased = whole(whole(bits + lift) >> digits & exponents)
        mantissa = reinterpret(whole(bits - ((biased - bias) << digits)), real)
        exponent = reinterpret(whole(biased | shifter_bits), real) - shifter
        excess = minus_one if biased == bias else mantissa - one
        return exponent, excess / (two + excess)

    def finish_log(exponent: Any, ratio: Any) -> Any:
        return exponent * ln2 + ratio * polynomial(ratio * ratio, atanh)

    def exp_and_complement(x: Any) -> tuple[Any, Any]:
        """exp(x) and 1 - exp(x), both to full relative precision, short of overflow."""
        power = np.rint(x * per_ln2)
        rest = x - power * ln2
        small = rest * polynomial(rest, expm1)
        scale = reinterpret(whole(reinterpret(power + shifter, whole) << digits), real)
        return (
            nothing if x < least else scale + scale * small,
            one if x < least else (one - scale) - scale * small,
        )

    return formula(reduce_log), formula(finish_log), formula(exp_and_complement)


reduce_log, finish_log, exp_and_complement = _formulas(np.float64, np.int64, 8, 10)
reduce_log32, finish_log32, exp_and_complement32 = _formulas(np.float32, np.int32, 5, 7)


@formula
def log(x: float) -> float:
    """For positive x; 0 gives -709."""
    return finish_log(*reduce_log(x, x - 1.0))


@formula
def log1p(x: float) -> float:
    return finish_log(*reduce_log(1.0 + x, x))


@reduction
def log_of_product(values: Any, size: int) -> float:
    """The sum of up to 1,000 logarithms, for the price of one. No value may be negative."""
    mantissas, exponents, zeros = 1.0, np.int64(0), np.int64(0)
    for k in range(size):
        bits = reinterpret(values[k], np.int64)
        mantissas *= reinterpret(bits & (2**52 - 1) | 1023 << 52, np.float64)
        exponents += np.int64(np.uint64(bits) >> np.uint64(52))
        zeros |= -np.int64(bits == 0)
    return -np.inf if zeros else log(mantissas) + float(exponents - 1023 * size) * math.log(2)
