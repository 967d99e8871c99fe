"""exp and log as polynomials, for a float64 or for lanes. The C library's do not vectorise."""

import math
from typing import Any, NamedTuple

import numpy as np

from zicheck.maths.compiler import formula
from zicheck.maths.lanes import by_precision, swap_bits, where
from zicheck.maths.simd import polynomial

_LN2 = math.log(2)


class _Format(NamedTuple):
    """What the formulas need to know of float32 or float64."""

    digits: int  # of the mantissa, in bits
    bias: int  # of the exponent
    shifter: float  # adding it rounds a number, and puts that plus the bias into the last bits
    shifter_bits: int  # of the same without the bias
    lift: int  # adding it to the bits raises the exponent from a mantissa of sqrt(2) on
    least_power: float  # below it, exp gives 0
    atanh: tuple[float, ...]  # the series of 2 atanh(x) / x, in x²
    expm1: tuple[float, ...]  # the series of (exp(x) - 1) / x


def _format(real: Any, atanh: tuple[float, ...], expm1: tuple[float, ...]) -> _Format:
    def bits(value: float) -> int:
        return int(real(value).view(f"i{real().itemsize}"))

    digits, bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    return _Format(
        digits=digits,
        bias=bias,
        shifter=2.0**digits + bias,
        shifter_bits=bits(2.0**digits),
        lift=bits(1) - bits(math.sqrt(0.5)),
        least_power=(1 - bias) * _LN2 + 0.3,
        atanh=atanh,
        expm1=expm1,
    )


# Chebyshev interpolants, within 2e-8. They are a term shorter than the Taylor series would be.
_SINGLE = _format(
    np.float32,
    (2.0, 0.66666815, 0.39974851, 0.29924391),
    (1.0, 0.5, 0.16666505, 0.041666465, 0.0083691485, 0.0013933641),
)
_DOUBLE = _format(
    np.float64,
    tuple(2 / (2 * k + 1) for k in range(8)),
    tuple(1 / math.factorial(k) for k in range(1, 11)),
)


@formula
def _exponent(value: Any) -> Any:
    """Of the nearest power of 2, plus the bias."""
    form = by_precision(value, _SINGLE, _DOUBLE)
    return (swap_bits(value) + form.lift) >> form.digits


@formula
def _log(biased: Any, excess: Any) -> Any:
    """The logarithm of (1 + excess) times that power of 2."""
    form = by_precision(excess, _SINGLE, _DOUBLE)
    exponent = swap_bits(biased | form.shifter_bits) - form.shifter
    ratio = excess / (2.0 + excess)
    return exponent * _LN2 + ratio * polynomial(ratio * ratio, form.atanh)


@formula
def log(x: Any) -> Any:
    """For positive x; in float64, 0 gives -709."""
    form = by_precision(x, _SINGLE, _DOUBLE)
    biased = _exponent(x) & (2 * form.bias + 1)
    return _log(biased, swap_bits(swap_bits(x) - ((biased - form.bias) << form.digits)) - 1.0)


@formula
def log1p(x: Any) -> Any:
    """For x from -1 to near the largest float. The rounding of 1 + x does not enter."""
    form = by_precision(x, _SINGLE, _DOUBLE)
    biased = _exponent(1.0 + x)
    scale = swap_bits((2 * form.bias - biased) << form.digits)
    return _log(biased, x * scale + (scale - 1.0))


@formula
def exp_and_complement(x: Any) -> tuple[Any, Any]:
    """exp(x) and 1 - exp(x), both to full relative precision, short of overflow."""
    form = by_precision(x, _SINGLE, _DOUBLE)
    shifted = x * (1 / _LN2) + form.shifter
    rest = x - (shifted - form.shifter) * _LN2
    small = rest * polynomial(rest, form.expm1)
    scale = swap_bits(swap_bits(shifted) << form.digits)
    vanishes = x < form.least_power
    return (
        where(vanishes, 0.0, scale + scale * small),
        where(vanishes, 1.0, (1.0 - scale) - scale * small),
    )
