"""Creating an MLflow database, and checking its schema, since MLflow would migrate any it finds."""

import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.core.cache import cached
from pipeline.errors import InputError
from pipeline.store.files import write_whole
from pipeline.store.folder import Folder
from pipeline.store.store import Store
from pipeline.tracking.sink import OFFLINE, SCHEME

CREATION_LOCK = int.from_bytes(b"occam")  # PostgreSQL's advisory locks are named by number
# True if there are experiments, and Occam made them all. MLflow's Default counts if it has runs.
ALL_OURS = """
SELECT min(experiment_id IN (SELECT experiment_id FROM experiment_tags WHERE key LIKE 'occam.%'))
FROM experiments WHERE experiment_id != 0 OR experiment_id IN (SELECT experiment_id FROM runs)
"""
log = logging.getLogger(__name__)


def load_mlflow() -> Any:
    os.environ.update(OFFLINE)
    import mlflow

    # It logs the traceback of each database error, which it then raises as well.
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
    return mlflow


def connect(path: Path) -> sqlite3.Connection:
    """A file that was left in WAL mode opens on a read-only disk only if SQLite is told so."""
    frozen = not (os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists())
    if frozen:
        with path.open("rb") as file:
            frozen = file.read(19)[18:] == b"\x02"  # the header's mark of that mode
    return sqlite3.connect(path.as_uri() + "?immutable=1" * frozen, timeout=20, uri=True)


def revision(path: Path) -> str | None:
    """Of the database's schema, or None if it is not MLflow's."""
    with closing(connect(path)) as database:
        if not database.execute("PRAGMA table_info(alembic_version)").fetchone():
            return None
        return next((found for (found,) in database.execute("SELECT * FROM alembic_version")), None)


def exists(store: Store) -> bool:
    """Whether there is an MLflow to read, without creating one."""
    if not store.remote:
        return store.database.exists() and store.database.stat().st_size > 0
    if store.is_server:
        return True
    with _postgres(store) as connection:
        return bool(connection.dialect.get_table_names(connection))


def set_aside_if_corrupt(store: Store) -> None:
    """Renames the store's own file if SQLite cannot open it, so that a new one is made."""

    def is_corrupt() -> bool:
        try:
            if not store.shared and exists(store):
                revision(store.database)
        except sqlite3.DatabaseError as failure:
            if failure.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                return True
            raise
        return False

    if is_corrupt():
        with _locked(store.database):
            if is_corrupt():  # unless another sweep has just replaced it
                aside = store.database.rename(f"{store.database}.{time.time_ns()}.damaged")
                said = "%s was damaged, and is kept as %s. Sweep each study again to copy it anew."
                log.warning(said, store.database, aside.name)


def create(store: Store) -> None:
    """A SQLite file, unless there is one. MLflow takes seconds to make it, so a copy is kept."""
    from importlib.metadata import version

    name, here = f"mlflow-{version('mlflow')}.empty", Path(__file__).parent
    with _locked(store.database):
        if not exists(store):
            for ending in "journal", "wal", "shm":
                Path(f"{store.database}-{ending}").unlink(missing_ok=True)
            # Or the studies that the new file lacks would pass for removed, and lose their names.
            for file in () if store.shared else store.folder.glob("studies/*/recorded.json"):
                folder = Folder(file.parent, "")
                places = folder.read("recorded").items()
                folder.write("recorded", {k: v for k, v in places if k != "store"})
            write_whole(store.database, cached(name, _empty, here / "__pycache__"))


def _empty() -> bytes:
    load_mlflow()
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with TemporaryDirectory() as folder:
        draft = Store(Path(folder), Path(folder, "empty.db"))
        SqlAlchemyStore(draft.uri, f"{SCHEME}/").engine.dispose()  # so Default names no folder
        return draft.database.read_bytes()


def _locked(path: Path) -> Any:
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.parent / ".create.lock")


@contextmanager
def _postgres(store: Store) -> Iterator[Any]:
    """A connection. This fails at once where MLflow would keep trying for minutes."""
    import sqlalchemy

    engine = sqlalchemy.create_engine(store.uri, poolclass=sqlalchemy.NullPool)
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        yield connection


@contextmanager
def checked(store: Store) -> Iterator[None]:
    """Within this, MLflow can open the store without changing a schema that is not Occam's own."""
    if store.remote and not store.is_server:
        from alembic.runtime.migration import MigrationContext

        with _postgres(store) as connection:  # MLflow creates its tables under no lock
            connection.exec_driver_sql(f"SELECT pg_advisory_lock({CREATION_LOCK})")
            if connection.dialect.get_table_names(connection):
                _check(store, MigrationContext.configure(connection).get_current_revision())
            yield
        return
    if not store.remote:
        _check(store, revision(store.database))
    yield


@cache
def revisions() -> list[str]:
    """The schema versions that the installed MLflow knows, from its own back to the first."""
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(Path(load_mlflow().__file__).parent / "store" / "db_migrations")
    return [script.revision for script in scripts.walk_revisions()]


def _check(store: Store, found: str | None) -> None:
    current, *older = revisions()
    if found == current or (found in older and not store.shared and _migrate(store.database)):
        return
    installed = f"MLflow {load_mlflow().__version__}"
    if found in older:
        raise InputError(
            f"{store.place} was made by an older MLflow than this {installed}. Occam migrates "
            "only a writable store that holds nothing but its own studies. Use an MLflow server "
            "in front of it, or back it up and run `mlflow db upgrade ADDRESS`, after which the "
            "older MLflow cannot open it."
        )
    raise InputError(
        f"{store.place} holds the tables of another program, or of a newer MLflow than this "
        f"{installed}. Give an empty database, or upgrade MLflow."
    )


def _migrate(path: Path) -> bool:
    """Migrates a copy and writes it back in one transaction, so a failure changes nothing."""
    from mlflow.db import upgrade

    with closing(connect(path)) as connection:
        ours = connection.execute(ALL_OURS).fetchone()[0]
    if not (ours and os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        return False
    with _locked(path), TemporaryDirectory(prefix=".new-", dir=path.parent) as folder:
        if (found := revision(path)) != revisions()[0]:  # unless another process just has
            backup, draft = path.with_name(f"{path.name}.{found}.backup"), Path(folder, path.name)
            said = "Migrating %s for a newer MLflow. It is backed up as %s."
            log.warning(said, path, backup.name)
            _copy(path, backup)
            _copy(backup, draft)
            upgrade.callback(Store(draft.parent, draft).uri)
            _copy(draft, path)
    return True


def _copy(source: Path, target: Path) -> None:
    with closing(connect(source)) as reader, closing(connect(target)) as writer:
        reader.backup(writer)
