"""Copying a study's journal to MLflow and Optuna. Either may fall behind, and then catches up."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from pipeline.errors import StoreError
from pipeline.reports.text import display
from pipeline.search.mirror import Mirror
from pipeline.settings.services import DATABASES, checked_address
from pipeline.study.browse import show_progress
from pipeline.study.plan import Plan
from pipeline.tracking import process
from pipeline.tracking.background import Background
from pipeline.tracking.names import Name
from pipeline.tracking.write import Writer, mark_latest
from pipeline.trial import Fit

SECONDS_TO_STOP = 3.0
SECONDS_FOR_LAST_TRIES = 5.0
SECONDS_BETWEEN_VIEWS = 1.0
BACKLOG = 64  # trials that a sweep with a timeout may be ahead of its record
LONG_WAIT = 256
log = logging.getLogger(__name__)

Step = Callable[[], object]


class Recorder:
    def __init__(self, plan: Plan, name: Name, known: Iterable[Fit]) -> None:
        """Writes nothing yet, but fails here if Optuna's database cannot be used."""
        self._plan, self._name = plan, name
        self._fits: list[Fit] = []
        self._writer: Writer | None = None
        self._mirrors: dict[Path | str, Mirror] = {}
        self._copied, self._shown, self._next_shown = 0, -1, 0.0
        self._connected = self._behind = self._abandoned = False
        self._process_seconds = process.seconds  # that earlier sweeps have used
        self._background = Background(self._keep_up)
        places: list[Path | str] = [name.journal.folder / "optuna.log"]
        if address := plan.settings.tracking.optuna:
            address = checked_address(address, "tracking.optuna", DATABASES)
            self._mirrors[address] = self._open(address)
            places.append(address)
        self._to_optuna: list[Step] = [partial(self._mirror, place) for place in places]
        self.add(known)

    def start(self) -> None:
        if self._name.store.is_server:  # so that one that cannot take the model is refused now
            self._connect()
        self._background.start()

    def add(self, fits: Iterable[Fit]) -> None:
        """Take fits that the journal has."""
        self._fits = sorted([*self._fits, *fits], key=lambda fit: fit.score.trial.number)
        self._background.wake()

    def check(self) -> None:
        """Raise any failure that waiting will not fix."""
        self._background.check()

    def keep_pace(self) -> None:
        """Wait while MLflow is far behind, as it is when trials train faster than it writes."""
        while len(self._fits) - self._copied > BACKLOG and not self._behind:
            self.check()
            time.sleep(0.01)

    def finish(self, publish: Callable[[Writer, float], None] | None) -> None:
        """Complete every record. `publish` also gets the seconds that recording has taken."""
        if (waiting := len(self._fits) - self._copied) > LONG_WAIT:
            log.info("Training is done. Recording the last %d trials in MLflow.", waiting)
        self._background.end()
        self.check()
        self._next_shown = math.inf if publish else 0.0  # the result takes the place of progress
        began = time.thread_time() - self._background.seconds + self._process_seconds

        def conclude() -> None:
            writer = self._track()
            if publish:
                publish(writer, time.thread_time() + process.seconds - began)
                writer.finish()

        self._insist([conclude, *self._to_optuna])

    def repair_optuna(self) -> None:
        self._insist(self._to_optuna)

    def close(self) -> None:
        """Stop after the run in hand, however many are waiting."""
        self._abandoned = True
        self._background.end(SECONDS_TO_STOP)
        if self._connected:
            self._name.store.expect_writes(False)

    def _keep_up(self) -> bool:
        failures = self._attempt([self._track, *self._to_optuna])
        if failures and not (self._behind or self._abandoned):
            failure = next(iter(failures.values()))
            log.warning("\n%s\nTraining goes on, and the record will catch up.", failure)
        self._behind = bool(failures)
        return not failures

    def _insist(self, steps: list[Step]) -> None:
        deadline = time.monotonic() + SECONDS_FOR_LAST_TRIES
        while failures := self._attempt(steps):
            if time.monotonic() > deadline:
                raise StoreError(
                    f"{next(iter(failures.values()))}\nAll {len(self._fits)} trials are safe in "
                    f"{self._name.journal.folder}. Run the same command again, and the record "
                    "will catch up without retraining them."
                )
            steps = list(failures)
            time.sleep(1)

    def _attempt(self, steps: Iterable[Step]) -> dict[Step, StoreError]:
        failures = {}
        for step in steps:
            try:
                if not self._abandoned:
                    step()
            except StoreError as failure:
                if not self._connected and not self._name.store.remote:
                    raise  # a store that never worked is not worth waiting for
                failures[step] = failure
                if step not in self._to_optuna:
                    self._writer = None
        return failures

    def _connect(self) -> Writer:
        if not self._writer:
            writer, settings = Writer(self._name, again=self._connected), self._plan.settings
            self._connected = True
            mark_latest(writer.record, settings.tags, settings.note)
            self._writer = writer
        return self._writer

    def _track(self) -> Writer:
        writer, fits = self._connect(), self._fits
        if self._shown != len(fits) and time.monotonic() > self._next_shown:
            show_progress(writer.record, self._plan.swept, fits, self._plan.trials)
            self._shown, self._next_shown = len(fits), time.monotonic() + SECONDS_BETWEEN_VIEWS
        for count, fit in enumerate(fits, 1):
            if not (writer.has(fit) or self._abandoned):
                writer.trial(fit, self._plan.swept)
            self._copied = count
        return writer

    def _mirror(self, place: Path | str) -> None:
        mirror = self._mirrors.pop(place, None) or self._open(place)  # one that fails is dropped
        mirror.show(self._fits)
        self._mirrors[place] = mirror

    def _open(self, place: Path | str) -> Mirror:
        name, settings = self._name, self._plan.settings
        shown = display(settings.metric, settings.direction == "maximize")
        ids = [name.header["id"], *name.journal.earlier_ids()]
        return Mirror(place, name.text, settings.space, ids, name.identity, shown)
