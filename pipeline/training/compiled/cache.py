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
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SYMBOL = "occam_kernel"
RUN = ctypes.CFUNCTYPE(None, ctypes.c_ssize_t, ctypes.c_char_p, ctypes.c_char_p)  # releases the GIL
log = logging.getLogger(__name__)


@cache
def _file() -> Path | None:
    """A file of its own for each state of all that the machine code depends on."""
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
    name = f"kernel-{hashlib.sha256(repr(state).encode()).hexdigest()[:16]}.o"
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "occam")
    for parent in os.environ.get("NUMBA_CACHE_DIR") or HERE / "__pycache__", home:
        with suppress(OSError, RuntimeError):  # read-only, or there is no home
            (folder := Path(parent).expanduser()).mkdir(parents=True, exist_ok=True)
            if (folder / name).exists() or os.access(folder, os.W_OK):
                return folder / name
    return None


def _stored() -> bytes | None:
    """The machine code, unless it is missing or damaged."""
    with suppress(OSError):
        content = file.read_bytes() if (file := _file()) else b""
        if content[:32] == hashlib.sha256(content[32:]).digest():
            return content[32:]
    return None


@cache
def kernel() -> Callable[[bool, bytes, bytes], None]:
    """`kernel.run`, which only the first process to need it imports and so compiles."""
    if os.environ.get("NUMBA_BOUNDSCHECK"):  # only under Numba can it report what it finds
        return RUN(_compiled().address)
    if code := _stored():
        return _loaded(code)
    if not ((file := _file()) and os.access(file.parent, os.W_OK)):
        log.warning("Compiling the trainer. To do so only once, set NUMBA_CACHE_DIR to a folder.")
        return RUN(_compiled().address)
    from filelock import FileLock

    log.info("Compiling the trainer for this processor. This takes about ten seconds, once.")
    with FileLock(file.with_suffix(".lock")):
        if code := _stored():
            return _loaded(code)
        from pipeline.training.compiled.entry import machine_code

        code = machine_code(_compiled(), SYMBOL)
        file.write_bytes(hashlib.sha256(code).digest() + code)
    return _loaded(code)


def _compiled() -> Any:
    from pipeline.training.compiled.kernel import run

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
