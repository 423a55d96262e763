"""MLflow's client, with quick and readable failures, and files kept inside the store."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from pipeline.errors import InputError, OccamError, StoreError, root_cause
from pipeline.tracking import artifacts
from pipeline.tracking.journal import write_whole

OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
}
# By default MLflow tries a dead server for four minutes. A sweep catches up later instead.
FAIL_FAST = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
NO_ACTIVE_MODEL = dict.fromkeys(("MLFLOW_ACTIVE_MODEL_ID", "_MLFLOW_ACTIVE_MODEL_ID"))
Point = tuple[str, float, int, int, str | None]  # key, value, time, step and any model


class Location(Protocol):
    """What a client needs to know of its `Store`."""

    @property
    def place(self) -> str: ...
    @property
    def uri(self) -> str: ...
    @property
    def is_server(self) -> bool: ...
    @property
    def artifacts(self) -> Path: ...
    def connect(self) -> "Client": ...


def load_mlflow() -> Any:
    os.environ.update(OFFLINE)
    import mlflow

    # It logs the traceback of each database error, which it then raises as well.
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
    return mlflow


@contextmanager
def _environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """Sets these variables meanwhile, or removes those that are None."""

    def update(values: Mapping[str, str | None]) -> None:
        for key, value in values.items():
            if value is None:
                os.environ.pop(key, None)
            else:
                os.environ[key] = value

    before = {key: os.environ.get(key) for key in values}
    update(values)
    try:
        yield
    finally:
        update(before)


@contextmanager
def guarded(store: Location) -> Iterator[None]:
    """Turns any failure of the store's MLflow into a StoreError."""
    unset = FAIL_FAST.keys() - os.environ.keys() if store.is_server else ()
    try:
        with _environment({key: FAIL_FAST[key] for key in unset}):
            yield
    except OccamError:
        raise
    except Exception as failure:  # MLflow, SQLAlchemy, requests and each driver raise their own
        cause = root_cause(failure)
        raise StoreError(
            f"Cannot use MLflow at {store.place}: {cause}. {_fix(store, cause)}"
        ) from None


def _fix(store: Location, cause: str) -> str:
    if "psycopg" in cause and "module" in cause:
        return "Install the driver. In Occam's checkout: pip install '.[postgres]'."
    if "://" in store.place:
        return "Check that it is running, and its address and credentials."
    if "malformed" in cause or "not a database" in cause:
        return "Move that file aside: each study's own sweep command then rebuilds its record."
    return "Check that the disk has room and that the store is writable, and try again."


class Client:
    """Has MlflowClient's methods."""

    def __init__(self, store: Location, mlflow_client: Any) -> None:
        self.store, self._client = store, mlflow_client

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # copy and pickle look for these before there is a _client
            raise AttributeError(name)
        with guarded(self.store):  # a Reader opens MLflow here
            found = getattr(self._client, name)
        return partial(self._call, found) if callable(found) else found

    def _call(self, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
        with guarded(self.store):
            return method(*args, **options)

    def log(self, run_id: str, points: Iterable[Point], params: Mapping[str, str]) -> None:
        """`log_batch` from plain values, which a caller can give without importing MLflow."""
        entities = load_mlflow().entities
        metrics = [entities.Metric(*point) for point in points]
        self.log_batch(
            run_id, metrics, [entities.Param(*p) for p in params.items()], synchronous=True
        )

    def log_output(self, run_id: str, model_id: str) -> None:
        self.log_outputs(run_id, [load_mlflow().entities.LoggedModelOutput(model_id, 0)])

    def log_batch(self, *args: Any, **options: Any) -> Any:
        """MLflow would attach the metrics to the caller's active model. A new thread has none."""
        if not load_mlflow().get_active_model_id():
            return self._call(self._client.log_batch, *args, **options)
        with _environment(NO_ACTIVE_MODEL), ThreadPoolExecutor(1) as thread:
            return thread.submit(self._call, self._client.log_batch, *args, **options).result()

    def create_experiment(self, name: str, *args: Any, **options: Any) -> str:
        """Only a new experiment shows where a server puts artifacts, so it is checked here."""
        client = self._client
        with guarded(self.store):
            number = client.create_experiment(name, *args, **options)
            location = client.get_experiment(number).artifact_location
            if self.store.is_server and artifacts.is_plain_path(location):
                run = client.create_run(number, run_name="artifact check")
                client.set_terminated(run.info.run_id)
                client.delete_run(run.info.run_id)
                try:
                    self._check_shared(run)
                except InputError:
                    client.rename_experiment(number, f"{name} (deleted {number})")
                    client.delete_experiment(number)
                    raise
        return number

    def _check_shared(self, run: Any) -> None:
        """MLflow's client writes to a server's plain path on the client's own disk."""
        location = run.info.artifact_uri
        plain = self.store.is_server and artifacts.is_plain_path(location)
        if plain and not artifacts.server_sees(self.store.uri, run):
            raise InputError(
                f"{self.store.place} keeps artifacts in {location.partition(run.info.run_id)[0]}, "
                "a folder that this machine does not share with it. Mount it here at that path, or "
                "start the server with --artifacts-destination instead of --default-artifact-root."
            )

    def log_artifacts(self, run_id: str, local_dir: str, artifact_path: str | None = None) -> None:
        with guarded(self.store):
            run = self._client.get_run(run_id)
            if folder := self._local_folder(run.info.artifact_uri):
                _copy(Path(local_dir), folder / (artifact_path or ""))
            else:
                self._check_shared(run)
                self._client.log_artifacts(run_id, local_dir, artifact_path)

    def log_model_artifacts(self, model_id: str, local_dir: str) -> None:
        with guarded(self.store):
            if folder := self._local_folder(
                self._client.get_logged_model(model_id).artifact_location
            ):
                _copy(Path(local_dir), folder)
            else:
                self._client.log_model_artifacts(model_id, local_dir)

    def download_artifacts(self, run_id: str, path: str, dst_path: str) -> str:
        with guarded(self.store):
            if not (folder := self._local_folder(self._client.get_run(run_id).info.artifact_uri)):
                return self._client.download_artifacts(run_id, path, dst_path)
        source, target = folder / path, Path(dst_path, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)
        return str(target)

    def _local_folder(self, uri: str) -> Path | None:
        """Where the store keeps these artifacts, or None if MLflow resolves their location."""
        if self.store.is_server or not uri.startswith(artifacts.SCHEME):
            return None
        return artifacts.inside(self.store.artifacts, uri)


def _copy(files: Path, folder: Path) -> None:
    for source in filter(Path.is_file, files.rglob("*")):
        target = folder / source.relative_to(files)
        target.parent.mkdir(parents=True, exist_ok=True)
        write_whole(target, source.read_bytes())
