"""Matrix products and transposes, blocked for this processor's registers.

Every entry of a product is one chain of fused multiply-adds in the order of the inner index, so no
blocking changes a bit.
"""

import platform
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils

from pipeline.learners.training.compiled import layout, llvm
from pipeline.learners.training.compiled.layout import LANES
from pipeline.learners.training.compiled.llvm import (
    FEATURES,
    FLOATS,
    INDEX,
    INTS,
    MATRIX,
    VECTOR,
    instruction,
)
from pipeline.learners.training.compiled.vector import Matrix, index, load_first, store, view

padded, stride_for = llvm.inline(layout.padded), llvm.inline(layout.stride_for)
TALLEST: tuple[int, ...]
# The floats in a register, and the tallest tile of 1, 2, ... vectors whose sums stay in registers.
if "+avx512f" in FEATURES:  # 32 registers
    REGISTER, TALLEST = 16, (9, 8, 6, 6)
elif "+neon" in FEATURES or platform.machine() == "arm64":  # 32; LLVM lists no features on a Mac
    REGISTER, TALLEST = 4, (5,)
else:  # AVX2 has 16
    REGISTER, TALLEST = 8, (6,)
ROWS = types.Array(index, 1, "C", readonly=True)
HAS_BFLOAT16 = "+avx512bf16" in FEATURES


def _tile(
    context: Any, builder: Any, operands: Any, height: int, vectors: int, multiply: Any
) -> None:
    """out[top : top + height, left : left + 16·vectors] (+)= a @ b, summed in registers."""
    a, b, out, top, left, accumulate = operands
    at = partial(llvm.address, context, builder)
    rows = [builder.add(top, INDEX(i)) for i in range(height)]
    columns = [builder.add(left, INDEX(LANES * j)) for j in range(vectors)]
    sums = {(i, j): cgutils.alloca_once_value(builder, FLOATS(None)) for i in rows for j in columns}
    with builder.if_then(accumulate):
        for (i, j), total in sums.items():
            builder.store(builder.load(at(out, i, j), align=4), total)
    inner = builder.extract_value(context.make_array(MATRIX)(context, builder, b).shape, 0)
    with cgutils.for_range(builder, inner) as loop:
        row = {j: builder.load(at(b, loop.index, j), align=4) for j in columns}
        for i in rows:
            factor = llvm.repeat(builder, builder.load(at(a, i, loop.index, 1)))
            for j in columns:
                builder.store(
                    multiply(builder, factor, row[j], builder.load(sums[i, j])), sums[i, j]
                )
    for (i, j), total in sums.items():
        builder.store(builder.load(total), at(out, i, j), align=4)


def _matmul(multiply: Any) -> Any:
    """matmul(a, b, out, accumulate) with this multiply-add. `a` may have any strides."""

    @instruction(types.none, MATRIX, MATRIX, MATRIX, index, index, types.boolean, index)
    def tile(
        context: Any,
        builder: Any,
        a: Any,
        b: Any,
        out: Any,
        top: Any,
        left: Any,
        add: Any,
        shape: Any,
    ) -> None:
        done = builder.append_basic_block()
        switch = builder.switch(shape, done)
        for vectors, tallest in enumerate(TALLEST, 1):
            for height in range(1, tallest + 1):
                switch.add_case(4 * height + vectors, case := builder.append_basic_block())
                builder.position_at_end(case)
                _tile(context, builder, (a, b, out, top, left, add), height, vectors, multiply)
                builder.branch(done)
        builder.position_at_end(done)

    def matmul(a: Matrix, b: Matrix, out: Matrix, accumulate: bool) -> None:
        left, right = 0, out.shape[1]
        while left < right:
            vectors = _even_share((right - left) // LANES, len(TALLEST))
            top, bottom = 0, out.shape[0]
            while top < bottom:
                height = _even_share(bottom - top, TALLEST[vectors - 1])
                tile(a, b, out, top, left, accumulate, 4 * height + vectors)
                top += height
            left += LANES * vectors

    return llvm.macro(matmul)


@llvm.inline
def _even_share(remaining: int, most: int) -> int:
    """The next tile's size. The last two are alike, as a tiny one would wait on its own sums."""
    if remaining <= most:
        return remaining
    return most if remaining >= 2 * most else (remaining + 1) >> 1


def _dot_of_pairs(builder: Any, a: Any, b: Any, total: Any) -> Any:
    pairs = (builder.bitcast(values, INTS) for values in (a, b))
    return llvm.call(builder, "x86.avx512bf16.dpbf16ps.512", total, *pairs)


matmul = _matmul(lambda builder, a, b, total: llvm.call(builder, "fma.v16f32", a, b, total))
_matmul_of_pairs = _matmul(_dot_of_pairs) if HAS_BFLOAT16 else matmul


@instruction(VECTOR, VECTOR, VECTOR)
def _pair(_: Any, builder: Any, low: Any, high: Any) -> Any:
    """Both rounded to bfloat16, in the two halves of each lane."""
    low, high = (builder.add(builder.bitcast(x, INTS), INTS(0x8000)) for x in (low, high))
    both = builder.or_(builder.lshr(low, INTS(16)), builder.and_(high, INTS(0xFFFF0000)))
    return builder.bitcast(both, FLOATS)


@llvm.macro
def _paired_rows(x: Matrix, memory: Any) -> Matrix:
    """Row k of the result pairs rows k and k + half of x."""
    rows, columns = x.shape
    half = (rows + 1) >> 1
    out = view(memory, 0, half, padded(columns), stride_for(columns))
    for k in range(half):
        for j in range(0, columns, LANES):
            count = min(LANES, columns - j)
            high = load_first(x, min(k + half, rows - 1), j, count if k + half < rows else 0)
            store(out, k, j, _pair(load_first(x, k, j, count), high))
    return out[:, :columns]


@llvm.macro
def _paired_columns(x: Matrix, memory: Any) -> Matrix:
    rows, columns = x.shape
    half = (columns + 1) >> 1
    out = view(memory, 0, rows, padded(half), stride_for(half))
    for i in range(rows):
        for k in range(0, half, LANES):
            low = load_first(x, i, k, min(LANES, half - k))
            store(out, i, k, _pair(low, load_first(x, i, k + half, min(LANES, columns - half - k))))
    return out[:, :half]


@llvm.function
def product(
    a: Matrix, b: Matrix, out: Matrix, accumulate: bool, reduced: bool, memory: Any
) -> None:
    """out (+)= a @ b. If `reduced`, in bfloat16: two terms an instruction, packed in `memory`."""
    if not (HAS_BFLOAT16 and reduced):
        matmul(a, b, out, accumulate)
        return
    left = _paired_columns(a, memory) if a.strides[1] == 4 else _paired_rows(a.T, memory).T
    _matmul_of_pairs(left, _paired_rows(b, memory[len(memory) >> 1 :]), out, accumulate)


@instruction(types.none, MATRIX, ROWS, MATRIX, index, index, index, index)
def _transpose_block(
    context: Any, builder: Any, x: Any, rows: Any, out: Any, i: Any, j: Any, height: Any, width: Any
) -> None:
    """Up to one register's width squared of `transpose`, by swapping ever larger corners."""
    chosen, block = context.make_array(types.intp[::1])(context, builder, rows), []
    for offset in map(INDEX, range(REGISTER)):
        real = builder.icmp_signed("<", offset, height)
        place = builder.select(real, builder.add(i, offset), INDEX(0))
        row = builder.load(builder.gep(chosen.data, [place]))
        wanted = builder.select(real, width, INDEX(0))
        block.append(llvm.masked_load(context, builder, x, row, j, wanted, REGISTER))
    for size in (1 << power for power in range(REGISTER.bit_length() - 1)):
        lows = [REGISTER + n - size if n & size else n for n in range(REGISTER)]
        for top in (n for n in range(REGISTER) if not n & size):
            pair = block[top], block[top + size]
            block[top] = llvm.shuffle(builder, *pair, lows)
            block[top + size] = llvm.shuffle(builder, *pair, (n + size for n in lows))
    for offset, column in enumerate(block):
        with builder.if_then(builder.icmp_signed(">", width, INDEX(offset))):
            place = llvm.address(context, builder, out, builder.add(j, INDEX(offset)), i, REGISTER)
            builder.store(column, place, align=4)


@llvm.function
def transpose(x: Matrix, rows: Any, out: Matrix) -> None:
    """out = x[rows].T, with zeros in any further columns of `out`."""
    for i in range(0, out.shape[1], REGISTER):
        for j in range(0, x.shape[1], REGISTER):
            height, width = len(rows) - i, min(REGISTER, x.shape[1] - j)
            if height >= REGISTER and width == REGISTER:  # constants compile to no masks
                _transpose_block(x, rows, out, i, j, REGISTER, REGISTER)
            else:
                _transpose_block(x, rows, out, i, j, height, width)
