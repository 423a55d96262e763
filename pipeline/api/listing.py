"""Listing a store's studies, and exporting one's trials. Either may be unfinished."""

from datetime import datetime
from pathlib import Path
from typing import Any

from pipeline.api.output import as_text, check_destination, writing
from pipeline.errors import InputError, OccamError, StoreError
from pipeline.reports.tables import summary, trials_frame
from pipeline.store import fields, legacy
from pipeline.store.store import Store
from pipeline.tracking.catalog import Entry, entries

FORMATS = (".csv", ".parquet")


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


def export(entry: Entry, destination: Path) -> int:
    """Writes the trials and the λ path as CSV or Parquet, and returns the number of trials."""
    check_destination(destination, FORMATS)
    if entry.is_local and not entry.record():
        result, fits = None, [fit.without_arrays() for fit in entry.folder.fits()]
    else:
        result = entry.finished().result
        fits = [*result.trials, *result.path]
    frame = trials_frame(fits, result.best.number if result else None)
    with writing(destination, result) as path:
        if path.suffix.lower() == ".parquet":
            mixed = [name for name in frame if frame[name].dtype == object]  # as in `none,0.5`
            frame.astype(dict.fromkeys(mixed, "str")).to_parquet(path, index=False)
        else:
            frame.rename(columns=as_text).map(as_text).to_csv(path, index=False)
    return int((frame["stage"] == "search").sum())
