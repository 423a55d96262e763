"""Compiling the kernel once for each installation and processor."""

import hashlib
import importlib
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).parent
log = logging.getLogger(__name__)


@cache
def _folder() -> Path | None:
    """A folder of its own for each state of all that the machine code depends on.

    Numba's cache alone would miss a change in any file but that of the function it caches.
    """
    numba = find_spec("numba")
    sources = [*sorted(HERE.glob("*.py")), Path(str(numba and numba.origin))]
    state = (
        [(path, path.stat().st_mtime_ns) for path in sources],
        [os.environ.get(f"NUMBA_{key}") for key in ("CPU_NAME", "CPU_FEATURES", "BOUNDSCHECK")],
        np.show_config("dicts")["SIMD Extensions"],
        sys.version,
    )
    name = f"kernel-{hashlib.sha256(repr(state).encode()).hexdigest()[:16]}"
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "occam")
    for parent in os.environ.get("NUMBA_CACHE_DIR") or HERE / "__pycache__", home:
        with suppress(OSError, RuntimeError):  # read-only, or there is no home
            (folder := Path(parent, name).expanduser()).mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def is_compiled() -> bool:
    return (folder := _folder()) is not None and (folder / "ready").exists()


@cache
def kernel() -> Any:
    """The module `kernel`, which importing compiles or reads from the cache."""
    name = f"{__package__}.kernel"
    if (folder := _folder()) is None:
        log.warning("Compiling the trainer. To do so only once, set NUMBA_CACHE_DIR to a folder.")
    elif not is_compiled():
        from filelock import FileLock

        log.info("Compiling the trainer for this processor. This takes about ten seconds, once.")
        with FileLock(folder / "lock"):
            importlib.import_module(name)
            (folder / "ready").touch()
    return importlib.import_module(name)


def entry_point(signature: Any, options: dict[str, Any]) -> Callable[[Any], Any]:
    """`numba.njit` for a function that Python calls."""
    from numba import config, njit

    def compiled(function: Any) -> Any:
        theirs, config.CACHE_DIR = config.CACHE_DIR, str(_folder())
        try:
            return njit(signature, nogil=True, cache=_folder() is not None, **options)(function)
        finally:
            config.CACHE_DIR = theirs

    return compiled
