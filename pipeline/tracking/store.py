"""Where a store keeps things, and how its MLflow is opened."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from pipeline.errors import InputError
from pipeline.settings.services import DATABASES, checked_address, scheme
from pipeline.tracking import process, reader
from pipeline.tracking.client import Client, guarded
from pipeline.tracking.client import load_mlflow as load_mlflow
from pipeline.tracking.proxy import Proxy

FORMAT = 2
SERVERS = ("http", "https")
CREATION_LOCK = int.from_bytes(b"occam")  # PostgreSQL's advisory locks are named by number


def check_format(found: int, name: str) -> None:
    if found > FORMAT:
        raise InputError(
            f"Study {name} is stored in format {found}, and this Occam reads formats up to "
            f"{FORMAT}. Upgrade Occam to open it."
        )


def slug(name: str) -> str:
    """A distinct folder name for each study name, on any file system."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:100]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Store:
    """A folder of journals, and the MLflow that shows them: by default, a file in that folder."""

    folder: Path
    database: Path
    remote: str | None = field(default=None, repr=False)  # an MLflow server or PostgreSQL

    @classmethod
    def at(cls, folder: "str | Path | Store", uri: str | None = None) -> "Store":
        """`uri` is the setting tracking.uri, which MLFLOW_TRACKING_URI stands in for."""
        if isinstance(folder, Store):
            return cls.at(folder.folder, uri) if uri else folder
        path = Path(folder).expanduser().resolve()
        if path.exists() and not path.is_dir():
            raise InputError(f"store={folder} is a file. Give a folder.")
        key = "tracking.uri" if uri else "MLFLOW_TRACKING_URI"
        if not (uri := uri or os.environ.get(key)):
            return cls(path, path / "mlflow.db")
        uri = checked_address(uri, key, SERVERS + DATABASES)
        if scheme(uri) != "sqlite":
            return cls(path, path / "mlflow.db", uri)
        file = Path(unquote(uri.partition(":///")[2].partition("?")[0])).resolve()
        if file.is_dir():
            raise InputError(f"{key} must name a file, as in sqlite:///mlflow.db.")
        return cls(path, file)

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def artifacts(self) -> Path:
        """Not used with a server, which stores the artifacts itself."""
        return self.database.parent / "artifacts"

    @property
    def uri(self) -> str:
        """This may hold a password: messages and files take `place`."""
        return self.remote or f"sqlite:///{quote(self.database.as_posix(), safe='/:')}"

    @property
    def place(self) -> str:
        if not self.remote:
            return str(self.database)
        parts = urlsplit(self.remote)
        return f"{scheme(self.remote)}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def shared(self) -> bool:
        """Whether other folders, with journals and locks of their own, may use the same MLflow."""
        return bool(self.remote) or self.database != self.folder / "mlflow.db"

    @property
    def is_server(self) -> bool:
        return scheme(self.uri) in SERVERS

    def exists(self) -> bool:
        """Whether there is an MLflow to read, without creating one."""
        if not self.remote:
            return self.database.exists() and self.database.stat().st_size > 0
        if self.is_server:
            return True
        with guarded(self), self._connection() as connection:
            return bool(connection.dialect.get_table_names(connection))

    def study_folder(self, name: str) -> Path:
        return self.folder / "studies" / slug(name)

    def client(self, create: bool = False) -> Any:
        """An MlflowClient that raises StoreError, and leaves the caller's MLflow state alone."""
        if not (create or self.exists()):
            raise InputError(
                f"There is no study in {self.place if self.remote else self.database.parent}. Run "
                "`occam sweep`, or give store=DIR or tracking.uri=ADDRESS."
            )
        if self.remote:  # the user's code may have set up credentials or plugins in this process
            process.stop()
        return Proxy(self) if process.is_running() else self.connect()

    def connect(self) -> Client:
        """The client in this very process."""
        with guarded(self):
            if self.is_server:
                return Client(self, load_mlflow().MlflowClient(self.uri, self.uri))
            return Client(self, self._postgres() if self.remote else self._sqlite())

    def reader(self) -> Any:
        """Like `client`, but on the store's own database it imports MLflow only when it must."""
        with guarded(self):
            if self.shared or not self.exists():
                return self.client()
            if reader.revision(self.database) not in reader.REVISIONS:
                return self.client()
        return Client(self, reader.Reader(self.database, cache(self.client)))

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        """To PostgreSQL. This fails at once where MLflow would keep trying for minutes."""
        import sqlalchemy

        engine = sqlalchemy.create_engine(self.uri, poolclass=sqlalchemy.NullPool)
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            yield connection

    def _postgres(self) -> Any:
        from pipeline.tracking import schema

        with self._connection() as connection:
            mlflow = load_mlflow()
            # MLflow creates its tables under no lock.
            connection.exec_driver_sql(f"SELECT pg_advisory_lock({CREATION_LOCK})")
            if connection.dialect.get_table_names(connection):
                schema.check(schema.revision(connection), self.place)
            return mlflow.MlflowClient(self.uri, self.uri)

    def _sqlite(self) -> Any:
        from pipeline.tracking import sqlite

        if not self.exists():
            sqlite.create(self.database, self.exists)
        sqlite.check_schema(self.database, may_migrate=not self.shared)
        return sqlite.open_client(self.database)

    def expect_writes(self, many: bool) -> None:
        """Switch the store's own database to a write-ahead log for a sweep, or back after it."""
        if not self.shared and self.exists():
            process.call_to_the_end(_set_wal, self.database, many)


def _set_wal(database: Path, on: bool) -> None:
    from pipeline.tracking import sqlite

    (sqlite.enable_wal if on else sqlite.disable_wal)(database)
