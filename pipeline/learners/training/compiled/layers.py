"""The network's parts other than its matrix products.

Values are [units, rows], with the rows in the lanes. Weights are [fan-in + 1, fan-out], with the
biases last, and meet a row of ones below each layer's inputs.
"""

from typing import Any

import numpy as np

from pipeline.learners.training.compiled import vector as v
from pipeline.learners.training.compiled.layout import LANES
from pipeline.learners.training.compiled.llvm import function
from pipeline.learners.training.compiled.vector import (
    Matrix,
    fma,
    load,
    store,
    total,
    vector,
    where,
)


@function
def relu(h: Matrix) -> None:
    for unit in range(len(h)):
        for r in range(0, h.shape[1], LANES):
            a = load(h, unit, r)
            store(h, unit, r, where(a < 0, 0, a))


@function
def relu_backward(delta: Matrix, h: Matrix) -> None:
    for unit in range(len(delta)):
        for r in range(0, h.shape[1], LANES):
            store(delta, unit, r, where(load(h, unit, r) > 0, load(delta, unit, r), 0))


@function
def silu(h: Matrix, slopes: Matrix) -> None:
    """silu(2a) = a·u with u = 1 + tanh a. Its slope is u + a·u·(2 − u)."""
    for unit in range(len(h)):
        for r in range(0, h.shape[1], LANES):
            a = load(h, unit, r)
            u = v.tanh(a) + 1
            store(h, unit, r, a * u)
            store(slopes, unit, r, fma(a * u, 2 - u, u))


@function
def silu_backward(delta: Matrix, slopes: Matrix) -> None:
    for unit in range(len(delta)):
        for r in range(0, delta.shape[1], LANES):
            store(delta, unit, r, load(delta, unit, r) * load(slopes, unit, r))


@function
def dropout(values: Matrix, share: float, key: int) -> None:
    """Zero about `share` of the values and scale up the rest. One key gives one mask."""
    for unit in range(len(values)):
        for r in range(0, values.shape[1], LANES):
            dropped = v.uniform(np.uint32(key + unit * values.shape[1] + r)) < share * 2**24
            store(values, unit, r, where(dropped, 0, load(values, unit, r) * (1 / (1 - share))))


@function
def embed(x: Matrix, each: int, pairs: Matrix, sines: Matrix, cosines: Matrix) -> None:
    """`each` sin(ωx + φ) for each row of x. `pairs` has ω in one row and φ in the next."""
    for k in range(len(sines)):
        feature, omega, phi = k // each, vector(pairs[0, k]), vector(pairs[1, k])
        for r in range(0, sines.shape[1], LANES):
            sin, cos = v.sincos(fma(load(x, feature, r), omega, phi))
            store(sines, k, r, sin)
            store(cosines, k, r, cos)


@function
def embed_backward(
    x: Matrix, each: int, delta: Matrix, cosines: Matrix, gradient: Matrix, add: bool
) -> None:
    for k in range(len(delta)):
        feature, d_omega, d_phi = k // each, vector(0), vector(0)
        for r in range(0, x.shape[1], LANES):
            d_phase = load(delta, k, r) * load(cosines, k, r)
            d_omega, d_phi = fma(d_phase, load(x, feature, r), d_omega), d_phi + d_phase
        gradient[0, k] = total(d_omega) + (gradient[0, k] if add else np.float32(0))
        gradient[1, k] = total(d_phi) + (gradient[1, k] if add else np.float32(0))


@function
def gate(w: Matrix, gates: Any, gated: Matrix) -> None:
    """Gating an input is the same as scaling its weights, which are fewer than its rows."""
    for k in range(len(w)):
        factor = vector(gates[k])
        for j in range(0, w.shape[1], LANES):
            store(gated, k, j, load(w, k, j) * factor)


@function
def gate_backward(w: Matrix, gates: Any, d_w: Matrix, d_gates: Any) -> None:
    """`d_w` arrives as the gradient of the gated weights, and leaves as that of w."""
    for k in range(len(w)):
        factor, d_gate = vector(gates[k]), vector(0)
        for j in range(0, w.shape[1], LANES):
            d_gate = fma(load(d_w, k, j), load(w, k, j), d_gate)
            store(d_w, k, j, load(d_w, k, j) * factor)
        d_gates[k] = total(d_gate)


@function
def add_row_products(h: Matrix, delta: Matrix, gradient: Matrix, accumulate: bool) -> None:
    """gradient (+)= h @ delta.T, for a layer with too few outputs to fill a vector."""
    for k in range(len(h)):
        sums = load(gradient, k, 0) if accumulate else vector(0)
        for unit in range(len(delta)):
            products = vector(0)
            for r in range(0, h.shape[1], LANES):
                products = fma(load(h, k, r), load(delta, unit, r), products)
            sums = where(v.lane_numbers() == unit, sums + total(products), sums)
        store(gradient, k, 0, sums)


@function
def residual_gradient(outputs: Matrix, delta: Matrix, slope: Any, count: int, batch: int) -> None:
    """Of the batch's mean. The targets are a last row of `outputs`, and `count` rows are real."""
    gain, low, high = vector(slope[0]), vector(slope[1]), vector(slope[2])
    for r in range(0, delta.shape[1], LANES):
        g = (load(outputs, 0, r) - load(outputs, 1, r)) * gain
        g = where(g < low, low, where(g > high, high, g)) * (1 / batch)
        store(delta, 0, r, where(v.lane_numbers() < count - r, g, 0))


@function
def log_loss_gradient(logits: Matrix, delta: Matrix, count: int, batch: int) -> None:
    """Likewise: the probabilities, less 1 for the true class."""
    for r in range(0, delta.shape[1], LANES):
        highest, odds, y = load(logits, 0, r), vector(0), load(logits, len(delta), r)
        for c in range(1, len(delta)):
            highest = where(load(logits, c, r) > highest, load(logits, c, r), highest)
        for c in range(len(delta)):
            store(delta, c, r, v.exp(load(logits, c, r) - highest))
            odds = odds + load(delta, c, r)
        for c in range(len(delta)):
            gradient = (load(delta, c, r) / odds - where(y == c, 1, 0)) * (1 / batch)
            store(delta, c, r, where(v.lane_numbers() < count - r, gradient, 0))


@function
def weigh(delta: Matrix, weights: Matrix) -> None:
    for unit in range(len(delta)):
        for r in range(0, delta.shape[1], LANES):
            store(delta, unit, r, load(delta, unit, r) * load(weights, 0, r))
