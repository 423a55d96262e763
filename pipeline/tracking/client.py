"""MLflow's client, made to fail soon and in plain words, and to keep files inside the store."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.errors import OccamError, StoreError, root_cause
from pipeline.tracking import artifacts
from pipeline.tracking.journal import write_whole

if TYPE_CHECKING:
    from pipeline.tracking.store import Store

OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
# By default MLflow tries a dead server for four minutes. A sweep does its own catching up.
IMPATIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def load_mlflow() -> Any:
    os.environ.update(OFFLINE)
    import mlflow

    # It logs the traceback of each database error, which it then raises as well.
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
    return mlflow


@contextmanager
def guarded(store: "Store") -> Iterator[None]:
    """Turns any failure of the store's MLflow into a StoreError."""
    added = [key for key in IMPATIENT if store.is_server and key not in os.environ]
    os.environ.update({key: IMPATIENT[key] for key in added})
    try:
        yield
    except OccamError:
        raise
    except Exception as failure:  # MLflow, SQLAlchemy, requests and each driver raise their own
        cause = root_cause(failure)
        raise StoreError(
            f"Cannot use MLflow at {store.place}: {cause}. {_fix(store, cause)}"
        ) from None
    finally:
        for key in added:  # the caller's own use of MLflow keeps its defaults
            os.environ.pop(key, None)


def _fix(store: "Store", cause: str) -> str:
    if "psycopg" in cause and "module" in cause:
        return "Install the driver. In Occam's checkout: pip install '.[postgres]'."
    if "database schema" in cause:
        return "Another version of MLflow wrote it: use the newer of the two."
    if store.remote:
        return "Check that it is running, and its address and credentials."
    if "malformed" in cause or "not a database" in cause:
        return "Move that file aside: each study's own sweep command then rebuilds its record."
    return "Check that the disk has room and that the store is writable, and try again."


class Client:
    """Has MlflowClient's methods."""

    def __init__(self, store: "Store", mlflow_client: Any) -> None:
        self.store, self._client = store, mlflow_client

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._client, name)
        return partial(self._call, found) if callable(found) else found

    def _call(self, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
        with guarded(self.store):
            return method(*args, **options)

    def log_artifacts(self, run_id: str, local_dir: str, artifact_path: str | None = None) -> None:
        with guarded(self.store):
            if (folder := self._own_folder(run_id, artifact_path)) is None:
                self._client.log_artifacts(run_id, local_dir, artifact_path)
                return
            for source in filter(Path.is_file, Path(local_dir).rglob("*")):
                target = folder / source.relative_to(local_dir)
                target.parent.mkdir(parents=True, exist_ok=True)
                write_whole(target, source.read_bytes())

    def download_artifacts(self, run_id: str, path: str, dst_path: str) -> str:
        with guarded(self.store):
            if (source := self._own_folder(run_id, path)) is None:
                return self._client.download_artifacts(run_id, path, dst_path)
        target = Path(dst_path, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)
        return str(target)

    def _own_folder(self, run_id: str, path: str | None) -> Path | None:
        """MLflow remembers a run's folder for the life of the process, though the store moves."""
        uri = self._client.get_run(run_id).info.artifact_uri
        if self.store.is_server or not uri.startswith(artifacts.SCHEME):
            return None
        return artifacts.inside(self.store.artifacts, uri) / (path or "")
