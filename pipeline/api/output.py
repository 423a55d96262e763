"""Writing the file that -o names: never over an input, and whole or not at all."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.core.settings.identity import PATHS
from pipeline.errors import InputError

FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]*(\d[eE][+-]?\d+)?$)")


def as_text(cell: Any) -> Any:
    """Marks text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def check_destination(path: Path, suffixes: Sequence[str] = ()) -> None:
    if suffixes and (path.suffix.lower() not in suffixes or path.is_dir()):
        raise InputError(f"-o takes a file that ends in {' or '.join(suffixes)}; got {path}.")
    if path.is_dir():
        raise InputError(f"-o takes a file; got the folder {path}.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Create it, or fix -o.")


@contextmanager
def writing(destination: Path, configs: Sequence[dict[str, Any]], *inputs: Path) -> Iterator[Path]:
    """A path to write to, which then replaces `destination`.

    That may be neither one of `inputs` nor a table that these studies' settings name.
    """
    tables = [config["data"].get(key) for config in configs for key in PATHS]
    for path in (Path(path).expanduser() for path in (*inputs, *tables) if path):
        if destination.exists() and path.exists() and destination.samefile(path):
            raise InputError(f"-o {destination} would overwrite an input. Give another file.")
    if destination.exists() and not destination.is_file():  # a pipe or a device
        yield destination
        return
    final = destination.resolve()
    with TemporaryDirectory(prefix=".occam-", dir=final.parent) as folder:
        yield (draft := Path(folder, destination.name))
        if final.exists():
            final.open("ab").close()  # fails on a write-protected file, as replacing it would not
            shutil.copymode(final, draft)
        draft.replace(final)
