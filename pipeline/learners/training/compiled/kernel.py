"""One member's passes and steps, and the function that Python calls."""

from typing import Any

import numpy as np

from pipeline.learners.training.compiled import calls, layers
from pipeline.learners.training.compiled import vector as v
from pipeline.learners.training.compiled.entry import arrays_at, entry_point
from pipeline.learners.training.compiled.layout import BLOCK, LANES, PENALTIES, Work
from pipeline.learners.training.compiled.llvm import function, macro
from pipeline.learners.training.compiled.products import padded, product, stride_for, transpose
from pipeline.learners.training.compiled.vector import Matrix, fma, load, store, view

ELIMINATION = PENALTIES.index("weight_elimination")
NARROW = 4  # a layer with at most this many outputs sums its gradient along the lanes
NEGLIGIBLE = 1e-15  # set to 0, as some processors are many times slower on subnormal products
OVERWRITE = np.False_  # of `product`, which Numba would compile again for a literal False
SPREAD = 0x9E3779B9  # sets the counters of one dropout mask far from those of the next


@macro
def _matrix(layer: Any, weights: Any) -> Matrix:
    return view(weights, layer.weights, layer.fan_in + 1, padded(layer.fan_out), layer.stride)


@macro
def _units(plane: Matrix, first: int, last: int, count: int) -> Matrix:
    return plane[first:last, : padded(count)]


@macro
def _forward(work: Work, w: Any, count: int, dropout: float, key: int) -> None:
    """The outputs for the `count` rows that have been gathered."""
    net, values = work.network[0], work.values
    sines = _units(values, net.features, net.features + net.sines, count)
    cosines = _units(work.slopes, net.features, net.features + net.sines, count)
    layers.embed(values, net.embedding, view(w, net.pairs, 2, net.sines, net.sines), sines, cosines)
    for i, layer in enumerate(work.layers):
        weights = _matrix(layer, work.gated if i == 0 and net.gates else w)[:, : layer.fan_out]
        h, end = _units(values, layer.inputs, layer.outputs, count), layer.outputs + layer.fan_out
        a = _units(values, layer.outputs, end, count)
        product(weights.T, h, a, OVERWRITE, layer.reduced, work.packed)
        if i == len(work.layers) - 1:
            break
        if net.silu:
            layers.silu(a, _units(work.slopes, layer.outputs, end, count))
        else:
            layers.relu(a)
        if dropout:
            layers.dropout(a, dropout, (key + i) * SPREAD)


@macro
def _backward(work: Work, w: Any, count: int, key: int, accumulate: bool) -> None:
    """From the gradient by the outputs to the gradient by the weights."""
    net = work.network[0]
    for i in range(len(work.layers) - 1, -1, -1):
        layer = work.layers[i]
        h, d_w = (
            _units(work.values, layer.inputs, layer.outputs, count),
            _matrix(layer, work.gradient),
        )
        delta = _units(work.deltas, layer.outputs, layer.outputs + layer.fan_out, count)
        if layer.fan_out <= NARROW:
            layers.add_row_products(h, delta, d_w, accumulate)
        else:
            by_row = view(work.transposed, 0, h.shape[1], d_w.shape[1], stride_for(layer.fan_out))
            transpose(delta, work.counting[: layer.fan_out], by_row)
            product(h[:, :count], by_row[:count], d_w, accumulate, layer.reduced, work.packed)

        skipped = 0 if i else net.features  # which need no gradient
        weights = _matrix(layer, work.gated if i == 0 and net.gates else w)
        below = _units(work.deltas, layer.inputs + skipped, layer.outputs - 1, count)
        slopes = _units(work.slopes, layer.inputs + skipped, layer.outputs - 1, count)
        if len(below):
            product(
                weights[skipped:-1, : layer.fan_out],
                delta,
                below,
                OVERWRITE,
                layer.reduced,
                work.packed,
            )
        if i == 0:
            d_pairs = view(work.gradient, net.pairs, 2, net.sines, net.sines)
            layers.embed_backward(h, net.embedding, below, slopes, d_pairs, accumulate)
            break
        if net.dropout:
            layers.dropout(below, net.dropout, (key + i - 1) * SPREAD)
        if net.silu:
            layers.silu_backward(below, slopes)
        else:
            layers.relu_backward(below, h)


@function
def _update(
    net: Any, state: Matrix, gradient: Matrix, gamma: Matrix, penalty: Any, step: Any
) -> None:
    """Adds the penalty's gradient, and takes the optimizer's step. `optimizers.py` has the rule."""
    strength, beta = v.vector(penalty[0]), v.vector(penalty[1])
    rate, eps, plain_rate = v.vector(step[0]), v.vector(step[1]), v.vector(step[2])
    beta1, beta2, moments = v.vector(net.beta1), v.vector(net.beta2), len(state) - 1
    decoupled, eliminate = net.decoupled, net.penalty == ELIMINATION
    for j in range(0, state.shape[1], LANES):
        w = half_slope = load(state, 0, j)
        if eliminate:
            below = fma(w, w, beta * beta)
            half_slope = beta * beta / below * (w / below)
        g, factor = load(gradient, 0, j), strength * load(gamma, 0, j)
        if decoupled:
            w = fma(half_slope, factor * plain_rate, w)
        else:
            g = fma(half_slope, factor, g)
        direction = g
        if moments:
            direction = fma(load(state, 1, j), beta1, g)
            store(state, 1, j, v.flush(direction, NEGLIGIBLE**2))
        if moments == 2:
            second = fma(load(state, 2, j), beta2, fma(g, g, NEGLIGIBLE**2))
            store(state, 2, j, second)
            direction = direction / (v.sqrt(second) + eps)
        store(state, 0, j, v.flush(fma(rate, direction, w), NEGLIGIBLE))


@macro
def _train(
    work: Work,
    states: Any,  # [members, weights and moments, size]
    gamma: Any,  # [1, 1, size]
    x: Matrix,
    y: Matrix,  # the targets, and any weights of the rows
    slope: Any,  # of a regression's loss, as `LossFunction.slope` gives it
    penalty: Any,  # 2λ/N and β
    batches: Any,  # [members, steps, batch] of row numbers, or [1, 1, rows] for all alike
    keys: Any,  # [members] for dropout
    steps: Matrix,  # as `Descent.step_sizes` gives them
) -> None:
    """Take members that share their rows through these steps, one member after another."""
    (_, different, batch), size = batches.shape, states.shape[2]
    net, first, last = work.network[0], work.layers[0], work.layers[-1]
    end, gradient = last.outputs + last.fan_out, view(work.gradient, 0, 1, size, size)
    for member in range(len(states)):
        w = states[member, 0]
        for t in range(len(steps)):
            rows = batches[min(member, len(batches) - 1), min(t, different - 1)]
            if net.gates:
                layers.gate(_matrix(first, w), w[net.gates :], _matrix(first, work.gated))
            for start in range(0, batch, BLOCK):
                count, key = min(BLOCK, batch - start), keys[member] + t * batch + start
                if t < different or batch > BLOCK:  # or else they are still there
                    transpose(
                        x, rows[start : start + count], _units(work.values, 0, net.features, count)
                    )
                    for k in range(len(y)):
                        for r in range(count):
                            work.values[end + k, r] = y[k, rows[start + r]]
                _forward(work, w, count, net.dropout, key * len(work.layers))
                outputs = _units(work.values, last.outputs, end + 1, count)
                delta = _units(work.deltas, last.outputs, end, count)
                if net.classes:
                    layers.log_loss_gradient(outputs, delta, count, batch)
                else:
                    layers.residual_gradient(outputs, delta, slope, count, batch)
                if len(y) > 1:
                    layers.weigh(delta, _units(work.values, end + 1, end + 2, count))
                _backward(work, w, count, key * len(work.layers), start > 0)
            if net.gates:
                d_w, d_gates = _matrix(first, work.gradient), work.gradient[net.gates :]
                layers.gate_backward(_matrix(first, w), w[net.gates :], d_w, d_gates)
            _update(net, states[member], gradient, gamma[0], penalty, steps[t])


@macro
def _predict(work: Work, states: Any, x: Matrix, out: Any) -> None:
    """Fill out[members, outputs, rows], which has room for a last whole vector."""
    net, first, last = work.network[0], work.layers[0], work.layers[-1]
    for member in range(len(states)):
        w = states[member, 0]
        if net.gates:
            layers.gate(_matrix(first, w), w[net.gates :], _matrix(first, work.gated))
        for start in range(0, len(x), BLOCK):
            count = min(BLOCK, len(x) - start)
            transpose(x[start:], work.counting[:count], _units(work.values, 0, net.features, count))
            _forward(work, w, count, 0.0, 0)
            for unit in range(last.fan_out):
                for r in range(0, count, LANES):
                    store(out[member], unit, start + r, load(work.values, last.outputs + unit, r))


_work, _to_train, _to_predict = map(arrays_at, (calls.WORK, calls.TRAIN, calls.PREDICT))


@entry_point
def run(trains: bool, arrays: Any, arguments: Any) -> None:
    work = Work(*_work(arrays))
    if trains:
        states, gamma, x, y, slope, penalty, batches, keys, steps = _to_train(arguments)
        _train(work, states, gamma, x, y, slope, penalty, batches, keys, steps)
    else:
        states, x, out = _to_predict(arguments)
        _predict(work, states, x, out)
