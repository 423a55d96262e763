"""The user's own files that their code imports or reads, each with a digest.

A function's bytecode cannot show what it reaches by `getattr`, by a `_target_` or by a file's name,
so that is watched as it runs. What a library opens in C is not seen.
"""

import ast
import hashlib
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

MOST_FILES = 2000  # besides code; a folder of images is known by its first so many
LARGEST_HASHED = 2**26  # a larger file is known by its size and its time
SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/share", "/usr/lib", "~/.cache", "~/.config")
OTHERS = tuple(
    os.path.join(Path(folder).expanduser(), "")  # noqa: PTH118 (for the closing separator)
    for folder in (*SYSTEM, Path(os.__file__).parent, Path(__file__).parents[1])
)
Used = dict[str, str]


class _Watcher:
    """One for a process, as what a trial imports or caches serves the later ones."""

    def __init__(self) -> None:
        self.active, self.since = False, time.time()
        self.opened: dict[str, None] = {}
        self.written: set[str] = set()
        self.used: Used = {}
        self.modules: set[str] = set()
        # Even `id` is an event, and Python takes three times as long to call a method as a hook.
        sys.addaudithook(lambda event, args: self._hear(args) if event == "open" else None)

    def _hear(self, args: tuple[Any, ...]) -> None:
        if self.active and isinstance(args[0], str | bytes | os.PathLike):
            path = os.path.abspath(os.fsdecode(args[0]))  # noqa: PTH100 (no I/O here)
            if args[2] & (os.O_WRONLY | os.O_TRUNC):
                self.written.add(path)
            elif path not in self.written:
                self.opened[path] = None

    def collect(self) -> None:
        modules = [
            vars(sys.modules[name])
            for name in sys.modules.keys() - self.modules
            if sys.modules[name]
        ]
        self.modules |= sys.modules.keys()
        imported = [file for module in modules if isinstance(file := module.get("__file__"), str)]
        for path in filter(is_users, (*imported, *self.opened)):
            with suppress(OSError):
                # A file that has been written since the sweep began is an output.
                is_input = len(self.used) < MOST_FILES and Path(path).stat().st_mtime < self.since
                if path not in self.used and (is_input or path.endswith(".py")):
                    self.used |= digests([path])
        self.opened.clear()


_watcher = cache(_Watcher)


@contextmanager
def watching() -> Iterator[Used]:
    """Afterwards, the mapping holds all that this process has used while it was watched."""
    watcher = _watcher()
    watcher.active = True
    try:
        yield watcher.used
    finally:
        watcher.active = False
        watcher.collect()


def is_users(path: str) -> bool:
    return not (path.startswith(OTHERS) or "-packages" in path or path.endswith(".pyc"))


def digests(paths: Iterable[str]) -> Used:
    """Of those that are files."""
    return {path: _digest(Path(path)) for path in paths if os.path.isfile(path)}


def _digest(file: Path) -> str:
    if (status := file.stat()).st_size > LARGEST_HASHED:
        return f"{status.st_size} {status.st_mtime_ns}"
    content = file.read_bytes()
    if file.suffix == ".py":
        with suppress(SyntaxError, ValueError):
            content = _meaning(content).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def _meaning(source: bytes) -> str:
    """Without comments and layout, and without the block that runs only as a script."""
    lines = map(ast.unparse, ast.parse(source).body)
    return "\n".join(line for line in lines if not line.startswith("if __name__ == '__main__':"))


def changed(used: Mapping[str, str]) -> list[str]:
    """The files that are no longer as they were."""
    now = digests(used)
    return [path for path in used if now.get(path) != used[path]]


def as_noted(file: Path, home: Path, scripts: Sequence[Path]) -> str:
    """Code goes by the script that it lies beside, and the rest by `home`, as either may move."""
    for place, script in enumerate(scripts):
        if file.suffix in (".py", ".yaml") and file.is_relative_to(script.parent):
            return f"<script {place}>/{os.path.relpath(file, script)}"
    return str(file.relative_to(home) if file.is_relative_to(home) else file)


def found(noted: str, home: Path, scripts: Sequence[Path]) -> str:
    """Where a file that was noted is now."""
    for place, script in enumerate(scripts):
        noted = noted.replace(f"<script {place}>", str(script), 1)
    return os.path.normpath(home / noted)
