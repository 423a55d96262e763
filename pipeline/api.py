"""Occam from Python. The command line is a thin layer over this."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.compose import compose
from pipeline.settings.study import Rule
from pipeline.tracking import read
from pipeline.tracking.store import Store
from pipeline.workflows import predict, reproduce, select
from pipeline.workflows import sweep as sweeping
from pipeline.workflows.answer import Answer
from pipeline.workflows.plan import Plan, make_plan
from pipeline.workflows.waves import Progress

if TYPE_CHECKING:
    import pandas as pd


class Observer:
    """Hears how a sweep is going. This one says nothing."""

    def planned(self, plan: Plan) -> None:
        """The data has been read and every setting checked."""

    def progressed(self, progress: Progress) -> None:
        """A trial has finished."""


@dataclass(frozen=True)
class Study:
    """A study in a store."""

    name: str
    store: Store
    answer: Answer

    @property
    def record(self) -> read.Record:
        return read.record(self.store, self.name)

    def predict(self, rows: Any) -> pd.DataFrame:
        return predict.delivered(self.record).predict(rows)


def sweep(
    overrides: Sequence[str] = (),
    *,
    config_dir: str | Path | None = None,
    config_name: str = "config",
    observer: Observer | None = None,
    started: float | None = None,
) -> Study:
    """Run, resume or extend a study, and select from it."""
    started, observer = started or time.time(), observer or Observer()
    plan = make_plan(compose(overrides, None, config_dir, config_name))
    observer.planned(plan)
    answer = sweeping.sweep(plan, observer.progressed, started)
    return Study(plan.name, plan.store, answer)


def load(name: str | None = None, store: str | Path = "mlruns", rule: Rule | None = None) -> Study:
    """A stored study, by default the latest, with its selection derived again by `rule`."""
    record = read.record(Store.at(store), name)
    return Study(record.name, Store.at(store), select.select(record, rule))


def reproduce_study(
    name: str | None = None,
    store: str | Path = "mlruns",
    trial: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    listen: Callable[[Progress], None] = lambda progress: None,
) -> Answer:
    """Retrain a stored study, or one trial of it. `reproduced` in the result says if it agrees."""
    return reproduce.reproduce(read.record(Store.at(store), name), trial, listen, overrides or {})
