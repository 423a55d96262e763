"""Running, resuming or extending a study."""

import logging
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.errors import InputError, OccamError, StoreError
from pipeline.executors.resources import available_cores
from pipeline.search.space import largest
from pipeline.selection.answer import Answer
from pipeline.settings.check import check
from pipeline.study import baselines
from pipeline.study.conclude import conclude
from pipeline.study.identity import AFTERWARDS, decisive
from pipeline.study.path import wants_path
from pipeline.study.plan import Plan
from pipeline.study.predict import delivered, stored_answer
from pipeline.study.publish import publish, write_files
from pipeline.study.recorder import Recorder
from pipeline.study.select import select
from pipeline.study.settings import Settings
from pipeline.study.waves import Clock, Kept, Listener, Progress, light, waves
from pipeline.tracking import fields, write
from pipeline.tracking.names import Name
from pipeline.tracking.provenance import provenance
from pipeline.tracking.read import Record
from pipeline.training import threads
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
        if all(fit.score.status == "failed" for fit in known):  # the cause may have been fixed
            known = []
            journal.erase("wave-*.npz")
        selection = record.find_selection() if record else None
        had = max(len(known), selection.trials if selection else 0)
        if had > plan.trials:
            log.warning("Study %s already has %d trials, and keeps them all.", plan.name, had)
        unfinished = record and record.experiment.tags.get(fields.WRITER)
        enough = selection and selection.trials >= max(plan.trials, had) and not unfinished
        if record and enough:
            plan = _as_recorded(plan, record)
        if record and enough and (answer := _stored_answer(plan, record)):
            write.mark_latest(record, plan.settings.tags, plan.settings.note)
            name.store.expect_writes(False)
            if len(known) == had:
                Recorder(plan, name, known).repair_optuna()
            return answer

        ends = [plan.trials, *(fit.score.trial.number + 1 for fit in known)]
        ends += [selection.trials + len(selection.skipped)] if selection else []
        plan = replace(plan, settings=replace(plan.settings, trials=max(ends)))
        try:
            return _run(plan, name, known, listen, started)
        except InputError:
            if not known and not journal.read("recorded"):  # MLflow has refused the name
                journal.erase()
            raise


def _as_recorded(plan: Plan, record: Record) -> Plan:
    """A finished study of format 1 keeps its answer under the defaults that came after it."""
    was, now = check(Settings, record.selection().config), plan.settings
    if "rule" not in record.started.config or was.deliver != "winner" or was.rule == "path":
        return plan
    rule = was.rule if now.rule == "path" else now.rule
    log.info(
        "Study %s is of release 0.1, and keeps rule=%s deliver=winner until it is extended.",
        plan.name,
        rule,
    )
    return replace(plan, settings=replace(now, rule=rule, deliver="winner"))


def _stored_answer(plan: Plan, record: Record) -> Answer | None:
    """If what was made of the trials is whole, and what this command would make of them."""
    selection = record.selection()
    was = check(Settings, selection.config)
    if any(getattr(was, key) != getattr(plan.settings, key) for key in AFTERWARDS):
        return None
    wanted = wants_path(plan.settings) and was.timeout and not plan.settings.timeout
    if wanted and not record.path(selection):
        return None
    try:
        stored_answer(record)
        current = not plan.settings.delivers or plan.dataset.schema.agrees(delivered(record).schema)
        answer = select(record) if current else None
    except StoreError:
        raise
    except OccamError:
        return None
    return answer if answer and answer.trials == selection.trials else None


def _run(plan: Plan, name: Name, known: list[Fit], listen: Listener, started: float) -> Answer:
    journal, clock, deadline = name.journal, Clock(), _deadline(plan.settings.timeout, started)
    with closing(Recorder(plan, name, known)) as recorder, closing(plan.executor()) as executor:

        def progressed(progress: Progress) -> None:
            recorder.check()
            listen(progress)

        journal.begin(name.header)
        recorder.start()
        clock.seconds["startup"] = time.time() - started
        soon = deadline and started + (deadline - started) / 3
        simpler = baselines.start(plan, executor, soon) if plan.dataset.rows else dict
        kept: Kept = {}
        cores = min(int(plan.settings.workers), available_cores())  # for the driver to predict on
        scores = [fit.score for fit in known]
        for fits in waves(
            plan, executor, scores, _search_deadline(plan, deadline), progressed, clock, kept
        ):
            journal.append(fits)
            recorder.add(map(light, fits))
            if deadline:
                recorder.keep_pace()
        try:
            with clock.on("selection"), threads.using(cores):
                conclusion = conclude(plan, executor, journal.fits, simpler, deadline, kept)
        except OccamError:
            recorder.finish(None)  # trials that all broke down are still worth seeing
            raise
        executor.close()  # workers need not wait for the record
        with TemporaryDirectory() as folder:
            files, made_by = Path(folder), provenance(plan.settings.device)
            write_files(plan, conclusion, made_by, files)
            recorder.finish(
                lambda writer, spent: publish(
                    plan, conclusion, made_by, files, writer, {**clock.seconds, "tracking": spent}
                )
            )
    return conclusion.answer


def _search_deadline(plan: Plan, deadline: float | None) -> float | None:
    """A refit takes no longer than the winner did, so half of the time is always enough for it."""
    if deadline is None or not plan.settings.refit:
        return deadline
    longest = plan.recipe.learner.cost(largest(plan.settings.space), plan.split)
    return deadline - min(2 * longest, max(0, deadline - time.time()) / 2)


def _deadline(timeout: float | None, started: float) -> float | None:
    """Training ends early enough to leave time for the selection and its record."""
    return None if timeout is None else started + max(timeout / 2, 0.97 * timeout - 2.5)
