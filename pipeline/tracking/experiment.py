"""Writing an overfitting experiment to MLflow, where it is no study: it has no identity tag."""

import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from pipeline.errors import InputError
from pipeline.tracking import fields
from pipeline.tracking.names import free_name
from pipeline.tracking.read import pages
from pipeline.tracking.store import Store, slug
from pipeline.tracking.view import MODE


class ExperimentWriter:
    """Each invocation is one run in the MLflow experiment `experiment-NAME`."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._client = store, store.client(create=True)
        self._started = int(time.time() * 1000)
        self.name = f"experiment-{name}"
        store.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(store.folder / ".experiment.lock"):
            self._id = self._open()

    def _open(self) -> str:
        client = self._client
        free_name(
            client,
            self.name,
            self._store.folder / f".freeing-{slug(self.name + self._store.place)}",
        )
        found = client.get_experiment_by_name(self.name)
        if found and found.tags.get(fields.KIND) != "experiment":
            raise InputError(f"{self.name} is the name of a study in this store. Give store=DIR.")
        if found:
            return found.experiment_id
        location = None if self._store.is_server else f"mlflow-artifacts:/{slug(self.name)}"
        return client.create_experiment(self.name, location, {fields.KIND: "experiment"})

    def log(
        self,
        label: str,
        params: Mapping[str, Any],
        metrics: Mapping[str, float],
        provenance: Mapping[str, str],
        files: Path,
    ) -> tuple[str, Path]:
        """The new run's id, and the folder that now holds `files`."""
        client = self._client
        tags = {fields.PROVENANCE + key: value for key, value in provenance.items()}
        tags[fields.KIND] = "experiment"
        info = client.create_run(self._id, self._started, tags, label[: fields.LONGEST_NAME]).info
        points = [(key, value, self._started, 0, None) for key, value in metrics.items()]
        client.log(info.run_id, points, fields.encode(params))
        client.log_artifacts(info.run_id, str(files))
        client.set_terminated(info.run_id)
        folder = self._store.artifacts / slug(self.name) / info.run_id / "artifacts"
        if not folder.exists():  # a server has them, and the user needs them at hand
            shutil.copytree(files, folder)
        return info.run_id, folder


def experiment_pages(store: Store, name: str | None) -> tuple[str, dict[str, str]] | None:
    """The name and UI pages of the named experiment, or of the latest where there is no study."""
    client = store.reader()
    every = list(pages(client.search_experiments))
    if name is None and any(fields.IDENTITY in found.tags for found in every):
        return None
    ours = {
        found.experiment_id: found.name
        for found in every
        if found.tags.get(fields.KIND) == "experiment" and name in (None, found.name)
    }
    for run in client.search_runs(list(ours), max_results=1) if ours else ():  # the latest
        runs = f"#/experiments/{run.info.experiment_id}/runs"
        links = {"table": f"{runs}?{MODE}", "figures": f"{runs}/{run.info.run_id}/artifacts?{MODE}"}
        return ours[run.info.experiment_id], links
    return None
