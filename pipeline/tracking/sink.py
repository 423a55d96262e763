"""What Occam asks of an MLflow, in plain data. `bulk.py` and `client.py` each provide it."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from urllib.parse import urlparse

from pipeline.errors import OccamError, StoreError, root_cause
from pipeline.store.fields import Run
from pipeline.store.store import Store

# MLflow stores a folder as an absolute path, which breaks when the store moves. Under this scheme
# a location is relative: to a server's own artifacts, or else to the store's.
SCHEME = "mlflow-artifacts:"
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
}


@dataclass(frozen=True)
class Experiment:
    id: str
    name: str
    active: bool
    created: int  # in milliseconds since the epoch
    location: str  # of its artifacts
    tags: dict[str, str]


@dataclass(frozen=True)
class LoggedModel:
    folder: Path
    tags: dict[str, str]
    metrics: dict[str, float]  # which the last of `runs` gets too
    runs: Sequence[Run]  # those that it is an output of
    source: Run


class Sink(ABC):
    """Any failure is a StoreError."""

    def __init__(self, store: Store) -> None:
        self.store = store

    @abstractmethod
    def experiments(self, name: str | None = None) -> list[Experiment]:
        """All, or the one of this name. Deleted ones count."""

    @abstractmethod
    def create_experiment(self, name: str, tags: Mapping[str, str]) -> None: ...

    @abstractmethod
    def rename_deleted(self, experiment: Experiment, name: str) -> None: ...

    @abstractmethod
    def set_tags(self, experiment: Experiment, tags: Mapping[str, str]) -> None: ...

    @abstractmethod
    def runs(self, experiment: Experiment, kind: str | None = None) -> list[Run]:
        """All, or those of one kind, in the order that they began. Deleted ones count."""

    @abstractmethod
    def find_run(self, run_id: str) -> tuple[str, dict[str, str]] | None:
        """Its experiment's id, and its tags."""

    @abstractmethod
    def add_runs(
        self, experiment: Experiment, runs: Iterable[Run], files: Path | None = None
    ) -> list[Run]:
        """Returns them as stored. No run is finished before it has all its values and `files`."""

    @abstractmethod
    def relabel(self, run: Run, name: str, tags: Mapping[str, str | None]) -> None:
        """A tag that is None is removed."""

    @abstractmethod
    def delete_runs(self, runs: Iterable[Run]) -> None:
        """As the UI does. One that is still RUNNING becomes KILLED."""

    @abstractmethod
    def replace_model(self, experiment: Experiment, model: LoggedModel) -> None:
        """Logs it, and deletes the models of the experiment's earlier results."""

    def download(self, run: Run, file: str) -> Path:
        """A local path to one of the run's files or folders."""
        return self._folder_of(run.artifacts) / file

    def _folder_of(self, location: str) -> Path:
        """Where the store itself keeps these artifacts."""
        path = PureWindowsPath(urlparse(location).path.lstrip("/"))  # which knows both separators
        if path.anchor or ".." in path.parts:
            raise StoreError(f"The artifacts at {location} lie outside the store.")
        return self.store.artifacts.joinpath(*path.parts)

    def _copy_to(self, location: str, files: Path) -> None:
        shutil.copytree(files, self._folder_of(location), dirs_exist_ok=True)

    def experiment(self, name: str) -> Experiment | None:
        return next(iter(self.experiments(name)), None)

    def open_experiment(self, name: str, tags: Mapping[str, str]) -> Experiment:
        """The live experiment of this name, or else a new one with these tags."""
        found = self.experiment(name)
        if found and not found.active:  # it would keep the name for ever
            self.rename_deleted(found, f"{name} (deleted {found.id})")
        if not (found and found.active):
            self.create_experiment(name, tags)
            (found,) = self.experiments(name)
        return found

    def tag(self, experiment: Experiment, tags: Mapping[str, str]) -> None:
        """Sets those of the experiment's tags that have changed."""
        if changed := {key: text for key, text in tags.items() if experiment.tags.get(key) != text}:
            self.set_tags(experiment, changed)
            experiment.tags.update(changed)


@contextmanager
def guarded(store: Store) -> Iterator[None]:
    """Turns any failure of the store's MLflow into a StoreError."""
    try:
        yield
    except OccamError:
        raise
    except Exception as failure:  # MLflow, SQLAlchemy, requests and each driver raise their own
        cause = root_cause(failure)
        fix = "Check that the disk has room and that the store is writable, and try again."
        if "psycopg" in cause and "module" in cause:
            fix = "Install the driver. In Occam's checkout: pip install '.[postgres]'."
        elif store.remote:
            fix = "Check that it is running, and its address and credentials."
        elif "is locked" in cause:
            fix = "Let the process that is writing to it go on, or end it, and try again."
        elif "malformed" in cause or "not a database" in cause:
            fix = "Move that file aside: each study's own sweep command then copies it anew."
        raise StoreError(f"Cannot use MLflow at {store.place}: {cause}. {fix}") from None
