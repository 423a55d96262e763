"""Functions of float64 arrays that give the same bits on every processor.

numpy picks its exp, log, sin and matrix products by the processor, and their last bits differ.
These use only operations that IEEE 754 defines exactly, and are good to a few units in the last
place.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

LOG_2_HIGH, LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06  # the first has few bits


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Σ coefficients[k]·x^k, by Horner's rule."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    return total + coefficients[0]


def exp(x: Any) -> Any:
    """With x held within ±700, so that the result is always positive and finite."""
    x = np.clip(x, -700.0, 700.0)
    k = np.rint(np.fmax(x, -700.0) * 1.4426950408889634)  # finite even for NaN
    r = x - k * LOG_2_HIGH - k * LOG_2_LOW
    q = r * r
    even = polynomial(q, (1, 5 / 44, 1 / 792, 1 / 665280))  # Padé's approximant of order 6
    odd = polynomial(q, (1 / 2, 1 / 66, 1 / 15840)) * r
    return np.ldexp((even + odd) / (even - odd), k.astype(np.int32))


def log(x: Any) -> Any:
    """For positive, finite x."""
    mantissa, k = np.frexp(x)
    low = mantissa < 0.7071067811865476
    mantissa, k = mantissa * (1 + low), k - low
    s = (mantissa - 1) / (mantissa + 1)
    return k * LOG_2_HIGH + (
        s * polynomial(s * s, [2 / n for n in range(1, 21, 2)]) + k * LOG_2_LOW
    )


def sin_pi(x: Any) -> Any:
    """sin(πx)."""
    k = np.rint(x)
    r = (x - k) * np.pi
    taylor = [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)]
    return (1 - 2 * (k % 2)) * r * polynomial(r * r, taylor)


def cos_pi(x: Any) -> Any:
    return sin_pi(0.5 - x)


def weighted_sums(counts: Any, values: Any) -> Any:
    """counts @ values.T, for whole counts that add up to at most 256 in each row.

    Each row of `values` is first rounded to 44 bits of its largest. Every partial sum is then
    exact, so the order in which BLAS adds them does not matter.
    """
    exponent = np.frexp(np.abs(values).max(axis=1, keepdims=True))[1] - 44
    return np.ldexp(counts @ np.rint(np.ldexp(values, -exponent)).T, exponent.T)
