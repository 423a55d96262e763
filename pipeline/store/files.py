"""Files that appear whole or not at all."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.errors import StoreError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise StoreError(
            f"Cannot write {path}: {failure.strerror}. Check that the disk has room and that the "
            "store is writable, then run the same command to carry on."
        ) from None


def flush(path: Path) -> None:
    """Returns once the file is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
        if sys.platform == "darwin":  # where that leaves it in the drive's cache
            import fcntl

            with suppress(OSError):  # a network's disk cannot do more
                fcntl.fcntl(file, fcntl.F_FULLFSYNC)


def write_whole(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        try:
            draft.write_bytes(content)
            flush(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
