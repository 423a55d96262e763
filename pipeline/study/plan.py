"""From settings to all that a study needs before its first trial. Nothing is written here."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, is_dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pipeline.core.decisions import positive_class
from pipeline.core.result import Delivery, Goal
from pipeline.core.scoring import Scorer, for_its_metric
from pipeline.core.settings.check import check, plain
from pipeline.core.settings.data import TableData
from pipeline.core.settings.identity import PATHS, UNRECORDED, identity
from pipeline.core.settings.space import Choice, Params, Space
from pipeline.core.split import Split
from pipeline.core.trial import Fit
from pipeline.data.dataset import Dataset, load
from pipeline.errors import InputError
from pipeline.executors import Executor
from pipeline.executors.local import CardExecutor, LocalExecutor
from pipeline.executors.resources import free_memory
from pipeline.learners.learner import Learner
from pipeline.model.encoder import Encoder, Scaling
from pipeline.search.space import at_share, largest
from pipeline.store import legacy
from pipeline.store.folder import Header
from pipeline.store.store import Store
from pipeline.study.resolve import point_out_idle_keys, resolve, uses_gpu, worker_count
from pipeline.study.settings import Settings
from pipeline.tracking.catalog import look_up

if TYPE_CHECKING:
    import pandas as pd

    Frames = Mapping[str, pd.DataFrame]

LONGEST_NAME = 200
REHEARSALS = 8
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    settings: Settings  # with a name, and no `auto` left
    identity: str  # as the store has it, if it has the study
    dataset: Dataset
    split: Split
    encoders: list[Encoder]  # of the delivered model's members
    typed: tuple[str, ...] | None = None  # the words after `occam sweep`, unless given objects
    everything: Dataset | None = None  # with the test rows, if the delivered model trains on them
    earlier: bool = False  # to reproduce a result of format 2 or 1, concluded as those were
    replay: Delivery | None = None  # to reproduce a result: what its timeout left time for
    search: Callable[..., Iterator[list[Fit]]] | None = None  # in place of `waves`, for a Hydra app

    @property
    def name(self) -> str:
        return str(self.settings.name)

    @property
    def trials(self) -> int:
        return int(self.settings.trials)

    @property
    def learner(self) -> Learner:
        return self.settings.learner

    @property
    def tests_whole(self) -> bool:
        """Whether the models that are tested train on all other rows, and not on the folds.

        Folds in time order have seen only early rows.
        """
        model, data = self.settings.model, self.dataset
        by_time = data.units.ordered and (model.delivers_whole or not model.closed_form)
        wanted = by_time or (self.settings.refit is True and data.own_test)
        return wanted and model.kind != "function" and not self.earlier

    @property
    def mixes(self) -> bool:
        """Whether the baselines' models may join the ensemble."""
        wanted = self.settings.deliver == "ensemble" and self.settings.model.mixes
        return wanted and not (self.dataset.synthetic or self.earlier)

    @property
    def goal(self) -> Goal:
        return Goal(*(getattr(self.settings, key) for key in Goal.__annotations__))

    @property
    def config(self) -> dict[str, Any]:
        """The settings as the record keeps them."""
        return {key: value for key, value in plain(self.settings).items() if key not in UNRECORDED}

    @property
    def store(self) -> Store:
        return Store.at(self.settings.store, self.settings.tracking.uri)

    def executor(self) -> Executor:
        where, workers = self.settings.executor, int(self.settings.workers)
        if where.kind == "local" and self.settings.device == "cuda":
            return CardExecutor(workers)
        if where.kind == "local":
            own_code = bool(self.settings.codes)
            return LocalExecutor(workers, reusable=not own_code, guarded=own_code)
        from pipeline.executors.ray import RayExecutor

        return RayExecutor(where.address, workers, self.settings.device)


def make_plan(given: Settings, frames: Frames | None = None, resume: bool = True) -> Plan:
    """With `resume`, it is the stored study that these settings describe, if there is one."""
    name = given.name
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise InputError(f"name must be 1 to {LONGEST_NAME} printable characters; got {name!r}.")
    given = _with_absolute_paths(given)
    dataset = _load(given, frames)
    settings = resolve(given, dataset)
    digest = identity(settings, dataset.fingerprint)
    prefix = f"{dataset.label}-{settings.model.kind}-" if dataset.rows else "objective-"
    prefix = f"{app}-" if (app := getattr(settings.model, "app", None)) else prefix
    settings = replace(settings, name=name or prefix + digest[:8])
    for stored_name, header in _stored(given, prefix) if resume else ():
        named = replace(settings, name=stored_name)
        if found := _as_stored(given, named, dataset, header, frames):
            (settings, dataset), digest = found, header.identity
            break
    if resume:
        settings = replace(settings, name=_not_stale(settings, named=name is not None))
    point_out_idle_keys(settings)

    model = settings.model
    split, encoders = dataset.split(
        cast(Scaling, model.scaling),
        model.dtype,
        folds=not (model.delivers_whole and dataset.validation == "loo"),
        whole=model.delivers_whole,
        free=free_memory(),
    )
    if resume and _started_in_format_2(settings):
        settings = replace(settings, scoring=2)
    split = _scored(settings, dataset, split)
    settings = replace(settings, device="cuda" if uses_gpu(settings, split) else "cpu")
    learner = settings.learner
    for params in _rehearsals(settings.space):
        learner.check(params, split)
        if settings.when:
            learner.check({k: v for k, v in params.items() if k not in settings.when}, split)
    settings = replace(settings, workers=worker_count(settings, split, free_memory()))
    refits = settings.refit and not dataset.own_test
    everything = _load(settings, frames, whole=True) if refits else None
    encoders = encoders[-1:] if model.delivers_whole else encoders
    return Plan(settings, digest, dataset, split, encoders, everything=everything)


def _load(settings: Settings, frames: Frames | None, whole: bool = False) -> Dataset:
    dataset = load(settings.data, settings.validation, settings.seed, frames, whole)
    ordered = settings.model.reads_in_order(settings.regularizer)
    return dataset.in_table_order() if ordered else dataset


def _scored(settings: Settings, dataset: Dataset, split: Split) -> Split:
    """The split with all that its scores depend on."""
    directions = Goal({}, direction=settings.direction).directions
    split = replace(split, directions=directions, of_format_2=settings.scoring == 2)
    if not dataset.rows:
        return split
    named = getattr(settings.data, "positive", None)
    split = replace(split, positive=positive_class(named, dataset.schema.classes, dataset.y))
    if split.of_format_2:
        train = split.largest.train
        second = np.average(train.y, weights=None if split.balanced else train.weight)
        positive = int(split.classes != 2 or second <= 2 / 3)
        split = replace(split, never_negative=False, positive=positive)
    split = for_its_metric(replace(split, loss=settings.loss, metric=settings.metric))
    Scorer(split).check()
    return split


def _not_stale(settings: Settings, named: bool) -> str:
    """The study's name, or else the next free one if a file that its trials used has changed."""
    store, name = Store.at(settings.store, settings.tracking.uri), str(settings.name)
    for version in count(2):
        files = store.study(name).changed_files(settings.scripts)
        if not files or look_up(store, name).deleted:
            break
        said = f"Study {name} ran before a change to {', '.join(files[:3])}"
        if named:
            raise InputError(f"{said}. Undo that change, or give another name.")
        log.info("%s, so this is a new study.", said)
        name = f"{settings.name}-{version}"
    return name


def _started_in_format_2(settings: Settings) -> bool:
    """The folder is asked first, as MLflow, which knows if it was deleted, may be far away."""
    store, name = Store.at(settings.store, settings.tracking.uri), str(settings.name)
    if store.study(name).read("study").get("format", 3) > 2:
        return False
    return bool((header := look_up(store, name).header) and header.format <= 2)


def _stored(given: Settings, prefix: str) -> list[tuple[str, Header]]:
    """The studies that these settings may describe, though their identities differ."""
    store = Store.at(given.store, given.tracking.uri)
    if given.name:
        return [(given.name, header)] if (header := look_up(store, given.name).header) else []
    folders = (store.study(path.name) for path in sorted(store.folder.glob(f"studies/{prefix}*")))
    headers = ((folder.name, folder.read("study")) for folder in folders)
    return [(name, Header(**h)) for name, h in headers if legacy.has_derived_name(name, h)]


def _as_stored(
    given: Settings, fresh: Settings, dataset: Dataset, stored: Header, frames: Frames | None
) -> tuple[Settings, Dataset] | None:
    """The settings and data with which `given` is the stored study, if any make it so."""
    with suppress(InputError):  # what it was started with does not go with the rest of `given`
        recorded = check(Settings, stored.config)
        wanted = stored.identity, identity(recorded, stored.fingerprint)  # format 1 hashed more
        mixed = stored.format == 1 and recorded.model.precision == "mixed"
        amended = legacy.with_its_defaults(given, mixed) if stored.format <= 2 else given
        settings, dataset = _resolved_again(amended, given, fresh.name, dataset, frames)
        if given.name and identity(settings, dataset.fingerprint) not in wanted:
            again = _with_recorded_defaults(amended, recorded)
            settings, dataset = _resolved_again(again, amended, fresh.name, dataset, frames)
        if identity(settings, dataset.fingerprint) in wanted:
            if settings != fresh:
                log.info("Study %s keeps the defaults that it was started with.", fresh.name)
            return settings, dataset
    return None


def _resolved_again(
    new: Settings, old: Settings, name: str | None, dataset: Dataset, frames: Frames | None
) -> tuple[Settings, Dataset]:
    """`dataset` is that of the `old` settings."""
    same_words = new.data == old.data or not any(c.words for c in dataset.schema.columns)
    dataset = dataset if same_words and new.validation == old.validation else _load(new, frames)
    return replace(resolve(new, dataset), name=name), dataset


def _with_recorded_defaults(given: Settings, recorded: Settings) -> Settings:
    """With each `auto` in a group, and each range left out, as the study was started with."""
    changed: dict[str, Any] = {"space": recorded.space | given.space}
    for name, group in vars(given).items():
        if is_dataclass(group) and type(theirs := getattr(recorded, name)) is type(group):
            autos = {
                key: getattr(theirs, key) for key, value in vars(group).items() if value == "auto"
            }
            changed[name] = replace(group, **autos)  # type: ignore[type-var]
    return replace(given, **changed)


def _with_absolute_paths(settings: Settings) -> Settings:
    """So that the study reproduces from any folder."""
    if not isinstance(settings.data, TableData):
        return settings
    given = {key: getattr(settings.data, key) for key in PATHS}
    paths: Any = {key: str(Path(p).expanduser().resolve()) for key, p in given.items() if p}
    return replace(settings, data=replace(settings.data, **paths))


def _rehearsals(space: Space) -> list[Params]:
    """Both ends of every range, and the listed values between."""
    listed = [len(d.values) for d in space.values() if isinstance(d, Choice)]
    shares = np.linspace(0, 1 - 1e-9, min(max([2, *listed]), REHEARSALS)).tolist()
    return [
        *({key: at_share(d, share) for key, d in space.items()} for share in shares),
        largest(space),
    ]
