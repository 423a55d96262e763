"""Running, resuming or extending a study."""

import json
import logging
import time
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from pipeline.core.provenance import provenance
from pipeline.core.settings.as_yaml import config_yaml
from pipeline.core.settings.check import check
from pipeline.core.settings.identity import AFTERWARDS, decisive
from pipeline.core.trial import Fit
from pipeline.core.used import digests
from pipeline.errors import OccamError, StoreError, printable
from pipeline.executors.local import InProcess
from pipeline.executors.resources import available_cores
from pipeline.learners.training import threads
from pipeline.search.space import largest
from pipeline.selection.answer import answer, to_json
from pipeline.store import legacy
from pipeline.store.folder import Folder, Header
from pipeline.store.record import MODEL, REPORT, Record
from pipeline.study import baselines
from pipeline.study.conclude import Conclusion, conclude, report
from pipeline.study.path import wants_path
from pipeline.study.plan import Plan
from pipeline.study.search import Clock, Kept, Listener, Progress, waves
from pipeline.study.settings import Settings
from pipeline.tracking.catalog import Entry, look_up
from pipeline.tracking.description import show_labels
from pipeline.tracking.model import write_model
from pipeline.tracking.names import claim
from pipeline.tracking.sync import Sync

log = logging.getLogger(__name__)


def sweep(plan: Plan, listen: Listener, started: float) -> Record:
    """`started` is when the user asked, in seconds since the epoch: `timeout` counts from then."""
    header = Header(plan.identity, decisive(plan.config), plan.dataset.fingerprint)
    folder, settings = plan.store.study(plan.name), plan.settings
    with folder.lock():
        entry = claim(look_up(plan.store, plan.name), header)
        labels, earlier = entry.labels_with(settings.tags, settings.note), _earlier(plan, entry)
        known = [fit.without_arrays() for fit in folder.recover()]
        if any(fit.score.status == "failed" for fit in known):  # the cause may have been fixed
            known = [fit for fit in known if fit.score.status != "failed"]
            folder.forget_failed()
        plan, answered = _amended(plan, known, earlier)
        if answered and not entry.is_local and entry.sink and entry.experiment:  # a colleague's
            show_labels(entry.sink, entry.experiment, labels)
            return answered

        header = folder.header() or header
        with closing(Sync(entry, header, plan.goal, labels, settings.tracking.optuna)) as sync:
            folder.write("study", asdict(header))
            folder.write("labels", labels)
            if answered and answered.folder:
                folder.tidy(answered.folder)
            sync.add(known)
            try:
                record = answered or _run(plan, folder, sync, known, earlier, listen, started)
                sync.finish(record)
            except StoreError:  # MLflow may know this folder's id already
                raise
            except OccamError:  # such as a name that MLflow refuses, or a cluster that is down
                if not (folder.read("recorded") or folder.last_wave()):
                    folder.erase()
                raise
    return record


def _earlier(plan: Plan, entry: Entry) -> Record | None:
    """The study's stored result, unless it is damaged or its model reads other columns."""
    try:
        record = entry.record()
        if record and record.folder and record.result.advice:  # which comes with a report
            record.read(REPORT, Path.stat)
        if record and record.result.trials and record.result.has_model:
            stored, read = record.model().schema, filter(None, (plan.dataset, plan.everything))
            same = any(legacy.same_schema(data.schema, stored) for data in read)
            return record if same else None
    except StoreError:
        raise
    except OccamError:
        return None
    return record


def _amended(plan: Plan, known: list[Fit], earlier: Record | None) -> tuple[Plan, Record | None]:
    """The plan with every trial that the study has, and `earlier` if that already answers it."""
    had = [*known, *(earlier.result.trials if earlier else ())]
    numbers = {fit.number for fit in had}
    if len(numbers) > plan.trials:
        log.warning("Study %s already has %d trials, and keeps them all.", plan.name, len(numbers))
    settings = replace(plan.settings, trials=max(plan.trials, max(numbers, default=0) + 1))
    if not (earlier and earlier.result.count == settings.trials):
        return replace(plan, settings=settings), None
    was = check(Settings, earlier.result.settings)
    settings = legacy.with_its_rule(settings, earlier.result.settings)
    same = all(getattr(was, key) == getattr(settings, key) for key in AFTERWARDS)
    lacks_path = wants_path(settings) and was.timeout and not earlier.result.path
    lacks_waves = len(known) < earlier.result.count and earlier.folder
    answered = same and not lacks_waves and not (lacks_path and not settings.timeout)
    return replace(plan, settings=settings), earlier if answered else None


def _run(
    plan: Plan,
    folder: Folder,
    sync: Sync,
    known: list[Fit],
    earlier: Record | None,
    listen: Listener,
    started: float,
) -> Record:
    """Trains what is missing, and commits the result unless a timeout leaves it the poorer."""

    def progressed(progress: Progress) -> None:
        sync.check()
        listen(progress)

    clock, deadline = Clock(), _deadline(plan.settings.timeout, started)
    with closing(plan.executor()) as executor:
        sync.start(plan.trials)
        clock.seconds["startup"] = time.time() - started
        soon = deadline and started + (deadline - started) / 3
        simpler = baselines.start(plan, executor, soon) if plan.dataset.rows else None
        kept: Kept = {}
        imported = digests(file for code in plan.settings.codes for file in code.files)
        scores, until = [fit.score for fit in known], _search_deadline(plan, deadline)
        for fits in (plan.search or waves)(plan, executor, scores, until, progressed, clock, kept):
            if ended := [fit for fit in fits if fit.metrics]:  # failed trials are tried again
                used = {path: digest for fit in ended for path, digest in fit.used.items()}
                folder.note_used(used | imported, plan.settings.scripts)
                imported = {}
            folder.append(fits)
            sync.add(map(Fit.without_arrays, fits))
            if deadline:
                sync.keep_pace()
        cores = min(int(plan.settings.workers), available_cores())  # for the driver to predict on
        try:
            with clock.on("selection"), threads.using(cores):
                conclusion = conclude(plan, executor, folder.fits, simpler, deadline, kept)
        except OccamError:
            sync.finish(None)  # trials that all broke down are still worth seeing
            raise
    if earlier and _is_poorer(plan, conclusion, earlier):
        said = "Study %s keeps its finished result, as the timeout left no time for a new one."
        log.warning(said, plan.name)
        return earlier
    return _commit(plan, folder, conclusion, dict(clock.seconds))


def _is_poorer(plan: Plan, conclusion: Conclusion, earlier: Record) -> bool:
    """Whether a timeout has cost the new result its λ path, or left it no more trials."""
    new, old = conclusion.result, earlier.result
    lost_path = wants_path(plan.settings) and bool(old.path) and not new.path
    return lost_path or new.count <= old.count < plan.trials or new.count < old.count


def _commit(plan: Plan, folder: Folder, new: Conclusion, seconds: dict[str, float]) -> Record:
    made_by = provenance(plan.settings.device)
    result = replace(new.result, id=f"{time.time_ns():016x}", provenance=made_by, seconds=seconds)
    page, advice = report(plan, new._replace(result=result))

    def write_others(files: Path) -> None:
        if new.model:
            write_model(new.model, files / MODEL)
        if page:
            (files / REPORT).write_text(printable(page), "utf-8")
        (files / "config.yaml").write_text(config_yaml(result.settings), "utf-8")
        (files / "answer.json").write_text(json.dumps(to_json(answer(result)), indent=1))

    return folder.commit(replace(result, advice=advice), write_others)


def untracked(plan: Plan, deadline: float | None = None) -> Conclusion:
    """A whole study without a store. It trains only the baselines that may be delivered."""
    kept: Kept = {}
    with closing(InProcess() if plan.settings.workers == 1 else plan.executor()) as executor:
        simpler = baselines.start(plan, executor, deadline) if plan.mixes else None
        fits = [fit for wave in waves(plan, executor, deadline=deadline, kept=kept) for fit in wave]
        return conclude(plan, executor, lambda: fits, simpler, deadline, kept)


def _search_deadline(plan: Plan, deadline: float | None) -> float | None:
    """A refit takes no longer than the winner did, so half of the time is kept for them at most."""
    if deadline is None or not (refits := plan.tests_whole + bool(plan.everything)):
        return deadline
    longest = plan.learner.cost(largest(plan.settings.space), plan.split).seconds
    return deadline - min(2 * refits * longest, max(0, deadline - time.time()) / 2)


def _deadline(timeout: float | None, started: float) -> float | None:
    """Training ends early enough to leave time for the selection and its record."""
    return None if timeout is None else started + max(timeout / 2, 0.97 * timeout - 2.5)
