"""Which of the UI's pages to show, relative to its server."""

from contextlib import suppress

from pipeline.errors import InputError, OccamError
from pipeline.store import fields
from pipeline.store.fields import Run
from pipeline.store.store import Store, slug
from pipeline.tracking import description, view
from pipeline.tracking.catalog import Entry, entries, existing_sink, find


def pages(store: Store, name: str | None) -> tuple[str | None, dict[str, str]]:
    """The name and links of this study or experiment, or of the latest. This writes nothing."""
    if found := _experiment_pages(store, name):
        return found
    if not (name or entries(store)):
        return None, {}
    entry, _ = find(store, name)
    if not (entry.experiment and entry.tags):
        raise InputError(f"MLflow has no copy of study {entry.name}. Run its sweep command again.")
    return entry.name, view.links(entry.experiment, entry.selection_run(), _winner(entry))


def _winner(entry: Entry) -> Run | None:
    every = (run for kind in ("path", "trial") for run in entry.runs(kind))
    return next((run for run in every if run.active and fields.WINNER in run.tags), None)


def _experiment_pages(store: Store, name: str | None) -> tuple[str, dict[str, str]] | None:
    """Those of the named experiment's latest run, or of any where there is no study."""
    if not (sink := existing_sink(store)):
        return None
    every = [found for found in sink.experiments(name) if found.active]
    if name is None and any(fields.IDENTITY in found.tags for found in every):
        return None
    ours = [found for found in every if found.tags.get(fields.KIND) == "experiment"]
    if not (runs := [(run, found) for found in ours for run in sink.runs(found) if run.active]):
        return None
    run, found = max(runs, key=lambda pair: pair[0].started)
    table = f"#/experiments/{found.id}/runs"
    figures = f"{table}/{run.id}/artifacts?{view.MODE}"
    return found.name, {"table": f"{table}?{view.MODE}", "figures": figures}


def refresh(store: Store) -> None:
    """Describes again the studies that were killed, have moved, or are of format 1.

    It takes each study's lock, and so never writes beside a sweep.
    """
    for entry in () if store.shared else entries(store):
        sink, experiment, unfinished = entry.sink, entry.experiment, entry.tags.get(fields.WRITER)
        moved = entry.tags.get(fields.FOLDER) != slug(str(store.folder))
        if sink and experiment and (unfinished or moved):
            with suppress(OccamError), entry.folder.lock():
                if unfinished:
                    description.show_stopped(sink, sink.experiment(entry.name) or experiment)
                elif run := entry.selection_run():
                    result = entry.finished().result
                    description.show_result(sink, experiment, result, run, _winner(entry))
