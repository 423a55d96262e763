"""A Numba type for sixteen floats, and the means to write its instructions in LLVM.

LLVM maps the vector onto whatever registers the processor has. A number stands for sixteen copies
of itself wherever a vector is expected. A matrix is an ordinary 2-D array, and under
NUMBA_BOUNDSCHECK=1 every access to one is checked.
"""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils, codegen
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from pipeline.learners.training.compiled.layout import LANES

_HOST = codegen.get_host_cpu_features()  # without AVX, if NUMBA_ENABLE_AVX=0
FEATURES = (_HOST if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")

INT, INDEX, FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)
MATRIX = types.Array(types.float32, 2, "A", readonly=True)

# Nothing in the kernel allocates, so it goes without reference counts.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
function = njit(no_cpython_wrapper=True, **OPTIONS)
inline = njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)
macro = njit(inline="always", **OPTIONS)  # without reference counts, no true call returns an array


class Lanes(types.Type):
    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self == VECTOR and isinstance(other, types.Number) else None


VECTOR, MASK = Lanes("vector"), Lanes("mask")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        values = FLOATS if lanes == VECTOR else ir.VectorType(ir.IntType(1), LANES)
        super().__init__(manager, lanes, values)


@lower_cast(types.Number, Lanes)
def _broadcast(context: Any, builder: Any, given: Any, _: Any, value: Any) -> Any:
    return repeat(builder, context.cast(builder, value, given, types.float32))


def instruction(returns: Any, *takes: Any, operator: Any = None) -> Callable[[Any], Any]:
    """Makes emit(context, builder, *values) callable from Numba, by its name or as `operator`."""

    def register(emit: Any) -> Any:
        def typer(*given: Any) -> Any:
            return returns(*takes) if operator is None or VECTOR in given else None

        def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
            result = emit(context, builder, *values)
            return context.get_dummy_value() if returns is types.none else result

        parameters = list(inspect.signature(emit).parameters.values())[2:]
        vars(typer)["pysig"] = inspect.Signature(parameters)
        type_callable(operator or emit)(lambda _: typer)
        lower_builtin(operator or emit, *takes)(lower)
        return emit

    return register


def shuffle(builder: Any, a: Any, b: Any, places: Iterable[int]) -> Any:
    """The lanes at these places in a followed by b."""
    places = list(places)
    return builder.shuffle_vector(a, b, ir.VectorType(INT, len(places))(places))


def repeat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT(0))
    return shuffle(builder, one, one, [0] * lanes)


def call(builder: Any, name: str, *values: Any, returns: Any = FLOATS) -> Any:
    """Call one of LLVM's own functions."""
    signature = ir.FunctionType(returns, [value.type for value in values])
    declared = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(declared, values)


def address(context: Any, builder: Any, matrix: Any, i: Any, j: Any, lanes: int = LANES) -> Any:
    """A pointer to `lanes` floats from matrix[i, j] on. For several, rows must be contiguous."""
    array = context.make_array(MATRIX)(context, builder, matrix)
    rows, columns = cgutils.unpack_tuple(builder, array.shape)
    down, across = cgutils.unpack_tuple(builder, array.strides)
    if config.BOUNDSCHECK:
        for index, length in (i, rows), (j, columns), (builder.add(j, INDEX(lanes - 1)), columns):
            cgutils.do_boundscheck(context, builder, index, length)
    offset = builder.add(builder.mul(i, down), builder.mul(j, across if lanes == 1 else INDEX(4)))
    pointer = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset], inbounds=True)
    return builder.bitcast(
        pointer, (ir.VectorType(FLOAT, lanes) if lanes > 1 else FLOAT).as_pointer()
    )


def masked_load(
    context: Any, builder: Any, matrix: Any, i: Any, j: Any, count: Any, lanes: int = LANES
) -> Any:
    """Up to `count` floats from matrix[i, j] on, and then zeros."""
    floats, places = ir.VectorType(FLOAT, lanes), ir.VectorType(INT, lanes)(list(range(lanes)))
    mask = builder.icmp_signed("<", places, repeat(builder, builder.trunc(count, INT), lanes))
    if config.BOUNDSCHECK:
        with builder.if_then(builder.icmp_signed(">", count, INDEX(0))):
            address(context, builder, matrix, i, builder.add(j, builder.sub(count, INDEX(1))), 1)
    first = builder.select(builder.icmp_signed(">", count, INDEX(0)), j, INDEX(0))
    pointer = builder.bitcast(address(context, builder, matrix, i, first, 1), floats.as_pointer())
    name = f"masked.load.v{lanes}f32.p0"
    return call(builder, name, pointer, INT(4), mask, floats(None), returns=floats)
