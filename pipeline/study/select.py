"""Deriving the selection again from MLflow alone."""

import logging

from pipeline.errors import OccamError
from pipeline.selection.answer import Answer, answer
from pipeline.selection.rules import Rule
from pipeline.settings.check import check
from pipeline.study.settings import Settings
from pipeline.tracking.read import Record
from pipeline.tracking.selection import evidence_from

log = logging.getLogger(__name__)


def select(record: Record, rule: Rule | None = None) -> Answer:
    """By `rule`, or else by the rule that the sweep used. The record is left as it is."""
    selection = record.selection()
    settings = check(Settings, selection.config | {"name": record.name})
    fits = record.fits()
    if len(fits) < selection.trials:
        gone = (
            f"Study {record.name} had {selection.trials} trials, and MLflow now has {len(fits)}. "
            "Restore the deleted runs"
        )
        if not any(fit.metrics for fit in fits):
            raise OccamError(f"{gone}, or sweep under another name.")
        log.warning("%s to choose among them all.", gone)
    return answer(settings.about, fits, evidence_from(selection.metrics), rule or settings.rule)
