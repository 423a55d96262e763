"""Noiseless target functions, batched over any leading axes."""

from functools import cache

import numpy as np
from numpy.polynomial.legendre import legvander

from pipeline.model import Array, portable

XOR_CORNERS = ((0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0))


def legendre_norms(order: int) -> Array:
    """E[L_q(x)²] = 1/(2q+1) for x uniform on [−1, 1] and q = 0..order."""
    return 1 / (2 * np.arange(order + 1) + 1)


def legendre_coefficients(rng: np.random.Generator, order: int, runs: int) -> Array:
    """c·a_q as [runs, order + 1]: a_q standard normal, c = (Σ 1/(2q+1))^−½.

    c is one constant per order, so E[f²] = 1 over targets and not for each of them. From one
    state of `rng`, a higher order keeps the a_q of a lower one.
    """
    return rng.standard_normal((order + 1, runs)).T / np.sqrt(legendre_norms(order).sum())


def legendre(coefficients: Array, x: Array) -> Array:
    """Σ_q coefficients[..., q] L_q(x[..., n]), as [..., n]. BLAS would round it by the machine."""
    return (legvander(x, coefficients.shape[-1] - 1) * coefficients[..., None, :]).sum(axis=-1)


def sine(x: Array) -> Array:
    """sin(πx)."""
    return portable.sin_pi(x)


def xor(x: Array) -> Array:
    """1 where exactly one of x[..., 0] and x[..., 1] is above ½, else 0."""
    return ((x[..., 0] > 0.5) != (x[..., 1] > 0.5)).astype(np.float64)


@cache
def quadrature(nodes: int = 256) -> tuple[Array, Array]:
    """Nodes and weights for a mean over [−1, 1], exact for polynomials of order < 2·nodes.

    Gauss's nodes are the roots of L_nodes. Newton's method finds the same bits on any machine.
    """
    x = -portable.cos_pi((np.arange(nodes) + 0.75) / (nodes + 0.5))
    for _ in range(5):
        before, last = legvander(x, nodes).T[-2:]
        slope = nodes * (before - x * last) / (1 - x * x)
        x = x - last / slope
    return x, 1 / ((1 - x * x) * slope * slope)
