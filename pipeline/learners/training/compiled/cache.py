"""Compiling the kernel once for each installation and processor, and loading its machine code.

Numba's own cache would miss a change in any file but that of the function it caches, and reading it
costs every process half a second.
"""

import ctypes
import hashlib
import logging
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pipeline.core.cache import cached
from pipeline.errors import InputError

HERE = Path(__file__).parent
SYMBOL = "occam_kernel"
RUN = ctypes.CFUNCTYPE(None, ctypes.c_ssize_t, ctypes.c_char_p, ctypes.c_char_p)  # releases the GIL
log = logging.getLogger(__name__)


def _file_name() -> str:
    """Another for each state of all that the machine code depends on."""
    from llvmlite import binding

    numba = find_spec("numba")
    sources = [*sorted(HERE.glob("*.py")), Path(str(numba and numba.origin))]
    settings = "CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "OPT"
    state = (
        [(path, path.stat().st_mtime_ns) for path in sources],
        [os.environ.get(f"NUMBA_{key}") for key in settings],
        [binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()],
        [binding.llvm_version_info, sys.version],
    )
    return f"kernel-{hashlib.sha256(repr(state).encode()).hexdigest()[:16]}.o"


@cache
def kernel() -> Callable[[bool, bytes, bytes], None]:
    """`kernel.run`, which only the first process to need it imports and so compiles."""
    if os.environ.get("NUMBA_BOUNDSCHECK"):  # only under Numba can it report what it finds
        return RUN(_compiled().address)
    folder = os.environ.get("NUMBA_CACHE_DIR") or HERE / "__pycache__"
    return _loaded(cached(_file_name(), _machine_code, folder))


def _machine_code() -> bytes:
    from pipeline.learners.training.compiled.entry import machine_code

    return machine_code(_compiled(), SYMBOL)


def _compiled() -> Any:
    from numba import config

    if config.DISABLE_JIT:
        raise InputError("NUMBA_DISABLE_JIT keeps Occam from compiling its trainer. Unset it.")
    log.info("Compiling the trainer for this processor. This takes about ten seconds, once.")
    from pipeline.learners.training.compiled.kernel import run

    return run


def _loaded(code: bytes) -> Callable[[bool, bytes, bytes], None]:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(SYMBOL)
    engine.detach()  # it owns the code's memory, so it must never be freed
    return RUN(address)
