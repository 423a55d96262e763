"""The store's own database: creating it safely, and writing to it quickly."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil
from filelock import FileLock
from sqlalchemy import URL, Engine, event
from sqlalchemy.dialects import plugins
from sqlalchemy.engine import CreateEnginePlugin

from pipeline.tracking.client import load_mlflow

DRAFT = ".new-"
# A write-ahead log needs memory shared by all who open the file, which a network disk lacks.
LOCAL_DISKS = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "hfs", "overlay", "tmpfs", "xfs", "zfs"}
_engines: dict[Path, list[Engine]] = defaultdict(list)


class Tuning(CreateEnginePlugin):
    """SQLAlchemy's hook into the engine that MLflow makes from our URI."""

    def update_url(self, url: URL) -> URL:
        return url.difference_update_query(["state"])

    def engine_created(self, engine: Engine) -> None:
        path = Path(str(engine.url.database))
        _engines[path].append(engine)

        def tune(connection: Any, _: object) -> None:
            if path.name.startswith(DRAFT):  # synced once, when it is whole
                connection.execute("PRAGMA synchronous = OFF")
            elif connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
                connection.execute("PRAGMA synchronous = NORMAL")  # still safe in a power cut

        def connect(_: object, __: object, args: list[str], options: dict[str, Any]) -> None:
            args[0], options["uri"] = _address(path), True

        event.listen(engine, "connect", tune)
        event.listen(engine, "do_connect", connect)


def _address(path: Path) -> str:
    """A file that was left in WAL mode opens on a read-only disk only if SQLite is told so."""
    if os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists():
        return path.as_uri()
    with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=20)) as connection:
        connection.execute("PRAGMA schema_version")
        return path.as_uri()
    return f"{path.as_uri()}?immutable=1"


def open_client(path: Path) -> Any:
    with closing(sqlite3.connect(_address(path), timeout=20, uri=True)) as connection:
        connection.execute("PRAGMA schema_version")  # MLflow would retry a failure for minutes
    plugins.register("occam", __name__, Tuning.__name__)
    # MLflow keeps a URI's connections open, though the file is replaced or made writable.
    state = f"{path.stat().st_ino}-{os.access(path, os.W_OK)}"
    uri = f"sqlite:///{quote(path.as_posix(), safe='/:')}?plugin=occam&state={state}"
    return load_mlflow().MlflowClient(uri, uri)


def create(path: Path, exists: Callable[[], bool]) -> None:
    """Build the tables under another name, so that a half-built database is never seen."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / ".create.lock"):
        if exists():
            return
        logs = [Path(f"{path}-{ending}") for ending in ("journal", "wal", "shm")]
        for stale in *path.parent.glob(f"{DRAFT}*.db*"), *logs:
            stale.unlink(missing_ok=True)
        draft = path.with_name(f"{DRAFT}{os.urandom(4).hex()}.db")
        try:
            open_client(draft).get_experiment("0")
            _disconnect(draft)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            _disconnect(draft)
            draft.unlink(missing_ok=True)


def enable_wal(path: Path) -> None:
    """Write through a log. MLflow commits four times a run, and each would wait for the disk."""
    disks = [
        disk for disk in psutil.disk_partitions(all=True) if path.is_relative_to(disk.mountpoint)
    ]
    disks.sort(key=lambda disk: len(disk.mountpoint))
    local = disks and disks[-1].fstype in LOCAL_DISKS
    _set_journal(path, "WAL" if local else "DELETE", patience=2)


def disable_wal(path: Path) -> None:
    """Back to one plain file, which opens read-only or on any disk, unless others have it open."""
    _set_journal(path, "DELETE", patience=0)


def _set_journal(path: Path, mode: str, patience: float) -> None:
    _disconnect(path)
    # The database is sound in either mode, so a refusal only costs speed.
    with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=patience)) as connection:
        connection.execute("PRAGMA wal_checkpoint")
        connection.execute(f"PRAGMA journal_mode = {mode}")


def _disconnect(path: Path) -> None:
    for engine in _engines[path]:
        engine.dispose()
