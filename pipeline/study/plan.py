"""From settings to all that a study needs before its first trial. Nothing is written here."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pipeline.core.closed_form import features
from pipeline.core.models import build_model, is_closed_form
from pipeline.core.regularizers import build_regularizer
from pipeline.data.dataset import Dataset, Encoder, load
from pipeline.errors import InputError
from pipeline.executors import Executor
from pipeline.executors.local import LocalExecutor
from pipeline.executors.memory import free_memory
from pipeline.settings.check import plain
from pipeline.settings.code import CODE_KEYS
from pipeline.settings.data import TableData
from pipeline.settings.space import DOMAINS, Choice, Params, ends, is_swept
from pipeline.settings.study import Settings
from pipeline.split import Scaling, Split
from pipeline.study.custom import rehearse
from pipeline.study.resolve import resolve
from pipeline.tracking.store import Store
from pipeline.trial import Recipe

if TYPE_CHECKING:
    import pandas as pd

    Frames = Mapping[str, pd.DataFrame]

PATHS = ("path", "val_path", "test_path")
UNRECORDED = ("store", "executor", "tracking")  # addresses, which may hold passwords
INCIDENTAL = ("name", "trials", "timeout", "workers")
LONGEST_NAME = 200
WORKER_BYTES = 2**28  # an interpreter, and a full stack of small trials


@dataclass(frozen=True)
class Plan:
    settings: Settings  # with no `auto` left
    dataset: Dataset
    split: Split
    encoders: list[Encoder]  # of the delivered model's members

    @property
    def name(self) -> str:
        made = f"{self.dataset.label}-{self.settings.model.kind}-{self.identity[:8]}"
        return self.settings.name or made

    @property
    def trials(self) -> int:
        return int(self.settings.trials)

    @property
    def recipe(self) -> Recipe:
        return recipe(self.settings)

    @property
    def swept(self) -> list[str]:
        return [key for key, dimension in self.settings.space.items() if is_swept(dimension)]

    @property
    def config(self) -> dict[str, Any]:
        """The settings as the record keeps them."""
        values = plain(replace(self.settings, name=self.name))
        return {key: value for key, value in values.items() if key not in UNRECORDED}

    @property
    def identity(self) -> str:
        return identity(plain(self.settings), self.dataset.fingerprint)

    @property
    def store(self) -> Store:
        return Store.at(self.settings.store, self.settings.tracking.uri)

    def executor(self) -> Executor:
        where, workers = self.settings.executor, int(self.settings.workers)
        if where.kind == "local":
            return LocalExecutor(workers)
        from pipeline.executors.ray import RayExecutor

        return RayExecutor(where.address, workers)


def recipe(settings: Settings) -> Recipe:
    s = settings
    return Recipe(s.model, s.regularizer, s.stopping, s.seed, s.device)


def decisive(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that affect results. Digests stand for a table's files and for code."""
    kept = {key: value for key, value in config.items() if key not in UNRECORDED + INCIDENTAL}
    return kept | {
        group: {k: v for k, v in config[group].items() if k not in (*PATHS, code)}
        for group, code in CODE_KEYS.items()
    }


def identity(config: Mapping[str, Any], fingerprint: str) -> str:
    text = json.dumps([decisive(config), fingerprint], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def make_plan(settings: Settings, frames: Frames | None = None) -> Plan:
    name = settings.name
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise InputError(f"name must be 1 to {LONGEST_NAME} printable characters; got {name!r}.")
    dataset = load(settings.data, settings.validation, settings.seed, frames)
    weighs_columns = (settings.model.kind, settings.regularizer.kind) == ("linear", "tikhonov")
    if settings.model.kind == "custom" or weighs_columns:
        dataset = dataset.in_table_order()
    settings = resolve(_with_absolute_paths(settings), dataset)
    model, closed = settings.model, is_closed_form(settings.model)
    split, encoders = dataset.split(
        cast(Scaling, model.scaling),
        model.dtype,
        folds=not (closed and dataset.validation == "loo"),
        whole=closed,
        free=free_memory(),
    )
    _check_features(settings, split)
    rehearse(recipe(settings), settings.space, split)
    settings = replace(settings, workers=_workers(settings, split))
    return Plan(settings, dataset, split, encoders[-1:] if closed else encoders)


def _with_absolute_paths(settings: Settings) -> Settings:
    """So that the study reproduces from any folder."""
    if not isinstance(settings.data, TableData):
        return settings
    given = {key: getattr(settings.data, key) for key in PATHS}
    paths: Any = {key: str(Path(p).expanduser().resolve()) for key, p in given.items() if p}
    return replace(settings, data=replace(settings.data, **paths))


def _largest(settings: Settings) -> Params:
    """The trial that needs the most."""
    return {
        key: d.values[0] if isinstance(d, Choice) and key not in DOMAINS else _top(d)
        for key, d in settings.space.items()
    }


def _top(dimension: Any) -> int | float:
    top: Any = max(dimension.values) if isinstance(dimension, Choice) else ends(dimension)[1]
    return int(top) if getattr(dimension, "integer", False) else top


def _check_features(settings: Settings, split: Split) -> None:
    x = (split.whole or split.folds[0]).train.x[:1]
    if settings.model.kind == "legendre" and (x.shape[1], split.numeric) != (1, 1):
        raise InputError(
            f"model=legendre fits polynomials of one numeric input, and the data has {x.shape[1]} "
            "features. Use model=linear or model=mlp, or leave the others out with data.drop."
        )
    degrees = np.arange(features(x, _largest(settings)).shape[1])
    build_regularizer(settings.regularizer).gamma(degrees)  # a listed γ must be long enough


def _workers(settings: Settings, split: Split) -> int:
    """As many as asked for, or as there are cores, while their data and stacks fit in memory."""
    folds = [*split.folds, *([split.whole] if split.whole else [])]
    data = sum(rows.x.nbytes for fold in folds for rows in (fold.train, fold.val, fold.test))
    trial = build_model(recipe(settings)).memory(_largest(settings), split)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = (cores or 1) if settings.workers == "auto" else settings.workers
    if settings.executor.kind == "ray":  # each stack is weighed against the cluster's own nodes
        return wanted
    if data + trial > (free := free_memory()):
        fix = "space.order" if is_closed_form(settings.model) else "space.width or space.depth"
        raise InputError(
            f"The largest trial needs {(data + trial) / 1e9:.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB is free. Lower {fix}, model.batch_size or validation.folds."
        )
    fitting = max(1, free // (data + trial + WORKER_BYTES))
    return 1 if settings.device == "cuda" else min(wanted, fitting)
