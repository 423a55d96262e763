"""The network's parts other than its matrix products, each as forward and backward operations."""

from functools import partial

from pipeline.core.backend import Backend, Op, Tensor, assign

Ops = tuple[list[Op], list[Op]]


def relu(on: Backend, h: Tensor, d: Tensor) -> Ops:
    """Activates `h` in place, and carries its gradient `d` back in place."""
    return on.relu(h), on.relu_backward(d, h)


def silu(on: Backend, h: Tensor, d: Tensor) -> Ops:
    """h = silu(2a) = a·u with u = 1 + tanh a. Its slope is u + h·(2 − u)."""
    xp, u = on.xp, on.zeros(*h.shape, reduced=True)

    def forward() -> None:
        xp.tanh(h, out=u)
        xp.add(u, 1, out=u)
        xp.multiply(h, u, out=h)

    def backward() -> None:  # as 2 + (u − 2)(1 − h), which needs no further array
        xp.subtract(u, 2, out=u)
        xp.multiply(h, u, out=h)
        xp.subtract(u, h, out=u)
        xp.add(u, 2, out=u)
        xp.multiply(d, u, out=d)

    return [forward], [backward]


ACTIVATIONS = {"relu": relu, "silu": silu}


def reduced(on: Backend, w: Tensor, ones_row: bool) -> Tensor:
    """A contiguous array for `w` in reduced precision.

    torch copies every strided operand, and the rows of a layer without its ones are strided. So a
    hidden layer's matrix gets a last row (0, ..., 0, 1), and its product writes the ones too.
    """
    members, out, fan_in = w.shape
    low = on.zeros(members, out + ones_row, fan_in, reduced=True)
    low[:, out:, -1] = 1
    return low


def embedding(on: Backend, waves: Tensor, d_waves: Tensor, x: Tensor, h: Tensor, d: Tensor) -> Ops:
    """Fills `h` with x and sin(ωx + φ), and turns the sines' gradient `d` into that of (ω, φ).

    The phases keep the weights' full precision.
    """
    xp, (members, features, rows) = on.xp, x.shape
    numeric, each = waves.shape[1:3]
    pairs = on.zeros(members, numeric, 2, rows)
    pairs[:, :, 1] = 1
    phase = on.zeros(members, numeric * each, rows)
    by_feature = phase.reshape(members, numeric, each, rows)
    return [
        assign(h[:, :features], x),
        assign(pairs[:, :, 0], x[:, :numeric]),
        partial(xp.matmul, waves, pairs, out=by_feature),
        partial(xp.sin, phase, out=h[:, features:-1]),
    ], [
        partial(xp.cos, phase, out=phase),
        partial(xp.multiply, phase, d, out=phase),
        partial(xp.matmul, by_feature, pairs.mT, out=d_waves),
    ]


def gates(on: Backend, w: Tensor, s: Tensor, d_w: Tensor, d_s: Tensor, gated: Tensor) -> Ops:
    """gated = w·s by columns. `d_w` arrives as the gradient of `gated`, and leaves as that of w."""
    xp, product = on.xp, on.zeros(*w.shape)
    ones = on.zeros(1, w.shape[1]) + 1
    return [partial(xp.multiply, w, s, out=gated)], [
        partial(xp.multiply, d_w, w, out=product),
        partial(xp.matmul, ones, product, out=d_s),
        partial(xp.multiply, d_w, s, out=d_w),
    ]
