"""The study as Optuna's own tools read it."""

from collections.abc import Iterable
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from pipeline.core.trial import Fit
from pipeline.search.space import distribution, quiet
from pipeline.settings.space import Space

STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "timed_out": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
}


class Mirror:
    """Written afresh by whoever holds the study's lock, so a torn line or stale lock is gone."""

    def __init__(self, path: Path, name: str, space: Space) -> None:
        for stale in path.parent.glob(f"{path.name}*"):
            stale.unlink()
        self._distributions = {key: distribution(dimension) for key, dimension in space.items()}
        storage = JournalStorage(JournalFileBackend(str(path.resolve())))
        with quiet():
            self._study = optuna.create_study(study_name=name, storage=storage)

    def add(self, fits: Iterable[Fit]) -> None:
        for fit in fits:
            score = fit.score
            self._study.add_trial(
                optuna.create_trial(
                    state=STATES[score.status],
                    params=score.trial.params,
                    distributions=self._distributions,
                    value=score.E_val if score.curve else None,
                    intermediate_values=dict(zip(score.steps, score.curve, strict=True)),
                    user_attrs={"trial": score.trial.number, **fit.metrics},
                )
            )
