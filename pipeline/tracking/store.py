"""Where a store keeps things, and the way in to its MLflow database."""

import hashlib
import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from pipeline.errors import InputError

FORMAT = 1
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def check_format(found: int, name: str) -> None:
    if found > FORMAT:
        raise InputError(
            f"Study {name} is stored in format {found}, and this Occam reads formats up to "
            f"{FORMAT}. Upgrade Occam to open it."
        )


def slug(name: str) -> str:
    """A folder name of its own for each study name, on any file system."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:100]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def load_mlflow() -> Any:
    os.environ.update(OFFLINE)
    import mlflow

    logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)
    return mlflow


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/:')}"


@dataclass(frozen=True)
class Store:
    folder: Path

    @classmethod
    def at(cls, folder: str | Path) -> "Store":
        path = Path(folder).expanduser().resolve()
        if path.exists() and not path.is_dir():
            raise InputError(f"store={folder} is a file. Give a folder.")
        return cls(path)

    @property
    def database(self) -> Path:
        return self.folder / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.folder / "artifacts"

    @property
    def uri(self) -> str:
        return sqlite_uri(self.database)

    def exists(self) -> bool:
        return self.database.exists()

    def study_folder(self, name: str) -> Path:
        return self.folder / "studies" / slug(name)

    def client(self, create: bool = False) -> Any:
        """An MlflowClient, which leaves the caller's active run and tracking URI alone."""
        if not self.exists():
            if not create:
                raise InputError(
                    f"There is no study in {self.folder}. Run `occam sweep`, or give store=DIR."
                )
            self._create()
        return load_mlflow().MlflowClient(self.uri, self.uri)

    def _create(self) -> None:
        """Build the tables under another name, so that a half-built database is never seen."""
        mlflow = load_mlflow()
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".create.lock"):
            if self.exists():
                return
            for stale in self.folder.glob(".new-*"):
                stale.unlink()
            draft = self.folder / f".new-{os.urandom(4).hex()}.db"
            mlflow.MlflowClient(sqlite_uri(draft)).get_experiment("0")
            draft.replace(self.database)
