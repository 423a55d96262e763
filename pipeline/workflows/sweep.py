"""Running, resuming or extending a study."""

import time
from contextlib import closing
from functools import partial

from pipeline.core.trial import Fit
from pipeline.errors import InputError
from pipeline.search.mirror import Mirror
from pipeline.settings.check import differences
from pipeline.tracking import write
from pipeline.tracking.background import Background
from pipeline.tracking.journal import Journal
from pipeline.tracking.read import Record
from pipeline.tracking.store import FORMAT, Store, check_format
from pipeline.workflows.answer import Answer
from pipeline.workflows.conclude import conclude
from pipeline.workflows.evidence import linear_baseline
from pipeline.workflows.plan import Plan, decisive
from pipeline.workflows.publish import publish
from pipeline.workflows.select import select
from pipeline.workflows.waves import Clock, Listener, light, waves


def sweep(plan: Plan, listen: Listener, started: float) -> Answer:
    """`started` is when the user asked, in seconds since the epoch: `timeout` counts from then."""
    store = plan.store
    journal = Journal(store.study_folder(plan.name))
    with journal.lock(plan.name):
        record = _claim(plan, store, journal)
        known = [light(fit) for fit in journal.fits()]
        selection = record.find_selection() if record else None
        if record and selection and selection.trials >= max(plan.trials, len(known)):
            write.mark_latest(record)
            return select(record)

        clock, deadline = Clock(), _deadline(plan.settings.timeout, started)
        with closing(plan.executor()) as executor, closing(Background()) as background:
            since = journal.read("study")["started"]
            writer = background.submit(
                partial(write.Writer, store, plan.name, plan.identity, since)
            )
            mirror = background.submit(
                partial(Mirror, journal.folder / "optuna.log", plan.name, plan.settings.space)
            )

            def catch_up(fits: list[Fit]) -> None:
                writer.result().trials(fits, plan.swept)
                mirror.result().add(fits)

            background.submit(partial(catch_up, known))
            clock.seconds["startup"] = time.time() - started
            with clock.on("selection"):
                linear = linear_baseline(plan, executor)
            scores = [fit.score for fit in known]
            for fits in waves(plan, executor, scores, deadline, listen, clock):
                journal.append(fits)
                background.submit(partial(catch_up, [light(fit) for fit in fits]))
            try:
                with clock.on("selection"):
                    conclusion = conclude(plan, executor, journal.fits, linear, deadline)
            finally:
                background.wait()
            seconds = {**clock.seconds, "tracking": background.seconds}
            publish(plan, conclusion, writer.result(), seconds)
        return conclusion.answer


def _deadline(timeout: float | None, started: float) -> float | None:
    """Training ends early enough to leave time for the selection and its record."""
    return None if timeout is None else started + max(timeout / 2, 0.97 * timeout - 2.5)


def _claim(plan: Plan, store: Store, journal: Journal) -> Record | None:
    """Make sure that the name is free or is this study's own, and return its record if any."""
    record = write.existing(store.client(), plan.name) if store.exists() else None
    if record and record.experiment.lifecycle_stage != "active":
        journal.clear()
        write.free_name(record)
        record = None
    ours = {"config": decisive(plan.config), "fingerprint": plan.dataset.fingerprint}
    header = journal.read("study")
    if header:
        check_format(header["format"], plan.name)
        _refuse_changes(plan, header["config"], header["fingerprint"])
    elif record and record.identity != plan.identity:
        if selection := record.find_selection():
            _refuse_changes(plan, decisive(selection.config), selection.fingerprint)
        raise InputError(f"Study {plan.name} exists with other settings. Give another name.")
    else:
        journal.write("study", {"format": FORMAT, "started": int(time.time() * 1000), **ours})
    return record


def _refuse_changes(plan: Plan, config: dict[str, object], fingerprint: str) -> None:
    changes = differences(config, decisive(plan.config))
    if fingerprint != plan.dataset.fingerprint:
        changes.append(f"the data: was {fingerprint[:12]}, now {plan.dataset.fingerprint[:12]}")
    if changes:
        listed = "".join(f"\n  {change}" for change in changes)
        raise InputError(
            f"Study {plan.name} exists, and differs from this one in:{listed}\n"
            "Give another name, or leave name out to have one made."
        )
