"""Running, resuming or extending a study."""

import logging
import time
from contextlib import closing
from dataclasses import replace

from pipeline.errors import InputError, OccamError
from pipeline.selection.answer import Answer
from pipeline.study.baselines import baselines
from pipeline.study.conclude import conclude
from pipeline.study.identity import AFTERWARDS, decisive
from pipeline.study.plan import Plan
from pipeline.study.predict import delivered
from pipeline.study.publish import publish
from pipeline.study.recorder import Recorder
from pipeline.study.select import select
from pipeline.study.waves import Clock, Listener, Progress, light, waves
from pipeline.tracking import fields, write
from pipeline.tracking.names import Name
from pipeline.tracking.read import Record, Selection
from pipeline.trial import Fit

log = logging.getLogger(__name__)


def sweep(plan: Plan, listen: Listener, started: float) -> Answer:
    """`started` is when the user asked, in seconds since the epoch: `timeout` counts from then."""
    config, fingerprint = decisive(plan.config), plan.dataset.fingerprint
    name = Name(plan.store, plan.name, plan.identity, config, fingerprint)
    journal = name.journal
    with journal.lock(plan.name):
        record = name.claim()
        known = [light(fit) for fit in journal.recover()]
        selection = record.find_selection() if record else None
        had = max(len(known), selection.trials if selection else 0)
        if had > plan.trials:
            log.warning("Study %s already has %d trials, and keeps them all.", plan.name, had)
        unfinished = record and record.experiment.tags.get(fields.WRITER)
        enough = selection and selection.trials >= max(plan.trials, had) and not unfinished
        if record and selection and enough and _is_current(plan, record, selection):
            write.mark_latest(record)
            name.store.expect_writes(False)
            if len(known) == had:
                Recorder(plan, name, known).repair_optuna()
            return select(record)

        ends = [plan.trials, *(fit.score.trial.number + 1 for fit in known)]
        ends += [selection.trials + len(selection.skipped)] if selection else []
        plan = replace(plan, settings=replace(plan.settings, trials=max(ends)))
        try:
            return _run(plan, name, known, listen, started)
        except InputError:
            if not known and not journal.read("recorded"):  # MLflow has refused the name
                journal.erase()
            raise


def _is_current(plan: Plan, record: Record, selection: Selection) -> bool:
    """Whether what was made of the trials is whole, and what this command would make of them."""
    if any(selection.config.get(key) != plan.config[key] for key in AFTERWARDS):
        return False
    try:
        model = delivered(record)
    except OccamError:
        return False
    return model.schema == plan.dataset.schema


def _run(plan: Plan, name: Name, known: list[Fit], listen: Listener, started: float) -> Answer:
    journal, clock, deadline = name.journal, Clock(), _deadline(plan.settings.timeout, started)
    with closing(Recorder(plan, name, known)) as recorder, closing(plan.executor()) as executor:

        def progressed(progress: Progress) -> None:
            recorder.check()
            listen(progress)

        journal.begin(name.header)
        recorder.start()
        clock.seconds["startup"] = time.time() - started
        with clock.on("selection"):
            simpler = baselines(plan, executor)
        scores = [fit.score for fit in known]
        for fits in waves(plan, executor, scores, deadline, progressed, clock):
            journal.append(fits)
            recorder.add(map(light, fits))
            if deadline:
                recorder.keep_pace()
        try:
            with clock.on("selection"):
                conclusion = conclude(plan, executor, journal.fits, simpler, deadline)
        except OccamError:
            recorder.finish(None)  # trials that all diverged are still worth seeing
            raise
        executor.close()  # workers need not wait for the record
        recorder.finish(
            lambda writer, tracking: publish(
                plan, conclusion, writer, {**clock.seconds, "tracking": tracking}
            )
        )
    return conclusion.answer


def _deadline(timeout: float | None, started: float) -> float | None:
    """Training ends early enough to leave time for the selection and its record."""
    return None if timeout is None else started + max(timeout / 2, 0.97 * timeout - 2.5)
