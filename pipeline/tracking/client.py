"""Any MLflow, through its own client: a server, PostgreSQL, or SQLite at another schema."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlparse

from pipeline.errors import InputError, StoreError
from pipeline.store import fields
from pipeline.store.fields import Run
from pipeline.store.store import Store, slug
from pipeline.tracking import database
from pipeline.tracking.database import load_mlflow
from pipeline.tracking.sink import SCHEME, Experiment, LoggedModel, Sink, guarded

# By default MLflow tries a dead server for four minutes. A sweep catches up later instead.
FAIL_FAST = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
NO_ACTIVE_MODEL = dict.fromkeys(("MLFLOW_ACTIVE_MODEL_ID", "_MLFLOW_ACTIVE_MODEL_ID"))
# MLflow keeps its connections for ever, and would go on writing to a file that was replaced.
NO_POOL = {"MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool"}
ALL = 3  # MLflow's ViewType that includes deleted entries


class Client(Sink):
    """It leaves the caller's own MLflow state alone."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        pool = {} if store.remote else NO_POOL
        with self._calling(), database.checked(store), _environment(pool):
            self.mlflow = load_mlflow().MlflowClient(store.uri, store.uri)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        unset = FAIL_FAST.keys() - os.environ.keys() if self.store.is_server else ()
        with guarded(self.store), _environment({key: FAIL_FAST[key] for key in unset}):
            yield

    def experiments(self, name: str | None = None) -> list[Experiment]:
        with self._calling():
            every = pages(self.mlflow.search_experiments, ALL)
            found = [self.mlflow.get_experiment_by_name(name)] if name else every
            return [_experiment(each) for each in found if each]

    def create_experiment(self, name: str, tags: Mapping[str, str]) -> None:
        """Only a new experiment shows where a server puts artifacts, so that is checked here."""
        client, location = self.mlflow, None if self.store.is_server else f"{SCHEME}/{slug(name)}"
        with self._calling():
            number = client.create_experiment(name, location, tags)
            if self._is_servers_disk(client.get_experiment(number).artifact_location):
                run = client.create_run(number, run_name="artifact check").info
                client.set_terminated(run.run_id)
                client.delete_run(run.run_id)
                try:
                    self._check_shared(run.run_id, run.artifact_uri)
                except InputError:
                    client.rename_experiment(number, f"{name} (deleted {number})")
                    client.delete_experiment(number)
                    raise

    def rename_deleted(self, experiment: Experiment, name: str) -> None:
        """Only a live experiment can be renamed."""
        with self._calling():
            try:
                self.mlflow.restore_experiment(experiment.id)
                self.mlflow.rename_experiment(experiment.id, name)
            finally:
                self.mlflow.delete_experiment(experiment.id)

    def set_tags(self, experiment: Experiment, tags: Mapping[str, str]) -> None:
        with self._calling():
            for key, value in tags.items():
                self.mlflow.set_experiment_tag(experiment.id, key, value)

    def runs(self, experiment: Experiment, kind: str | None = None) -> list[Run]:
        query = f"tags.`{fields.KIND}` = '{kind}'" if kind else ""
        with self._calling():
            return [*map(_run, pages(self.mlflow.search_runs, [experiment.id], query, ALL))][::-1]

    def find_run(self, run_id: str) -> tuple[str, dict[str, str]] | None:
        with suppress(StoreError), self._calling():
            run = self.mlflow.get_run(run_id)
            return run.info.experiment_id, run.data.tags
        return None

    def add_runs(
        self, experiment: Experiment, runs: Iterable[Run], files: Path | None = None
    ) -> list[Run]:
        stored, client = [], self.mlflow
        for run in runs:
            with self._calling():
                new = _run(client.create_run(experiment.id, tags=run.tags, run_name=run.name))
                run = replace(run, id=new.id, started=new.started, artifacts=new.artifacts)
                self._log(run)
                if files and self._is_stores_own(run.artifacts):
                    self._copy_to(run.artifacts, files)
                elif files:
                    self._check_shared(run.id, run.artifacts)
                    client.log_artifacts(run.id, str(files))
                client.set_terminated(run.id, run.status, run.started + round(1000 * run.seconds))
            stored.append(run)
        return stored

    def _log(self, run: Run, model: str | None = None) -> None:
        """Metrics bear the run's own time, so that MLflow sees a repeat as the same point."""
        mlflow = load_mlflow()
        points = [  # the last first, so that MLflow sets its latest value only once
            mlflow.entities.Metric(key, curve[step], run.started, step, model)
            for key, curve in run.points.items()
            for step in reversed(curve)
        ]
        params = [mlflow.entities.Param(*param) for param in run.params.items()]
        log = partial(self.mlflow.log_batch, run.id, points, params, synchronous=True)
        if not mlflow.get_active_model_id():
            return log()
        # MLflow would attach the metrics to the caller's active model. A new thread has none.
        with _environment(NO_ACTIVE_MODEL), ThreadPoolExecutor(1) as thread:
            return thread.submit(log).result()

    def relabel(self, run: Run, name: str, tags: Mapping[str, str | None]) -> None:
        with self._calling():
            self.mlflow.update_run(run.id, name=name)
            for key, value in tags.items():
                if value is None:
                    self.mlflow.delete_tag(run.id, key)
                else:
                    self.mlflow.set_tag(run.id, key, value)

    def delete_runs(self, runs: Iterable[Run]) -> None:
        with self._calling():
            for run in runs:
                if run.status == "RUNNING":
                    self.mlflow.set_terminated(run.id, "KILLED")
                self.mlflow.delete_run(run.id)

    def replace_model(self, experiment: Experiment, model: LoggedModel) -> None:
        client = self.mlflow
        with self._calling():
            made = client.create_logged_model(experiment.id, "model", model.source.id, model.tags)
            if self._is_stores_own(made.artifact_location):
                self._copy_to(made.artifact_location, model.folder)
            else:
                client.log_model_artifacts(made.model_id, str(model.folder))
            client.finalize_logged_model(made.model_id, "READY")
            self._log(replace(model.runs[-1], metrics=model.metrics, params={}), made.model_id)
            output = load_mlflow().entities.LoggedModelOutput(made.model_id, 0)
            for run in model.runs:
                client.log_outputs(run.id, [output])
            for other in list(pages(client.search_logged_models, [experiment.id])):
                if other.model_id != made.model_id and fields.SELECTION in other.tags:
                    client.delete_logged_model(other.model_id)

    @cached_property
    def _downloads(self) -> TemporaryDirectory[str]:
        """Removed with this sink."""
        return TemporaryDirectory()

    def download(self, run: Run, file: str) -> Path:
        if self._is_stores_own(run.artifacts):
            return super().download(run, file)
        (folder := Path(self._downloads.name, slug(run.id))).mkdir(exist_ok=True)
        with self._calling():
            return Path(self.mlflow.download_artifacts(run.id, file, str(folder)))

    def _is_stores_own(self, location: str) -> bool:
        return not self.store.is_server and location.startswith(SCHEME)

    def _is_servers_disk(self, location: str) -> bool:
        plain = urlparse(location).scheme in ("", "file") or bool(Path(location).drive)
        return self.store.is_server and plain

    def _check_shared(self, run_id: str, location: str) -> None:
        """MLflow's client writes to a server's plain path on the client's own disk."""
        if self._is_servers_disk(location) and not _server_sees(self.store.uri, run_id, location):
            raise InputError(
                f"{self.store.place} keeps artifacts in {location.partition(run_id)[0]}, a folder "
                "that this machine does not share with it. Mount it here at that path, or start "
                "the server with --artifacts-destination instead of --default-artifact-root."
            )


def _experiment(found: Any) -> Experiment:
    rest = found.creation_time, found.artifact_location, found.tags
    return Experiment(found.experiment_id, found.name, found.lifecycle_stage == "active", *rest)


def _run(found: Any) -> Run:
    info, data = found.info, found.data
    stored = info.run_id, info.start_time, info.artifact_uri, info.lifecycle_stage == "active"
    return Run(info.run_name, data.tags, data.params, data.metrics, info.status, *stored)


def _server_sees(server: str, run_id: str, location: str) -> bool:
    """Whether a file written here, in the run's plain-path folder, shows on the server."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.file_utils import local_file_uri_to_path
    from mlflow.utils.rest_utils import http_request_safe

    probe = Path(local_file_uri_to_path(location), f".probe-{os.urandom(4).hex()}")
    with suppress(OSError), ExitStack() as undo:
        for folder in reversed(probe.parents):
            if not folder.exists():
                folder.mkdir()
                undo.callback(folder.rmdir)
        probe.touch()
        undo.callback(probe.unlink)
        listing, query = "/api/2.0/mlflow/artifacts/list", {"run_id": run_id}
        reply = http_request_safe(get_default_host_creds(server), listing, "GET", params=query)
        return probe.name in reply.text
    return False


def pages(search: Any, *args: Any, **options: Any) -> Iterator[Any]:
    """Every result of one of MlflowClient's paged searches."""
    token = None
    while True:
        page = search(*args, **options, page_token=token)
        yield from page
        if not (token := page.token):
            return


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
