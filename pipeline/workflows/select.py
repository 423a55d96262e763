"""Deriving the selection again from MLflow alone."""

from pipeline.settings.check import check
from pipeline.settings.study import Rule, Settings
from pipeline.tracking.read import Record
from pipeline.workflows.answer import Answer, answer


def select(record: Record, rule: Rule | None = None) -> Answer:
    """By `rule`, or else by the rule that the sweep used. The record is left as it is."""
    selection = record.selection()
    settings = check(Settings, selection.config | {"name": record.name})
    return answer(settings, record.fits(), selection.metrics, rule or settings.rule)
