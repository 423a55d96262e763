"""Deriving the selection again from MLflow alone."""

import logging

from pipeline.errors import OccamError
from pipeline.selection.answer import Answer, answer
from pipeline.selection.rules import Rule, candidates, choose
from pipeline.settings.check import check
from pipeline.study.settings import Settings
from pipeline.tracking.read import Record
from pipeline.tracking.selection import evidence_from

log = logging.getLogger(__name__)


def select(record: Record, rule: Rule | None = None) -> Answer:
    """By `rule`, or else by the rule that the sweep used. Runs deleted in the UI still count."""
    selection = record.selection()
    settings = check(Settings, selection.config | {"name": record.name})
    fits, evidence = record.fits(deleted=True), evidence_from(selection.metrics)
    if len(fits) < selection.trials:
        gone = (
            f"Study {record.name} had {selection.trials} trials, and MLflow now has {len(fits)}. "
            "Run its sweep command again, which restores them from the journal."
        )
        left = candidates(fit.score for fit in fits)
        if not left or choose(left, settings.rule).trial.number != selection.winner:
            raise OccamError(gone)
        log.warning("%s", gone)
    return answer(settings.about, fits, evidence, rule or settings.rule)
