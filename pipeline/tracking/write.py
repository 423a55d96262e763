"""Writing a study to MLflow. Every step can be repeated, so an interrupted write is made good."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.core.trial import Fit
from pipeline.errors import InputError
from pipeline.settings.check import flatten
from pipeline.tracking import fields
from pipeline.tracking.read import Record, pages
from pipeline.tracking.store import FORMAT, Store, check_format, load_mlflow, slug

SHORT = {"lam": "λ", "iterations": "steps"}
STAR = "★ "  # before the name of the winner


def existing(client: Any, name: str) -> Record | None:
    """The experiment of this name, deleted or not."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        return None
    if experiment.lifecycle_stage == "active":
        if fields.IDENTITY not in experiment.tags:
            raise InputError(f"The experiment {name!r} is not an Occam study. Give another name.")
        check_format(int(experiment.tags[fields.FORMAT]), name)
    return Record(client, experiment)


def free_name(deleted: Record) -> None:
    """A deleted experiment keeps its name, and only a live one can be renamed."""
    client, number = deleted.client, deleted.experiment.experiment_id
    client.restore_experiment(number)
    client.rename_experiment(number, f"{deleted.name} (deleted {number})")
    client.delete_experiment(number)


def mark_latest(record: Record) -> None:
    """Commands that name no study take the one that was swept last."""
    number = record.experiment.experiment_id
    record.client.set_experiment_tag(number, fields.SWEPT, str(time.time()))


class Writer:
    def __init__(self, store: Store, name: str, identity: str, started: int) -> None:
        """`started`, in milliseconds, stamps every metric, so that MLflow sees a repeat as one."""
        self._client = client = store.client(create=True)
        self._started = started
        if existing(client, name) is None:
            tags = {fields.FORMAT: str(FORMAT), fields.IDENTITY: identity}
            client.create_experiment(
                name, None if store.is_server else f"mlflow-artifacts:/{slug(name)}", tags
            )
        self.record = Record(client, client.get_experiment_by_name(name))
        self._id = self.record.experiment.experiment_id
        mark_latest(self.record)
        self._trials: dict[int, str] = {}
        self._done: set[int] = set()
        everything = load_mlflow().entities.ViewType.ALL  # a run that the user deleted stays so
        query = f"tags.`{fields.KIND}` = 'trial'"
        for run in pages(client.search_runs, [self._id], query, everything):
            number, active = int(run.data.tags[fields.TRIAL]), run.info.lifecycle_stage == "active"
            if active:
                self._trials[number] = run.info.run_id
            if not active or run.info.status != "RUNNING":
                self._done.add(number)

    def trials(self, fits: Iterable[Fit], swept: Sequence[str]) -> None:
        """Record those of `fits` that MLflow lacks, named by their `swept` keys."""
        for fit in fits:
            if fit.score.trial.number not in self._done:
                self._trial(fit, swept)

    def _trial(self, fit: Fit, swept: Sequence[str]) -> None:
        score, trial = fit.score, fit.score.trial
        if trial.number not in self._trials:
            tags = {fields.KIND: "trial", fields.TRIAL: str(trial.number)}
            tags |= {fields.STATUS: score.status} | fields.encode({fields.BARS: trial.bars})
            run = self._client.create_run(self._id, tags=tags, run_name=_run_name(fit, swept))
            self._trials[trial.number] = run.info.run_id
        metrics = dict(fit.metrics)
        if score.steps:
            metrics |= {"E_val_se": score.E_val_se, "step": score.step}
            metrics["steps_run"] = score.steps[-1]
        if lam := float(trial.params.get("lam", 0)):  # MLflow's charts have no log axis
            metrics["log10_lam"] = math.log10(lam)
        points = [(key, value, 0) for key, value in metrics.items()]
        for key, curve in fit.curves.items():
            points += [(f"curve/{key}", *point) for point in zip(curve, score.steps, strict=True)]
        self._log(self._trials[trial.number], points, trial.params)
        status = "FAILED" if score.status == "diverged" else "FINISHED"
        self._client.set_terminated(self._trials[trial.number], status)
        self._done.add(trial.number)

    def selection(
        self,
        winner: int,
        trials: int,
        config: Mapping[str, Any],
        metrics: Mapping[str, float],
        fingerprint: str,
        provenance: Mapping[str, str],
        files: Path,
        description: str,
    ) -> str:
        """Replace the selection run, and return the new one's id."""
        client = self._client
        for run in pages(client.search_runs, [self._id], f"tags.`{fields.KIND}` = 'selection'"):
            client.set_terminated(run.info.run_id)
            client.delete_run(run.info.run_id)
        for run in pages(client.search_runs, [self._id], f"tags.`{fields.WINNER}` = 'true'"):
            client.delete_tag(run.info.run_id, fields.WINNER)
            client.update_run(run.info.run_id, name=run.info.run_name.removeprefix(STAR))
        if winner in self._trials:
            client.set_tag(self._trials[winner], fields.WINNER, "true")
            name = client.get_run(self._trials[winner]).info.run_name.removeprefix(STAR)
            client.update_run(self._trials[winner], name=STAR + name)
        tags = {
            fields.KIND: "selection",
            fields.NOTE: description,
            fields.TRIAL: str(winner),
            fields.TRIALS: str(trials),
            fields.FORMAT: str(FORMAT),
            fields.FINGERPRINT: fingerprint,
            **{fields.PROVENANCE + key: value for key, value in provenance.items()},
        }
        run_id = client.create_run(self._id, tags=tags, run_name="selection").info.run_id
        self._log(
            run_id, [(key, value, 0) for key, value in metrics.items()], dict(flatten(config))
        )
        client.log_artifacts(run_id, str(files))
        client.set_terminated(run_id)
        return str(run_id)

    def _log(
        self, run_id: str, points: Iterable[tuple[str, float, int]], params: Mapping[str, Any]
    ) -> None:
        entities = load_mlflow().entities
        self._client.log_batch(
            run_id,
            [entities.Metric(key, value, self._started, step) for key, value, step in points],
            [entities.Param(key, text) for key, text in fields.encode(params).items()],
            synchronous=True,
        )


def _run_name(fit: Fit, swept: Sequence[str]) -> str:
    trial = fit.score.trial
    shown = [key for key in swept if key not in ("iterations", "lr", "frequency")] or swept
    values = [(SHORT.get(key, key), trial.params[key]) for key in shown[:4]]
    parts = [f"{key}={v:.3g}" if isinstance(v, float) else f"{key}={v}" for key, v in values]
    return " ".join([f"#{trial.number}", *parts])


def save_model(folder: Path, data: Path, loader: str, requirements: Sequence[str]) -> None:
    """An MLflow pyfunc model whose `loader` module reads plain files from `data`."""
    load_mlflow().pyfunc.save_model(
        str(folder), loader_module=loader, data_path=str(data), pip_requirements=list(requirements)
    )
