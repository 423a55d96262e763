"""Writing a study to MLflow. Every step can be repeated, so an interrupted write is made good."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.selection.answer import Target
from pipeline.settings.check import flatten
from pipeline.tracking import description, fields
from pipeline.tracking.names import Name
from pipeline.tracking.read import ACTIVE, DELETED, Record, pages
from pipeline.tracking.store import FORMAT
from pipeline.trial import FINAL, Fit

SHORT = {"lam": "λ", "iterations": "steps"}
STAR = "★ "  # before the name of the winner
COLOUR, RED, ORANGE = "mlflow.runColor", "#C1121F", "#E69F00"  # the winner, and the λ path
# Translucent, since MLflow draws the best runs underneath.
SKY, GREY = "rgba(86,180,233,0.25)", "rgba(153,153,153,0.25)"


def mark_latest(record: Record, tags: Mapping[str, Any] = {}, note: str | None = None) -> None:
    """Commands that name no study take the one that was swept last. Earlier tags stay."""
    given = fields.encode({**tags, **({} if note is None else {fields.USER_NOTE: note})})
    # Without this, the end of a longer value would outlast it.
    parts = {key: "" for key in record.experiment.tags if key.partition(fields.MORE)[0] in given}
    record.tag(parts | given | {fields.SWEPT: str(time.time())})
    if note is not None:
        description.update(record)


class Writer:
    """Starts from what MLflow has, so a new one takes over wherever the last one failed."""

    def __init__(self, name: Name, again: bool = False) -> None:
        self.record = name.take(again)
        name.store.expect_writes(True)
        self._client, self._id = self.record.client, self.record.experiment.experiment_id
        self._shared, self._reader = name.store.shared, name.store.reader()
        self._found: dict[int, list[Any]] = defaultdict(list)
        for run in self._search(fields.KIND, "trial", ACTIVE | DELETED):
            self._found[int(run.data.tags[fields.TRIAL])].append(run)
        self._written: dict[int, str | None] = {}

    def has(self, fit: Fit) -> bool:
        return fit.score.trial.number in self._written

    def trial(self, fit: Fit, swept: Sequence[str]) -> None:
        """Leave one finished run for this trial, named by its `swept` keys."""
        trial = fit.score.trial
        found = self._found.pop(trial.number, [])
        live = [run for run in found if run.info.lifecycle_stage == "active"]
        if found and not live:  # a run that the user deleted stays so
            self._written[trial.number] = None
            return
        agreeing = [run for run in live if _agrees(run, fit)]
        if self._shared and len(agreeing) < len(live):
            raise InputError(
                f"Trial {trial.number} of study {self.record.name} comes out otherwise here than "
                "where it was recorded. Extend it from the store that ran it, or give another name."
            )
        run = min(agreeing, key=lambda run: run.info.status == "RUNNING", default=None)
        if run is None:
            tags = _tags(fit, "trial", SKY)
            run = self._client.create_run(self._id, tags=tags, run_name=_run_name(fit, swept))
        self._discard(live, but=run.info.run_id)
        if run.info.status == "RUNNING":
            self._fill(run, fit)
        self._written[trial.number] = run.info.run_id

    def _fill(self, run: Any, fit: Fit) -> None:
        score, trial = fit.score, fit.score.trial
        metrics = {_own(key): value for key, value in fit.flat_metrics().items()}
        metrics |= {fields.SPACE + k: v for k, v in trial.params.items() if fields.is_number(v)}
        if fit.metrics:
            metrics |= {"E_val_se": score.E_val_se, "step": score.step}
        if score.steps:
            metrics["steps_run"] = score.steps[-1]
        metrics["seconds"] = fit.seconds
        if score.metric is not None:
            metrics |= {"score": score.metric, "score_se": score.metric_se}
        lam = trial.params.get("lam")
        if isinstance(lam, float) and lam > 0:  # MLflow's charts have no log axis
            metrics["log10_lam"] = math.log10(lam)
        points = [(key, value, 0) for key, value in metrics.items()]
        for key, curve in fit.curves.items():  # the last first, so MLflow sets its latest only once
            steps = zip(curve[::-1], score.steps[::-1], strict=True)
            points += [(fields.CURVE + key, *point) for point in steps]
        self._log(run, points, trial.params)
        status = "FAILED" if score.status in ("diverged", "failed") else "FINISHED"
        ended = run.info.start_time + round(1000 * fit.seconds)  # so Duration is its training time
        self._client.set_terminated(run.info.run_id, status, ended)

    def selection(
        self,
        winner: int,
        path: Sequence[Fit],
        trials: int,
        config: Mapping[str, Any],
        metrics: Mapping[str, float],
        fingerprint: str,
        provenance: Mapping[str, str],
        files: Path,
        target: Target | None,
    ) -> None:
        """Replace the selection run and the model. Readers always find one."""
        client = self._client
        skipped = sorted(set(range(max(self._written, default=0))) - self._written.keys())
        tags = {
            fields.KIND: "selection",
            fields.TRIAL: str(winner),
            fields.TRIALS: str(trials),
            fields.FORMAT: str(FORMAT),
            fields.FINGERPRINT: fingerprint,
            **fields.encode({fields.SKIPPED: skipped} if skipped else {}),
            **fields.encode({fields.TARGET: vars(target)} if target else {}),
            **{fields.PROVENANCE + key: value for key, value in provenance.items()},
        }
        run = client.create_run(self._id, tags=tags, run_name="selection")
        run_id = str(run.info.run_id)
        self._log(run, [(key, value, 0) for key, value in metrics.items()], dict(flatten(config)))
        runs = dict(self._written)
        for fit in path:
            trial = fit.score.trial
            tags = _tags(fit, "path", ORANGE) | {
                fields.LIKE: str(trial.like),
                fields.SELECTION: run_id,
            }
            name = f"#{trial.number} path λ={trial.params['lam']:g}"
            self._fill(own := client.create_run(self._id, tags=tags, run_name=name), fit)
            runs[trial.number] = own.info.run_id
        client.log_artifacts(run_id, str(files))
        if (files / "model").exists():
            self._log_model(files / "model", run, runs.get(winner), metrics)
        client.set_terminated(run_id)
        for model in self.record.models():
            if model.tags[fields.SELECTION] != run_id:
                client.delete_logged_model(model.model_id)
        self._discard(self._search(fields.KIND, "selection"), but=run_id)
        earlier = self._search(fields.KIND, "path")
        self._discard(run for run in earlier if run.data.tags[fields.SELECTION] != run_id)
        for former in self._search(fields.WINNER, "true"):
            client.update_run(former.info.run_id, name=former.info.run_name.removeprefix(STAR))
            client.set_tag(former.info.run_id, COLOUR, SKY)
            client.delete_tag(former.info.run_id, fields.WINNER)
        if best := runs.get(winner):
            client.set_tag(best, fields.WINNER, "true")
            client.set_tag(best, COLOUR, RED)
            client.update_run(best, name=STAR + client.get_run(best).info.run_name)

    def _log_model(
        self, folder: Path, run: Any, winner: str | None, metrics: Mapping[str, float]
    ) -> None:
        """As an output of the selection run and of the winner's, with its final errors."""
        client, run_id = self._client, run.info.run_id
        tags = {fields.SELECTION: run_id}
        number = client.create_logged_model(self._id, "model", winner or run_id, tags).model_id
        client.log_model_artifacts(number, str(folder))
        client.finalize_logged_model(number, "READY")
        # Under their own keys, or the UI would take the winner's final errors for the model's.
        final = {k.removeprefix(FINAL): v for k, v in metrics.items() if k.startswith(FINAL)}
        self._log(run, [(f"delivered/{key}", value, 0) for key, value in final.items()], {}, number)
        for source in filter(None, (run_id, winner)):
            client.log_output(source, number)

    def finish(self) -> None:
        """Mark the study finished. Until then, the same command checks the whole record again."""
        if self._shared:  # a request that was sent twice leaves a second, empty run
            query = f"tags.`{fields.KIND}` = 'trial' and attributes.status = 'RUNNING'"
            self._discard(list(pages(self._client.search_runs, [self._id], query)))
        self.record.tag({fields.WRITER: ""})

    def _search(self, tag: str, value: str, *view: int) -> list[Any]:
        return list(pages(self._reader.search_runs, [self._id], f"tags.`{tag}` = '{value}'", *view))

    def _discard(self, runs: Iterable[Any], but: str | None = None) -> None:
        for run in runs:
            if run.info.run_id != but:
                if run.info.status == "RUNNING":
                    self._client.set_terminated(run.info.run_id, "KILLED")
                self._client.delete_run(run.info.run_id)

    def _log(
        self,
        run: Any,
        points: Iterable[tuple[str, float, int]],
        params: Mapping[str, Any],
        model: str | None = None,
    ) -> None:
        """Metrics bear the run's own time, so that MLflow sees a repeat as the same point."""
        when = run.info.start_time
        timed = [(fields.escape(key), value, when, step, model) for key, value, step in points]
        self._client.log(run.info.run_id, timed, fields.encode(params))


def _own(metric: str) -> str:
    """The key of a metric that a trial gave, which may have any name."""
    taken = fields.is_bookkeeping(metric) or metric.startswith(fields.RETURNED)
    return fields.RETURNED + metric if taken else metric


def _tags(fit: Fit, kind: str, colour: str) -> dict[str, str]:
    trial, status = fit.score.trial, fit.score.status
    tags = {fields.KIND: kind, fields.TRIAL: str(trial.number), fields.STATUS: status}
    tags |= {
        fields.ENVIRONMENT: fit.environment or "unknown",
        COLOUR: colour if status == "complete" else GREY,
    }
    if fit.score.cause:
        tags[fields.CAUSE] = fit.score.cause[-fields.LONGEST :]
    tags |= {fields.escape(fields.REMARK + k): v[: fields.LONGEST] for k, v in fit.remarks.items()}
    return tags | fields.encode({fields.THRESHOLDS: trial.thresholds})


def _agrees(run: Any, fit: Fit) -> bool:
    """Whether what the run holds so far is this fit's."""
    held, E_val = run.data, fit.metrics.get("E_val")
    return bool(
        held.tags[fields.STATUS] == fit.score.status
        and held.params.items() <= fields.encode(fit.score.trial.params).items()
        and held.metrics.get("E_val", E_val) == E_val
    )


def _run_name(fit: Fit, swept: Sequence[str]) -> str:
    trial = fit.score.trial
    swept = [key for key in swept if key in trial.params]
    shown = [key for key in swept if key not in ("iterations", "lr", "frequency")] or swept
    values = [(SHORT.get(key, key), trial.params[key]) for key in shown[:4]]
    parts = [f"{key}={v:.3g}" if isinstance(v, float) else f"{key}={v}" for key, v in values]
    return " ".join([f"#{trial.number}", *parts])[: fields.LONGEST_NAME - len(STAR)]
