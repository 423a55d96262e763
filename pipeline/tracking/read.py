"""Studies as MLflow has them."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from pipeline.errors import InputError, OccamError, StoreError, root_cause, suggestion
from pipeline.selection.answer import Target
from pipeline.settings.check import nest
from pipeline.tracking import fields
from pipeline.tracking.store import Store, check_format
from pipeline.trial import Fit, Score, Trial

T = TypeVar("T")
ACTIVE, DELETED = 1, 2  # MLflow's ViewType
RUN_ID = re.compile("[0-9a-f]{32}")


def pages(search: Any, *args: Any, **options: Any) -> Iterator[Any]:
    """Every result of one of MlflowClient's paged searches."""
    token = None
    while True:
        page = search(*args, **options, page_token=token)
        yield from page
        if not (token := page.token):
            return


@dataclass(frozen=True)
class Started:
    """What a study was started with."""

    name: str
    identity: str  # a digest of the next two
    config: dict[str, Any]  # the settings that change its trials
    fingerprint: str  # of its data


@dataclass(frozen=True)
class Selection:
    """A study's selection run."""

    run_id: str
    config: dict[str, Any]  # the resolved settings
    metrics: dict[str, float]
    winner: int
    trials: int
    fingerprint: str
    provenance: dict[str, str]
    skipped: frozenset[int] = frozenset()  # numbers that a timeout left out
    target: Target | None = None

    def covers(self, number: int) -> bool:
        return number < self.trials + len(self.skipped) and number not in self.skipped


@dataclass(frozen=True)
class Record:
    """One study's experiment."""

    client: Any
    experiment: Any
    trial: int | None = None  # if the study was asked for by the id of that trial's run

    @property
    def name(self) -> str:
        return str(self.experiment.name)

    @property
    def identity(self) -> str:
        return str(self.experiment.tags.get(fields.IDENTITY))

    @property
    def started(self) -> Started:
        return Started(
            self.name, self.identity, **fields.tagged(self.experiment.tags, fields.SETTINGS)
        )

    @property
    def swept(self) -> float:
        """When it was last swept, in seconds since the epoch."""
        return float(self.experiment.tags.get(fields.SWEPT, self.experiment.creation_time / 1000))

    @property
    def labels(self) -> dict[str, Any]:
        """The tags that users have given it."""
        tags = self.experiment.tags.items()
        return fields.decode({k: v for k, v in tags if not k.startswith(("occam.", "mlflow."))})

    def tag(self, tags: Mapping[str, str]) -> None:
        """Set those of the experiment's tags that have changed."""
        for key, value in tags.items():
            if self.experiment.tags.get(key) != value:
                self.client.set_experiment_tag(self.experiment.experiment_id, key, value)
                self.experiment.tags[key] = value

    def last_trial(self) -> Any:
        """The run of the trial recorded last, or None."""
        query = f"tags.`{fields.KIND}` = 'trial' and attributes.status != 'RUNNING'"
        found = self.client.search_runs([self.experiment.experiment_id], query, max_results=1)
        return found[0] if found else None

    def runs(self, kind: str, condition: str = "", view: int = ACTIVE) -> Iterator[Any]:
        query = f"tags.`{fields.KIND}` = '{kind}' and attributes.status != 'RUNNING'{condition}"
        return pages(self.client.search_runs, [self.experiment.experiment_id], query, view)

    def fits(self, deleted: bool = False) -> list[Fit]:
        """The trials in order, without curves. An extension's count once it has finished."""
        selection = self.find_selection()
        gone = self.runs("trial", " and attributes.status != 'KILLED'", DELETED) if deleted else ()
        runs = [*reversed([*gone]), *self.runs("trial")]  # of two for one trial, the later counts
        fits = {fit.score.trial.number: fit for fit in map(_fit, runs)}
        return [fits[n] for n in sorted(fits) if selection is None or selection.covers(n)]

    def path(self, selection: Selection, deleted: bool = False) -> list[Fit]:
        """The runs of that selection's λ path, in order."""
        condition = f" and tags.`{fields.SELECTION}` = '{selection.run_id}'"
        fits = map(_fit, self.runs("path", condition, ACTIVE | DELETED if deleted else ACTIVE))
        return sorted(fits, key=lambda fit: fit.score.trial.number)

    def curves(self, number: int) -> dict[str, dict[int, float]]:
        """One trial's errors by step."""
        curves: dict[str, dict[int, float]] = defaultdict(dict)
        condition = f" and tags.`{fields.TRIAL}` = '{number:d}'"
        for run in [*self.runs("trial", condition)] or self.runs("path", condition):
            for key in (key for key in run.data.metrics if key.startswith(fields.CURVE)):
                for point in self.client.get_metric_history(run.info.run_id, key):
                    name = fields.unescape(key).removeprefix(fields.CURVE)
                    curves[name][point.step] = point.value
        return dict(curves)

    def models(self) -> list[Any]:
        """The delivered model as MLflow lists it; during an extension, the earlier one too."""
        found = pages(self.client.search_logged_models, [self.experiment.experiment_id])
        return [model for model in found if fields.SELECTION in model.tags]

    def find_selection(self) -> Selection | None:
        runs = self.runs("selection", " and attributes.status = 'FINISHED'")
        run = max(runs, key=lambda run: int(run.data.tags[fields.TRIALS]), default=None)
        if run is None:
            return None
        tags = run.data.tags
        return Selection(
            run.info.run_id,
            nest(fields.decode(run.data.params)),
            {fields.unescape(key): value for key, value in run.data.metrics.items()},
            int(tags[fields.TRIAL]),
            int(tags[fields.TRIALS]),
            tags[fields.FINGERPRINT],
            _under(fields.PROVENANCE, tags),
            frozenset(fields.tagged(tags, fields.SKIPPED) or ()),
            Target(**target) if (target := fields.tagged(tags, fields.TARGET)) else None,
        )

    def selection(self) -> Selection:
        if found := self.find_selection():
            return found
        if (fits := self.fits()) and not any(fit.metrics for fit in fits):
            first = fits[0].score
            raise InputError(
                f"Study {self.name} has no result in any of its {len(fits)} trials. Fix the cause, "
                f"and sweep again. Trial {first.trial.number}: {first.cause or first.status}"
            )
        raise InputError(f"Study {self.name} has not finished. Run its sweep again to resume it.")

    def read(self, path: str, parse: Callable[[Path], T]) -> T:
        """What `parse` makes of one of the selection run's files or folders."""
        with self.artifact(path) as copy:
            try:
                return parse(copy)
            except OccamError:
                raise
            except Exception as failure:  # a damaged file fails in many ways
                raise OccamError(
                    f"The stored {path} of study {self.name} is damaged: {root_cause(failure)}. "
                    "Run the study's sweep command again, which rebuilds it from the journal."
                ) from None

    @contextmanager
    def artifact(self, path: str) -> Iterator[Path]:
        """A local copy of one of the selection run's files or folders."""
        run_id = self.selection().run_id
        with TemporaryDirectory() as folder:
            try:
                copy = self.client.download_artifacts(run_id, path, folder)
            except (OSError, StoreError) as failure:
                raise OccamError(
                    f"Cannot read {path} of study {self.name}: {str(failure).rstrip('.')}. A store "
                    "must be copied whole, with its artifacts folder."
                ) from None
            yield Path(copy)


def records(store: Store) -> list[Record]:
    """The store's studies, the latest swept first."""
    client = store.reader()
    found = [e for e in pages(client.search_experiments) if fields.IDENTITY in e.tags]
    return sorted((Record(client, experiment) for experiment in found), key=lambda r: -r.swept)


def record(store: Store, name: str | None = None) -> Record:
    """The study of this name, or with a run of this id, or else the latest."""
    every, where = records(store), store.place if store.remote else store.database.parent
    if not every:
        raise InputError(f"There is no study in {where}. Run `occam sweep` first.")
    if store.shared:  # a colleague's study is not the one meant, where we have our own
        every.sort(key=lambda study: not store.study_folder(study.name).exists())
    found = next((study for study in every if name in (None, study.name)), None)
    if found is None and RUN_ID.fullmatch(str(name)):
        found = _by_run(every, str(name))
    if found is None:
        near = suggestion(str(name), [study.name for study in every])
        raise InputError(f"There is no study {name!r} in {where}. {near}")
    check_format(int(found.experiment.tags[fields.FORMAT]), found.name)
    return found


def _by_run(every: list[Record], run_id: str) -> Record | None:
    with suppress(StoreError, StopIteration):  # there is no such run, or it is in no study
        run = every[0].client.get_run(run_id)
        study = next(s for s in every if s.experiment.experiment_id == run.info.experiment_id)
        trained = run.data.tags.get(fields.KIND) in ("trial", "path")
        return replace(study, trial=int(run.data.tags[fields.TRIAL]) if trained else None)
    return None


def _fit(run: Any) -> Fit:
    tags = run.data.tags
    held = {  # MLflow stores infinity as the largest float
        fields.unescape(key): value * math.inf if abs(value) == sys.float_info.max else value
        for key, value in run.data.metrics.items()
    }
    metrics = {
        key.removeprefix(fields.RETURNED): value
        for key, value in held.items()
        if not fields.is_bookkeeping(key)
    }
    scored = held.get("score")
    extra = {key: held.get(key, 0.0) for key in fields.BOOKKEEPING}
    thresholds = fields.tagged(tags, fields.THRESHOLDS) or fields.tagged(
        tags, fields.OLD_THRESHOLDS
    )
    status = tags[fields.STATUS]
    trial = Trial(
        int(tags[fields.TRIAL]),
        fields.decode(run.data.params),
        tuple(thresholds or ()),
        cut=int(extra["steps_run"]) if status == "timed_out" else None,
        early=fields.LIKE not in tags,
        like=int(tags[fields.LIKE]) if fields.LIKE in tags else None,
    )
    E_val = metrics.get("E_val", math.inf)
    score = Score(trial, status, E_val, extra["E_val_se"], int(extra["step"]))
    cause = tags.get(fields.CAUSE, "")
    score = replace(score, metric=scored, metric_se=extra["score_se"], cause=cause)
    made_in = tags.get(fields.ENVIRONMENT, "")
    remarks = {fields.unescape(key): text for key, text in _under(fields.REMARK, tags).items()}
    return Fit.from_flat(
        score, metrics, environment=made_in, seconds=extra["seconds"], remarks=remarks
    )


def _under(prefix: str, tags: Mapping[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): text for key, text in tags.items() if key.startswith(prefix)}
