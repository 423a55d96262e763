"""The kernel's way in: a plain C function, whose machine code runs without Numba."""

from itertools import accumulate, count, islice
from typing import Any

from llvmlite import binding
from numba import cfunc, config, from_dtype, types
from numba.extending import intrinsic

from pipeline.learners.training.compiled.calls import Kinds
from pipeline.learners.training.compiled.llvm import FEATURES, INDEX

_NUMBERS = types.CPointer(types.intp)
entry_point = cfunc(types.none(types.intp, _NUMBERS, _NUMBERS), _nrt=False, error_model="numpy")


def arrays_at(kinds: Kinds) -> Any:
    """A function from a pointer to what `calls.described` gave, to a tuple of those arrays."""
    arrays = types.Tuple([types.Array(from_dtype(d), n, "C") for d, n in kinds])

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        numbers = (builder.load(builder.gep(given[0], [INDEX(i)])) for i in count())
        values = []
        for kind, (dtype, dimensions) in zip(arrays, kinds, strict=True):
            array, size = context.make_array(kind)(context, builder), dtype.itemsize
            address, *shape = islice(numbers, 1 + dimensions)
            strides = [*accumulate(shape[:0:-1], builder.mul, initial=INDEX(size))][::-1]
            data = builder.inttoptr(address, array.data.type)
            context.populate_array(
                array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
            )
            values.append(array._getvalue())
        return context.make_tuple(builder, arrays, values)

    return intrinsic(lambda _, pointer: (arrays(pointer), emit))


def machine_code(function: Any, symbol: str) -> bytes:
    """An object file of this entry point. Where it would raise, it stops the process."""
    module = binding.parse_assembly(function.inspect_llvm())
    module.get_function(function.native_name).name = symbol
    raising = [f.name for f in module.functions if f.is_declaration and f.name.startswith("numba")]
    stubs = [f"define void @{name}() {{ call void @llvm.trap() unreachable }}" for name in raising]
    module.link_in(binding.parse_assembly("\n".join(["declare void @llvm.trap()", *stubs])))
    target = binding.Target.from_default_triple()
    processor = config.CPU_NAME or binding.get_host_cpu_name()
    machine = target.create_target_machine(processor, ",".join(FEATURES), opt=3, jit=True)
    return machine.emit_object(module)
