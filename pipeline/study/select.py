"""Deriving the selection again from MLflow alone."""

import logging

from pipeline.errors import OccamError
from pipeline.selection.answer import Answer, answer
from pipeline.selection.lam_path import choose
from pipeline.selection.rules import Rule
from pipeline.settings.check import check
from pipeline.study.settings import Settings
from pipeline.tracking.read import Record
from pipeline.tracking.selection import evidence_from

RESTORE = "Run its sweep command again, which restores them from the journal."
log = logging.getLogger(__name__)


def select(record: Record, rule: Rule | None = None) -> Answer:
    """By `rule`, or else by the rule that the sweep used. Runs deleted in the UI still count."""
    selection = record.selection()
    settings = check(Settings, selection.config | {"name": record.name})
    fits, evidence = record.fits(deleted=True), evidence_from(selection.metrics)
    path = record.path(selection, deleted=True)
    left = any(fit.metrics for fit in fits) and choose(fits, path, settings.rule).score.trial
    if not left or left.number != selection.winner:
        raise OccamError(f"The runs of study {record.name} no longer give its winner. {RESTORE}")
    if len(fits) < selection.trials:
        had = f"Study {record.name} had {selection.trials} trials, and MLflow now has {len(fits)}."
        log.warning("%s %s", had, RESTORE)
    return answer(settings.about(selection.target), fits, path, evidence, rule or settings.rule)
