"""Listing a store's studies, finished or not."""

from datetime import datetime
from typing import Any

from pipeline.errors import InputError, OccamError, StoreError
from pipeline.reports.tables import summary
from pipeline.store import fields, legacy
from pipeline.store.store import Store
from pipeline.tracking.catalog import Entry, entries


def studies(store: Store) -> list[dict[str, Any]]:
    """A summary of each study, the latest first."""
    return [_row(entry) for entry in entries(store)]


def _row(entry: Entry) -> dict[str, Any]:
    swept = datetime.fromtimestamp(entry.labels["swept"]).astimezone()
    row = {"study": entry.name, "swept": swept.isoformat(timespec="seconds")}
    row |= {key: entry.labels[key] for key in ("tags", "note")}
    try:
        about, planned = _summary(entry)
    except StoreError:
        raise
    except OccamError as failure:  # one such study must not hide the others
        newer = isinstance(failure, InputError)
        return row | {"status": "needs a newer Occam" if newer else "damaged", "trials": None}
    count = about["trials"] if about else 0
    numbers = [fit.number for fit in entry.folder.last_wave(since=count)] if entry.is_local else []
    if not (about or entry.is_local):  # a colleague's
        numbers = [run.trial for run in entry.runs("trial")]
    trials = max(numbers, default=-1) + 1
    if about and trials <= planned:
        return row | {"status": "finished"} | about
    return row | {"status": "unfinished"} | about | {"trials": trials}


def _summary(entry: Entry) -> tuple[dict[str, Any], int]:
    """Of the study's result, if it has one; and how many trials were planned for that."""
    earlier = entry.tags.get(fields.FORMAT) in ("1", "2") and not entry.folder.record()
    if earlier and (run := entry.selection_run()) and (about := legacy.summary(run)):
        return about, int(run.params["trials"])
    record = entry.record()
    return (summary(record.result), record.result.settings["trials"]) if record else ({}, 0)
