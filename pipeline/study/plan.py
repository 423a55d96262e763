"""From settings to all that a study needs before its first trial. Nothing is written here."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pipeline.data.dataset import Dataset, Encoder, load
from pipeline.errors import InputError
from pipeline.executors import Executor
from pipeline.executors.local import CardExecutor, LocalExecutor
from pipeline.executors.resources import free_memory
from pipeline.models.base import Recipe
from pipeline.objectives.scoring import Scorer
from pipeline.search.space import at_share, largest
from pipeline.settings.check import check, plain
from pipeline.settings.data import TableData
from pipeline.settings.metric import CustomMetric
from pipeline.settings.space import Choice, Params, Space, is_swept
from pipeline.split import Array, Fold, Scaling, Split
from pipeline.study import hardware
from pipeline.study.identity import PATHS, UNRECORDED, identity, with_recorded_defaults
from pipeline.study.resolve import point_out_idle_keys, resolve
from pipeline.study.settings import Settings
from pipeline.tracking import names
from pipeline.tracking.read import Started
from pipeline.tracking.store import Store

if TYPE_CHECKING:
    import pandas as pd

    Frames = Mapping[str, pd.DataFrame]

LONGEST_NAME = 200
REHEARSALS = 8
METRIC_BLOCKS = 20
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    settings: Settings  # with a name, and no `auto` left
    identity: str  # as the store has it, if it has the study
    dataset: Dataset
    split: Split
    encoders: list[Encoder]  # of the delivered model's members
    typed: tuple[str, ...] | None = None  # the words after `occam sweep`, unless given objects

    @property
    def name(self) -> str:
        return str(self.settings.name)

    @property
    def trials(self) -> int:
        return int(self.settings.trials)

    @property
    def recipe(self) -> Recipe:
        return self.settings.recipe

    @property
    def swept(self) -> list[str]:
        return [key for key, dimension in self.settings.space.items() if is_swept(dimension)]

    @property
    def config(self) -> dict[str, Any]:
        """The settings as the record keeps them."""
        return {key: value for key, value in plain(self.settings).items() if key not in UNRECORDED}

    @property
    def store(self) -> Store:
        return Store.at(self.settings.store, self.settings.tracking.uri)

    def executor(self) -> Executor:
        where, workers = self.settings.executor, int(self.settings.workers)
        if where.kind == "local":
            return (CardExecutor if self.settings.device == "cuda" else LocalExecutor)(workers)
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
    settings = replace(settings, name=name or prefix + digest[:8])
    if resume:
        store = Store.at(given.store, given.tracking.uri)
        for stored in names.started(store, name) if name else names.unnamed_format_1(store, prefix):
            if found := _as_stored(given, settings, dataset, stored, frames):
                (settings, dataset), digest = found, stored.identity
                break
    point_out_idle_keys(settings)

    model = settings.model
    split, encoders = dataset.split(
        cast(Scaling, model.scaling),
        model.dtype,
        folds=not (model.delivers_whole and dataset.validation == "loo"),
        whole=model.delivers_whole,
        free=free_memory(),
    )
    maximize = settings.direction == "maximize"
    split = replace(split, loss=settings.loss, metric=settings.metric, maximize=maximize)
    if isinstance(settings.metric, CustomMetric):
        split = _in_fewer_blocks(split)
    if dataset.rows:
        Scorer(split).check()
    settings = replace(settings, device="cuda" if hardware.uses_gpu(settings, split) else "cpu")
    learner = settings.recipe.learner
    for params in _rehearsals(settings.space):
        learner.check(params, split)
        if settings.when:
            learner.check({k: v for k, v in params.items() if k not in settings.when}, split)
    settings = replace(settings, workers=hardware.workers(settings, split, free_memory()))
    return Plan(
        settings, digest, dataset, split, encoders[-1:] if model.delivers_whole else encoders
    )


def _load(settings: Settings, frames: Frames | None) -> Dataset:
    dataset = load(settings.data, settings.validation, settings.seed, frames)
    ordered = settings.model.reads_in_order(settings.regularizer)
    return dataset.in_table_order() if ordered else dataset


def _as_stored(
    given: Settings, fresh: Settings, dataset: Dataset, stored: Started, frames: Frames | None
) -> tuple[Settings, Dataset] | None:
    """The settings and data with which `given` is the stored study, if any make it so."""
    with suppress(InputError):  # what it was started with does not go with the rest of `given`
        recorded, settings = check(Settings, stored.config), fresh
        wanted = identity(recorded, stored.fingerprint)
        if given.name and identity(fresh, dataset.fingerprint) != wanted:
            amended = with_recorded_defaults(given, recorded)
            dataset = dataset if amended.validation == given.validation else _load(amended, frames)
            settings = resolve(amended, dataset)
        elif given.model.precision == "auto" and recorded.model.precision == "mixed":
            # In format 1 that is what `auto` meant, on some processors.
            settings = replace(fresh, model=replace(fresh.model, precision="mixed"))
        if identity(settings, dataset.fingerprint) == wanted:
            if settings != fresh:
                log.info("Study %s keeps the defaults that it was started with.", stored.name)
            return replace(settings, name=stored.name), dataset
    return None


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


def _in_fewer_blocks(split: Split) -> Split:
    """A custom metric is called once for each block, at every checkpoint."""

    def merged(block: Array, count: int) -> Array:
        return block * min(count, METRIC_BLOCKS) // count

    def of(fold: Fold) -> Fold:
        return replace(fold, val_block=merged(fold.val_block, split.blocks))

    return replace(
        split,
        folds=tuple(map(of, split.folds)),
        whole=split.whole and of(split.whole),
        blocks=min(split.blocks, METRIC_BLOCKS),
        test_block=merged(split.test_block, split.test_block.max() + 1),
    )
