"""Where a store keeps its studies, and which MLflow shows them."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from pipeline.core.settings.services import DATABASES, checked_address, scheme
from pipeline.errors import InputError
from pipeline.store.folder import Folder

SERVERS = ("http", "https")


def slug(name: str) -> str:
    """A distinct folder name for each study name, on any file system."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:100]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@dataclass(frozen=True)
class Store:
    """A folder of studies, and the MLflow that shows them: by default, a file in that folder."""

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
        """Whether other folders, with studies and locks of their own, may use the same MLflow."""
        return bool(self.remote) or self.database != self.folder / "mlflow.db"

    @property
    def is_server(self) -> bool:
        return scheme(self.uri) in SERVERS

    def study(self, name: str) -> Folder:
        return Folder(self.folder / "studies" / slug(name), name)

    def names(self) -> list[str]:
        """Of the studies that have a folder here. Formats 1 and 2 keep the name only in MLflow."""
        labels = (Folder(path, "").read("labels") for path in self.folder.glob("studies/*"))
        return [found["name"] for found in labels if "name" in found]
