"""The study as Optuna's own tools read it."""

import json
import math
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import json_to_distribution
from optuna.storages import BaseStorage
from optuna.storages.journal import (
    BaseJournalBackend,
    JournalFileBackend,
    JournalFileOpenLock,
    JournalStorage,
)
from optuna.trial import TrialState

from pipeline.core.result import Goal
from pipeline.core.trial import Fit
from pipeline.errors import InputError, OccamError, StoreError, root_cause
from pipeline.learners.optuna_trial import quiet
from pipeline.search.space import distribution
from pipeline.store.folder import Folder, Header

OWNER = "occam"
STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "timed_out": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
    "failed": TrialState.FAIL,
}


class OptunaCopy:
    """Optuna can only append, so a study that is not the start of ours is written afresh."""

    def __init__(self, where: Path | str, folder: Folder, header: Header, goal: Goal) -> None:
        """`where` is a file, or a database's address."""
        name, shown, ids = folder.name, goal.shown, [header.id, *folder.earlier_ids()]
        self._where, self._name, self._shown = where, name, shown
        first = "maximize" if goal.higher_is_better else "minimize"
        self._directions: Any = [first, *goal.directions[1:]]
        self._owner = {"journal": header.id, "identity": header.identity}
        self._distributions = {key: distribution(values) for key, values in goal.space.items()}
        self._study: optuna.Study | None = None
        self._held: list[tuple[object, list[float] | None]] = []
        with self._guarded():
            self._file = _File(where) if isinstance(where, Path) else None
            self._storage = JournalStorage(self._file) if self._file else _database(str(where))
            with suppress(KeyError):
                self._adopt(optuna.load_study(study_name=name, storage=self._storage), ids)

    def _adopt(self, study: optuna.Study, ids: Collection[str]) -> None:
        owner, trials = study.user_attrs.get(OWNER, {}), study.get_trials(deepcopy=False)
        if owner.get("identity") == self._owner["identity"]:
            self._study = study
            self._held = [(trial.user_attrs.get("trial"), trial.values) for trial in trials]
        elif trials and isinstance(self._where, str) and owner.get("journal") not in ids:
            raise InputError(
                f"tracking.optuna already has another study named {self._name}. Give another name."
            )

    def show(self, fits: Sequence[Fit]) -> None:
        """Make the study hold these fits, which are all that there are, in order."""
        start = [(fit.number, self._value(fit)) for fit in fits[: len(self._held)]]
        with self._guarded():
            if self._study is None or self._held != start:
                with suppress(KeyError):
                    optuna.delete_study(study_name=self._name, storage=self._storage)
                with quiet():
                    self._study = optuna.create_study(
                        study_name=self._name, storage=self._storage, directions=self._directions
                    )
                self._study.set_user_attr(OWNER, self._owner)
                self._held = []
            for fit in fits[len(self._held) :]:
                score = fit.score
                cause = {"cause": score.cause} if score.cause else {}
                asked = {key: json_to_distribution(text) for key, text in score.trial.asked.items()}
                known = self._distributions | asked
                self._study.add_trial(
                    optuna.create_trial(
                        state=STATES[score.status],
                        params=score.trial.params,
                        distributions={key: known[key] for key in score.trial.params},
                        values=self._value(fit),
                        intermediate_values=dict(
                            zip(score.steps, map(self._shown, score.curve), strict=True)
                        ),
                        user_attrs=fit.flat_metrics() | {"trial": score.trial.number} | cause,
                    )
                )
                self._held.append((score.trial.number, self._value(fit)))
            if self._file:
                self._file.flush()

    def _value(self, fit: Fit) -> list[float] | None:
        if STATES[fit.score.status] == TrialState.FAIL:
            return None
        others = (fit.metrics.get(f"values_{i}", math.inf) for i in range(1, len(self._directions)))
        return [self._shown(fit.score.error), *others]

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except OccamError:
            raise
        except Exception as failure:  # each database driver raises its own
            place, fix = str(self._where), "the disk has room and that the store is writable"
            if isinstance(self._where, str):
                place = place.partition("?")[0]
                fix = "it is running, tracking.optuna is right and its driver is installed"
            raise StoreError(
                f"Cannot use Optuna at {place}: {root_cause(failure)}. Check that {fix}."
            ) from None


class _File(BaseJournalBackend):
    """Optuna's journal file, written a wave at a time: its own backend syncs every trial."""

    def __init__(self, path: Path) -> None:
        """The caller holds the study's lock, so Optuna's own is stale. A torn file starts over."""
        for stale in path.parent.glob(f"{path.name}.lock*"):
            stale.unlink()
        self._logs: list[dict[str, Any]] = []
        with suppress(FileNotFoundError, ValueError):
            *lines, torn = path.read_bytes().split(b"\n")
            self._logs = [] if torn else [json.loads(line) for line in lines]
        if not self._logs:
            path.unlink(missing_ok=True)
        self._saved = len(self._logs)
        self._file = JournalFileBackend(str(path), JournalFileOpenLock(str(path)))

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self._logs += logs

    def flush(self) -> None:
        if unsaved := self._logs[self._saved :]:
            self._file.append_logs(unsaved)
            self._saved = len(self._logs)


def _database(address: str) -> BaseStorage:
    """Optuna would add tables to MLflow's database, or an older Optuna's, before refusing it."""
    import sqlalchemy

    engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
    in_use = sqlalchemy.inspect(engine).has_table("alembic_version")
    with suppress(Exception):
        return optuna.storages.RDBStorage(address, skip_table_creation=in_use)
    time.sleep(1)  # Optuna creates its tables under no lock, so another sweep may be doing so
    return optuna.storages.RDBStorage(address, skip_table_creation=in_use)
