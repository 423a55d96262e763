"""The store's SQLite database: creating and migrating it safely, and writing to it quickly."""

import hashlib
import logging
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil
from filelock import FileLock
from sqlalchemy import URL, Engine, event
from sqlalchemy.dialects import plugins
from sqlalchemy.engine import CreateEnginePlugin

from pipeline.errors import StoreError
from pipeline.tracking import schema
from pipeline.tracking.artifacts import SCHEME
from pipeline.tracking.client import load_mlflow
from pipeline.tracking.journal import write_whole
from pipeline.tracking.reader import address, connect, revision

DRAFT = ".new-"
# A write-ahead log needs memory shared by all who open the file, which a network disk lacks.
LOCAL_DISKS = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "hfs", "overlay", "tmpfs", "xfs", "zfs"}
_engines: dict[Path, list[Engine]] = defaultdict(list)
# True if there are experiments, and Occam made them all. MLflow's Default counts if it has runs.
ALL_OURS = """
SELECT min(experiment_id IN (SELECT experiment_id FROM experiment_tags WHERE key LIKE 'occam.%'))
FROM experiments WHERE experiment_id != 0 OR experiment_id IN (SELECT experiment_id FROM runs)
"""
log = logging.getLogger(__name__)


class Tuning(CreateEnginePlugin):
    """SQLAlchemy's hook into the engine that MLflow makes from our URI."""

    def update_url(self, url: URL) -> URL:
        return url.difference_update_query(["state"])

    def engine_created(self, engine: Engine) -> None:
        path = Path(str(engine.url.database))
        _engines[path].append(engine)

        def tune(connection: Any, _: object) -> None:
            if path.name.startswith(DRAFT):  # synced once, when it is complete
                connection.execute("PRAGMA synchronous = OFF")
            elif connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
                connection.execute("PRAGMA synchronous = NORMAL")  # still safe in a power cut

        def redirect(_: object, __: object, args: list[str], options: dict[str, Any]) -> None:
            args[0], options["uri"] = address(path), True

        event.listen(engine, "connect", tune)
        event.listen(engine, "do_connect", redirect)


def _uri(path: Path) -> str:
    plugins.register("occam", __name__, Tuning.__name__)
    # MLflow caches connections by URI, so a file that is replaced or made writable needs a new one.
    state = f"{path.stat().st_ino}-{os.access(path, os.W_OK)}"
    return f"sqlite:///{quote(path.as_posix(), safe='/:')}?plugin=occam&state={state}"


def open_client(path: Path) -> Any:
    return load_mlflow().MlflowClient(_uri(path), _uri(path))


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """An empty file beside the database. Only one process at a time has one."""
    with FileLock(path.parent / ".create.lock"):
        for stale in path.parent.glob(f"{DRAFT}{'[0-9a-f]' * 8}.db*"):
            stale.unlink()
        draft = path.with_name(f"{DRAFT}{os.urandom(4).hex()}.db")
        draft.touch()
        try:
            yield draft
        finally:
            _disconnect(draft)
            draft.unlink(missing_ok=True)


def create(path: Path, exists: Callable[[], bool]) -> None:
    """Build the tables under another name, so that a half-built database is never seen."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _draft(path) as draft:
        if exists():
            return
        for ending in "journal", "wal", "shm":
            Path(f"{path}-{ending}").unlink(missing_ok=True)
        _make_tables(draft)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def _make_tables(draft: Path) -> None:
    """MLflow takes half a second to migrate an empty database, so its result is kept."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    kept = home / "occam" / f"mlflow-{load_mlflow().__version__}-{schema.revisions()[0]}.empty"
    unusable = OSError, RuntimeError, StoreError  # it is absent or read-only, or there is no home
    with suppress(*unusable):
        digest, _, content = kept.expanduser().read_bytes().partition(b"\n")
        if digest == _digest(content):
            draft.write_bytes(content)
            return
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    draft.write_bytes(b"")
    SqlAlchemyStore(_uri(draft), f"{SCHEME}/")  # so the Default experiment names no folder
    _disconnect(draft)
    with suppress(*unusable):
        (kept := kept.expanduser()).parent.mkdir(parents=True, exist_ok=True)
        write_whole(kept, _digest(content := draft.read_bytes()) + b"\n" + content)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def check_schema(path: Path, may_migrate: bool) -> None:
    schema.check(revision(path), str(path), partial(_migrate, path) if may_migrate else None)


def _migrate(path: Path, found: str) -> bool:
    """Migrates a copy and writes it back in one transaction, so a failure changes nothing."""
    from mlflow.db import upgrade

    with closing(connect(path)) as connection:
        ours = connection.execute(ALL_OURS).fetchone()[0]
    if not (ours and os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        return False
    with _draft(path) as draft:
        if revision(path) == found:  # unless another process has just migrated it
            backup = path.with_name(f"{path.name}.{found}.backup")
            log.warning(
                "Migrating %s for a newer MLflow. It is backed up as %s.", path, backup.name
            )
            _copy(path, backup)
            _copy(backup, draft)
            upgrade.callback(_uri(draft))
            _copy(draft, path)
    return True


def _copy(source: Path, target: Path) -> None:
    with closing(connect(source)) as reader, closing(connect(target)) as writer:
        reader.backup(writer)


def enable_wal(path: Path) -> None:
    """Use a write-ahead log. MLflow commits four times a run, and each would wait for the disk."""
    disks = [
        disk for disk in psutil.disk_partitions(all=True) if path.is_relative_to(disk.mountpoint)
    ]
    disks.sort(key=lambda disk: len(disk.mountpoint))
    local = disks and disks[-1].fstype in LOCAL_DISKS
    _set_journal(path, "WAL" if local else "DELETE", timeout=2)


def disable_wal(path: Path) -> None:
    """Return to a single file, which opens read-only or on any disk. Skipped if it is in use."""
    _set_journal(path, "DELETE", timeout=0)


def _set_journal(path: Path, mode: str, timeout: float) -> None:
    _disconnect(path)
    # The database is sound in either mode, so a refusal only costs speed.
    with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=timeout)) as connection:
        connection.execute("PRAGMA wal_checkpoint")
        connection.execute(f"PRAGMA journal_mode = {mode}")


def _disconnect(path: Path) -> None:
    for engine in _engines[path]:
        engine.dispose()
