"""Copying a study to MLflow and Optuna while it trains. Either may fall behind, and catches up."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any

from pipeline.core.result import Goal
from pipeline.core.settings.services import DATABASES, checked_address
from pipeline.core.trial import Fit
from pipeline.errors import StoreError
from pipeline.store.folder import Header
from pipeline.store.record import Record
from pipeline.tracking.catalog import Entry
from pipeline.tracking.mlflow_copy import MLflowCopy
from pipeline.tracking.optuna_copy import OptunaCopy

SECONDS_BETWEEN_COPIES = 0.5
SECONDS_TO_RETRY, SECONDS_TO_STOP, SECONDS_FOR_LAST_TRIES = 5.0, 3.0, 5.0
BACKLOG = 64  # trials that a sweep with a timeout may be ahead of a shared MLflow
LONG_WAIT = 256
log = logging.getLogger(__name__)

Step = Callable[[], object]


class Sync:
    def __init__(
        self, entry: Entry, header: Header, goal: Goal, labels: Mapping[str, Any], rdb: str | None
    ) -> None:
        """Writes nothing yet, but fails here if `rdb`, Optuna's database, cannot be used."""
        self._entry, self._header, self._goal, self._labels = entry, header, goal, labels
        self._fits: list[Fit] = []
        self._mlflow: MLflowCopy | None = None
        self._optuna: dict[Path | str, OptunaCopy] = {}
        self._running = self._connected = self._behind = self._abandoned = False
        self._ending, self._ended = Event(), Event()
        self._failure: BaseException | None = None
        self._seconds, self._planned = 0.0, 0
        places: list[Path | str] = [entry.folder.path / "optuna.log"]
        if rdb:
            places.append(address := checked_address(rdb, "tracking.optuna", DATABASES))
            self._optuna[address] = OptunaCopy(address, entry.folder, header, goal)
        self._to_optuna: list[Step] = [partial(self._copy_to_optuna, place) for place in places]

    def start(self, trials: int) -> None:
        """From now on a thread copies new waves, of a study that will have so many trials."""
        self._planned = trials
        if self._entry.store.is_server:  # so that one that cannot take the model is refused now
            self._connect()
        Thread(target=self._keep_up, daemon=True).start()  # a server may hang
        self._running = True

    def add(self, fits: Iterable[Fit]) -> None:
        """Takes fits that the folder has."""
        self._fits = sorted([*self._fits, *fits], key=lambda fit: fit.number)

    def check(self) -> None:
        """Raises any failure that waiting will not fix."""
        if self._failure:
            raise self._failure

    @property
    def _waiting(self) -> int:
        """The trials that a shared MLflow, which is slow, has yet to get."""
        copied = len(self._mlflow.copied) if self._mlflow else 0
        return len(self._fits) - copied if self._entry.store.shared else 0

    def keep_pace(self) -> None:
        """Waits while MLflow is far behind, as it is when trials train faster than it writes."""
        while self._waiting > BACKLOG and not self._behind:
            self.check()
            time.sleep(0.01)

    def finish(self, record: Record | None) -> None:
        """Completes both copies, with the study's result if it has one."""
        if self._running and self._waiting > LONG_WAIT:
            log.info("Training is done. Recording the last %d trials in MLflow.", self._waiting)
        self._stop_thread()
        self.check()
        began = time.thread_time() - self._seconds

        def publish() -> None:
            copy = self._copy_to_mlflow(progress=not record)
            if record:
                copy.publish(record, time.thread_time() - began)
            else:
                copy.show_stopped()

        steps, deadline = [publish, *self._to_optuna], time.monotonic() + SECONDS_FOR_LAST_TRIES
        while failures := self._attempt(steps):
            if time.monotonic() > deadline:
                raise StoreError(
                    f"{next(iter(failures.values()))}\nAll {len(self._fits)} trials are safe in "
                    f"{self._entry.folder.path}. Run the same command again, and the copies will "
                    "catch up without retraining them."
                )
            steps = list(failures)
            time.sleep(1)

    def close(self) -> None:
        """Stops after the runs in hand, however many are waiting."""
        self._abandoned = True
        self._stop_thread(SECONDS_TO_STOP)

    def _stop_thread(self, timeout: float | None = None) -> None:
        self._ending.set()
        if self._running:  # a `join` that was once interrupted would not wait again
            self._ended.wait(timeout)

    def _keep_up(self) -> None:
        try:
            while not self._ending.is_set():
                failures = self._attempt([self._copy_to_mlflow, *self._to_optuna])
                if failures and not (self._behind or self._abandoned):
                    said = "\n%s\nTraining goes on, and the copies will catch up."
                    log.warning(said, next(iter(failures.values())))
                self._behind = bool(failures)
                self._ending.wait(SECONDS_TO_RETRY if failures else SECONDS_BETWEEN_COPIES)
            if self._abandoned and self._mlflow:
                self._mlflow.show_stopped()
        except BaseException as failure:
            self._failure = failure
        self._seconds = time.thread_time()
        self._ended.set()

    def _attempt(self, steps: Iterable[Step]) -> dict[Step, StoreError]:
        failures = {}
        for step in steps:
            try:
                if not self._abandoned:
                    step()
            except StoreError as failure:
                if not self._connected and not self._entry.store.remote:
                    raise  # a file that never worked is not worth waiting for
                failures[step] = failure
                if step not in self._to_optuna:
                    self._mlflow = None
        return failures

    def _connect(self) -> MLflowCopy:
        if not self._mlflow:
            copy = MLflowCopy(self._entry, self._header, self._labels, self._connected)
            self._connected = True
            if self._planned:
                copy.mark_unfinished()
            self._mlflow = copy
        return self._mlflow

    def _copy_to_mlflow(self, progress: bool = True) -> MLflowCopy:
        copy, fits = self._connect(), self._fits
        if progress:
            copy.show_progress(fits, self._goal, self._planned)
        copy.add(fits, self._goal, lambda: not self._abandoned)
        return copy

    def _copy_to_optuna(self, place: Path | str) -> None:
        copy = self._optuna.pop(place, None)  # one that fails is dropped
        copy = copy or OptunaCopy(place, self._entry.folder, self._header, self._goal)
        copy.show(self._fits)
        self._optuna[place] = copy
