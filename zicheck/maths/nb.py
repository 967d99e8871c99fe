"""Formulas of the negative binomial, in alpha = 1 / theta, stable down to alpha = 0.

log P(y) = log P(0) + y log(mu / (1 + alpha mu)) + G(y) - log y!
log P(0) = -log(1 + alpha mu) / alpha,  G(y) = the sum over k < y of log(1 + k alpha)
"""

from zicheck.maths.compiler import formula
from zicheck.maths.elementary import log1p
from zicheck.maths.lanes import where
from zicheck.maths.simd import polynomial

LEAST_ALPHA = 1e-100  # stands for 0, so that the Poisson needs no formulas of its own
DIRECT_TERMS = 12  # of G; the Euler-Maclaurin formula gives the rest within 1e-8

_SLOPE = tuple((-1) ** k * (k + 1) / (k + 2) for k in range(7))
_BEND = tuple((-1) ** k * k * (k + 1) / (k + 2) for k in range(1, 8))


@formula
def log_zero_slopes(
    mu: float, alpha: float, log_term: float, damping: float
) -> tuple[float, float]:
    """The first two derivatives of log P(0) in alpha.

    `log_term` is log(1 + alpha mu) and `damping` is 1 / (1 + alpha mu).
    """
    x = alpha * mu
    theta = 1.0 / alpha
    first = theta * theta * (log_term - x * damping)
    second = theta * ((mu * damping) * (mu * damping) - 2.0 * first)
    cancels = x < 0.01
    return (
        where(cancels, mu * mu * polynomial(x, _SLOPE), first),
        where(cancels, mu * mu * mu * polynomial(x, _BEND), second),
    )


@formula
def gamma_antiderivative(y: float, alpha: float) -> tuple[float, float, float]:
    """F and its first two derivatives in alpha, where G(y) - G(x) = F(y) - F(x) for large x."""
    log_term = log1p(alpha * y)
    damping = 1.0 / (1.0 + alpha * y)
    first, second = log_zero_slopes(y, alpha, log_term, damping)
    damped, rate = y * damping, alpha * damping
    value = (y - 0.5 + 1.0 / alpha) * log_term - y + rate / 12.0 - rate * rate * rate / 360.0
    slope = (y - 0.5) * damped - first + damping * damping * (1.0 / 12.0 - rate * rate / 120.0)
    bend = (0.5 - y) * damped * damped - second - damped * damping * damping / 6.0
    return value, slope, bend
