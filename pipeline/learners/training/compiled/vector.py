"""The instructions on vectors, and tanh, sine and exp written in them."""

import operator
from typing import Any

from numba import config, types
from numba.core import cgutils

from pipeline.learners.training.compiled import llvm
from pipeline.learners.training.compiled.layout import LANES
from pipeline.learners.training.compiled.llvm import (
    FLOATS,
    INDEX,
    INT,
    INTS,
    MATRIX,
    VECTOR,
    inline,
    instruction,
)

Vector = Any
Matrix = Any
index = types.intp
ROUNDER = 1.5 * 2**23  # adding it rounds to a whole number, which the sum's low bits then hold


def _operator(symbol: Any, returns: Any, method: str, *leading: str) -> None:
    instruction(returns, VECTOR, VECTOR, operator=symbol)(
        lambda _, builder, a, b: getattr(builder, method)(*leading, a, b)
    )


for _name, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _operator(getattr(operator, _name), VECTOR, _method)
for _name, _symbol in {"lt": "<", "gt": ">", "eq": "=="}.items():
    _operator(getattr(operator, _name), llvm.MASK, "fcmp_ordered", _symbol)


@instruction(types.Array(types.float32, 2, "A"), types.float32[::1], index, index, index, index)
def view(
    context: Any, builder: Any, memory: Any, start: Any, rows: Any, columns: Any, stride: Any
) -> Any:
    """The matrix that begins at memory[start], with `stride` floats from one row to the next."""
    flat = context.make_array(types.float32[::1])(context, builder, memory)
    if config.BOUNDSCHECK:
        end = builder.add(start, builder.mul(rows, stride))
        cgutils.do_boundscheck(context, builder, end, builder.add(flat.nitems, INDEX(1)))
    matrix = context.make_array(MATRIX)(context, builder)
    strides = [builder.mul(stride, INDEX(4)), INDEX(4)]
    data = builder.gep(flat.data, [start])
    context.populate_array(
        matrix, data=data, shape=[rows, columns], strides=strides, itemsize=INDEX(4), meminfo=None
    )
    return matrix._getvalue()


@instruction(VECTOR, MATRIX, index, index)
def load(context: Any, builder: Any, matrix: Any, i: Any, j: Any) -> Any:
    """matrix[i, j : j + 16]."""
    return builder.load(llvm.address(context, builder, matrix, i, j), align=4)


load_first = instruction(VECTOR, MATRIX, index, index, index)(
    lambda context, builder, matrix, i, j, count: llvm.masked_load(
        context, builder, matrix, i, j, count
    )
)


@instruction(types.none, MATRIX, index, index, VECTOR)
def store(context: Any, builder: Any, matrix: Any, i: Any, j: Any, value: Any) -> None:
    """Without the fence, LLVM makes ReLU a masked store, which AMD's Zen 1 to 3 do very slowly."""
    value = llvm.call(builder, "arithmetic.fence.v16f32", value)
    builder.store(value, llvm.address(context, builder, matrix, i, j), align=4)


@instruction(VECTOR, VECTOR)
def vector(_: Any, builder: Any, value: Any) -> Any:
    return value


@instruction(VECTOR)
def lane_numbers(_: Any, builder: Any) -> Any:
    return FLOATS([float(lane) for lane in range(LANES)])


@instruction(VECTOR, VECTOR, VECTOR, VECTOR)
def fma(_: Any, builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""
    return llvm.call(builder, "fma.v16f32", a, b, c)


sqrt = instruction(VECTOR, VECTOR)(lambda _, builder, x: llvm.call(builder, "sqrt.v16f32", x))
absolute = instruction(VECTOR, VECTOR)(lambda _, builder, x: llvm.call(builder, "fabs.v16f32", x))
where = instruction(VECTOR, llvm.MASK, VECTOR, VECTOR)(
    lambda _, builder, mask, a, b: builder.select(mask, a, b)
)


@instruction(types.float32, VECTOR)
def total(_: Any, builder: Any, x: Any) -> Any:
    """The sum of the lanes, half onto half."""
    for half in 8, 4, 2, 1:
        low, high = (llvm.shuffle(builder, x, x, range(at, at + half)) for at in (0, half))
        x = builder.fadd(low, high)
    return builder.extract_element(x, INT(0))


@instruction(VECTOR, VECTOR, VECTOR, types.int32)
def toggle(_: Any, builder: Any, x: Any, bits: Any, shift: Any) -> Any:
    """x XOR (bits << shift), with the floats read as integers."""
    shifted = builder.shl(builder.bitcast(bits, INTS), llvm.repeat(builder, shift))
    return builder.bitcast(builder.xor(builder.bitcast(x, INTS), shifted), FLOATS)


@instruction(VECTOR, types.uint32)
def uniform(_: Any, builder: Any, counter: Any) -> Any:
    """Numbers in [0, 2²⁴) from counter, counter + 1, ..., by MurmurHash3's finaliser."""
    x = builder.add(llvm.repeat(builder, counter), INTS(list(range(LANES))))
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        x = builder.mul(builder.xor(x, builder.lshr(x, INTS(shift))), INTS(factor))
    return builder.sitofp(builder.lshr(x, INTS(8)), FLOATS)


@inline
def flush(x: Vector, negligible: float) -> Vector:
    return where(absolute(x) < negligible, 0, x)


@inline
def clip(x: Vector, bound: float) -> Vector:
    x = where(x > bound, bound, x)
    return where(x < -bound, -bound, x)


# The coefficients below are minimax fits, each good to float32's own rounding.


@inline
def tanh(x: Vector) -> Vector:
    x = clip(x, 8.3)
    q = x * x
    above = fma(fma(fma(1.47112138e-8, q, 2.15551615e-5), q, 3.55207649e-3), q, 0.134283476)
    below = fma(fma(fma(8.32120546e-7, q, 3.37865146e-4), q, 2.60910975e-2), q, 0.467616753)
    return x * fma(above, q, 1) / fma(below, q, 1)


@inline
def sincos(x: Vector) -> tuple[Vector, Vector]:
    """With x = kπ + r, these are (−1)^k sin r and (−1)^k cos r."""
    rounded = fma(x, 0.318309886, ROUNDER)
    k = rounded - ROUNDER
    r = clip(fma(k, 8.74227766e-8, fma(k, -3.14159274, x)), 1.6)  # past 10⁷, r is only noise
    q = r * r
    sin = fma(fma(fma(2.59974846e-6, q, -1.98064775e-4), q, 8.3330154e-3), q, -0.16666657)
    cos = fma(fma(fma(2.31912301e-5, q, -1.38557963e-3), q, 4.16639734e-2), q, -0.499999317)
    return toggle(fma(sin, q, 1) * r, rounded, 31), toggle(fma(cos, q, 1), rounded, 31)


@inline
def exp(x: Vector) -> Vector:
    """With x = k log 2 + r, this is 2^k e^r. It stays above 10⁻¹⁴, clear of subnormal products."""
    x = clip(x, 32)
    rounded = fma(x, 1.44269504, ROUNDER + 127)
    r = fma(rounded - (ROUNDER + 127), -0.693147181, x)
    series = fma(fma(fma(8.29029062e-3, r, 4.18981147e-2), r, 0.166676376), r, 0.499991482)
    return fma(fma(series, r, 0.999999707), r, 1) * toggle(0, rounded, 23)
