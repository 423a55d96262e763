"""Bytes that take seconds to make, kept for the next process."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

log = logging.getLogger(__name__)


def cached(name: str, make: Callable[[], bytes], folder: str | Path) -> bytes:
    """The file `name` in `folder` or else in ~/.cache/occam, made anew if missing or damaged."""
    files = []
    for parent in folder, Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "occam"):
        with suppress(RuntimeError):  # there is no home
            files.append(Path(parent, name).expanduser())
    if content := _read(files):
        return content
    from filelock import FileLock

    with ExitStack() as locks:
        for file in files:
            with suppress(OSError):  # so that only one process makes it
                file.parent.mkdir(parents=True, exist_ok=True)
                locks.enter_context(FileLock(file.with_suffix(".lock")))
                break
        if content := _read(files):
            return content
        content = make()
        for file in files:
            with suppress(OSError):  # read-only, or full
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(hashlib.sha256(content).digest() + content)
                return content
    log.warning("Cannot write %s, so every process makes it again.", " or ".join(map(str, files)))
    return content


def _read(files: list[Path]) -> bytes | None:
    for file in files:
        with suppress(OSError):
            if (content := file.read_bytes())[:32] == hashlib.sha256(content[32:]).digest():
                return content[32:]
    return None
