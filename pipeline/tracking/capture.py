"""What the user's code logs to MLflow inside a trial, kept for that trial's own run.

That run is written only once the trial has ended. Until then MLflow's calls go to a scratch store,
which MLflow finds through the entry point of its scheme.
"""

import shutil
from pathlib import Path
from typing import Any


def scratch_store(store_uri: str, artifact_uri: str | None = None) -> Any:
    """Every program that imports MLflow loads this module, so the imports wait until here."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from sqlalchemy import text

    from pipeline.learners import handles
    from pipeline.store.store import Store
    from pipeline.tracking import database

    folder = handles.scratch() / "mlflow"
    database.create(place := Store(folder, folder / "mlflow.db"))
    store = SqlAlchemyStore(place.uri, (folder / "artifacts").as_uri())
    with store.engine.begin() as connection:
        query = text("UPDATE experiments SET artifact_location = :place WHERE experiment_id = 0")
        connection.execute(query, {"place": (folder / "artifacts").as_uri()})
    handles.collectors[store_uri] = lambda files: _collect(store_uri, files)
    return store


def _collect(uri: str, files: Path) -> dict[str, Any]:
    """The params, tags and metrics of the runs, which are then dropped. Files go to `files`."""
    import mlflow
    from mlflow.utils.file_utils import local_file_uri_to_path

    from pipeline.tracking.client import pages

    def move(location: str, to: Path) -> None:
        if (source := Path(local_file_uri_to_path(location))).is_dir():
            shutil.copytree(source, to, dirs_exist_ok=True)
            shutil.rmtree(source)

    client, found = mlflow.MlflowClient(uri), dict[str, Any](params={}, tags={}, metrics={})
    experiments = [experiment.experiment_id for experiment in pages(client.search_experiments)]
    runs = list(pages(client.search_runs, experiments, order_by=["start_time ASC"]))
    while (active := mlflow.active_run()) and active.info.run_id in [r.info.run_id for r in runs]:
        mlflow.end_run()
    mlflow.flush_async_logging()
    for run_id in (run.info.run_id for run in runs):
        run = client.get_run(run_id)
        found["params"] |= run.data.params
        found["tags"] |= {
            k: text for k, text in run.data.tags.items() if not k.startswith("mlflow.")
        }
        for key in run.data.metrics:
            points = sorted(
                client.get_metric_history(run_id, key), key=lambda p: (p.step, p.timestamp)
            )
            found["metrics"][key] = [(point.step, point.value) for point in points]
        move(run.info.artifact_uri, files)
        client.delete_run(run_id)
    for model in list(pages(client.search_logged_models, experiments)):
        move(model.artifact_location, files / model.name)
        client.delete_logged_model(model.model_id)
    return found
