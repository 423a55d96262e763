"""Finding a study: in its own folder or, for a colleague's and an earlier format's, in MLflow."""

import json
import logging
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from pipeline.errors import InputError, OccamError, StoreError, suggestion
from pipeline.store import fields, legacy
from pipeline.store.fields import Run
from pipeline.store.folder import Folder, Header
from pipeline.store.record import RESULT, Record, check_format, read_record
from pipeline.store.store import Store
from pipeline.tracking import database
from pipeline.tracking.bulk import REVISIONS, Bulk
from pipeline.tracking.sink import Experiment, Sink, guarded

RUN_ID = re.compile("[0-9a-f]{32}")
log = logging.getLogger(__name__)


def open_sink(store: Store) -> Sink:
    """Creates the store's MLflow if there is none."""
    with guarded(store):
        if not store.remote and not database.exists(store):
            database.create(store)
        if not store.shared and database.revision(store.database) in REVISIONS:
            return Bulk(store)
    from pipeline.tracking.client import Client

    return Client(store)


def existing_sink(store: Store) -> Sink | None:
    with guarded(store):
        return open_sink(store) if database.exists(store) else None


@dataclass(frozen=True)
class Entry:
    """What the store and its MLflow have under one name. Either may have nothing."""

    store: Store
    name: str
    sink: Sink | None = None
    experiment: Experiment | None = None  # which may be deleted, or not Occam's

    @cached_property
    def folder(self) -> Folder:
        return self.store.study(self.name)

    @property
    def place(self) -> str:
        """Names this MLflow among those that the folder was copied to, wherever the store is."""
        return self.store.place if self.store.shared else "store"

    @property
    def tags(self) -> dict[str, str]:
        """Those of the study's live experiment, if it has one."""
        found = self.experiment
        return found.tags if found and found.active and fields.IDENTITY in found.tags else {}

    @property
    def deleted(self) -> bool:
        """Deleting a study in the UI is the one change that is taken over from MLflow."""
        found = self.experiment
        return bool(found and not found.active and self.place in self.folder.read("recorded"))

    @cached_property
    def is_local(self) -> bool:
        """Whether the folder holds this study, and not just another of the same name."""
        header, identity = self.folder.header(), self.tags.get(fields.IDENTITY)
        return bool(header and not self.deleted and identity in (None, header.identity))

    @property
    def header(self) -> Header | None:
        if self.is_local or not self.tags:
            return self.folder.header() if self.is_local else None
        return Header(self.tags[fields.IDENTITY], **fields.tagged(self.tags, fields.SETTINGS))

    @cached_property
    def labels(self) -> dict[str, Any]:
        """When it was last `swept`, in seconds since the epoch, with its `tags` and `note`."""
        own, tags = {} if self.deleted else self.folder.read("labels"), self.tags
        if own or not (tags and self.experiment):
            return {"swept": 0, "tags": {}, "note": None} | own
        given = {k: text for k, text in tags.items() if not k.startswith(("occam.", "mlflow."))}
        return {
            "swept": float(tags.get(fields.SWEPT, self.experiment.created / 1000)),
            "tags": fields.decode(given),
            "note": fields.tagged(tags, fields.USER_NOTE) or None,
        }

    def labels_with(self, tags: Mapping[str, Any], note: str | None) -> dict[str, Any]:
        """For a sweep that starts now. Earlier tags stay."""
        note = self.labels["note"] if note is None else note or None
        labels = {"name": self.name, "swept": time.time(), "note": note}
        return labels | {"tags": self.labels["tags"] | dict(tags)}

    def record(self) -> Record | None:
        """The folder's own, unless MLflow has a later result. None if it has not finished."""
        check_format(int(self.tags.get(fields.FORMAT, 0)), self.name)
        own = self.folder.record() if self.is_local else None
        if own and own.result.id >= self.tags.get(fields.RESULT, ""):
            return own
        return self._fetched() or own

    def selection_run(self) -> Run | None:
        finished = [r for r in self.runs("selection") if r.active and r.status == "FINISHED"]
        return max(finished[::-1], key=lambda run: int(run.tags[fields.TRIALS]), default=None)

    def runs(self, kind: str | None = None) -> list[Run]:
        if not (self.sink and self.experiment and self.tags):
            return []
        return self.sink.runs(self.experiment, kind)

    def _fetched(self) -> Record | None:
        if not (self.sink and (run := self.selection_run())):
            return None
        files = partial(self.sink.download, run)
        # PostgreSQL alone holds no files. The runs then give the result, as in earlier formats.
        if fields.RESULT in run.tags and (file := files(RESULT)).exists():
            return read_record(self.name, file, lambda _: files)
        result = legacy.result(self.name, run, self.runs())
        with suppress(OccamError, OSError, ValueError):
            result = replace(result, advice=json.loads(files("advice.json").read_bytes()))
        return Record(result, files)

    def finished(self) -> Record:
        """The record, or an error that says why there is none."""
        if record := self.record():
            return record
        fits = self.folder.last_wave() if self.is_local else []
        if fits and not any(fit.metrics for fit in fits):
            last = fits[-1].score
            raise InputError(
                f"Study {self.name} has no result, and its last trials failed. Fix the cause, and "
                f"sweep again. Trial {last.trial.number}: {last.cause or last.status}"
            )
        raise InputError(f"Study {self.name} has not finished. Run its sweep again to resume it.")


def look_up(store: Store, name: str) -> Entry:
    """For a sweep, which can do without a corrupt database."""
    with guarded(store):
        database.set_aside_if_corrupt(store)
    sink = existing_sink(store)
    return Entry(store, name, sink, sink.experiment(name) if sink else None)


def entries(store: Store, name: str | None = None) -> list[Entry]:
    """The studies, the latest swept first, or only that of this name."""
    names = store.names() if name is None else [name] * bool(store.study(name).read("labels"))
    try:
        sink = existing_sink(store)
        experiments = {found.name: found for found in sink.experiments(name)} if sink else {}
    except StoreError as failure:
        if not names:
            raise
        log.warning("%s\nOnly the studies in %s are read.", failure, store.folder)
        sink, experiments = None, {}
    every = (Entry(store, n, sink, experiments.get(n)) for n in {*names, *experiments})
    found = [e for e in every if e.tags or (e.name in names and not e.deleted)]
    return sorted(found, key=lambda entry: (-entry.labels["swept"], entry.name))


def find(store: Store, name: str | None = None) -> tuple[Entry, int | None]:
    """The study of this name or with a run of this id, or else the latest; and that run's trial."""
    if name and (named := entries(store, name)):
        return named[0], None
    every, where = entries(store), store.place if store.remote else store.database.parent
    if not every:
        raise InputError(
            f"There is no study in {where}. Run `occam sweep`, or give store=DIR or "
            "tracking.uri=ADDRESS."
        )
    if name is None:  # a colleague's study is not the one meant, where we have our own
        own = (entry for entry in every if not store.shared or entry.folder.path.exists())
        return next(own, every[0]), None
    run = every[0].sink.find_run(name) if every[0].sink and RUN_ID.fullmatch(name) else None
    for entry in every:
        if run and entry.experiment and entry.experiment.id == run[0]:
            trained = run[1].get(fields.KIND) in ("trial", "path")
            return entry, int(run[1][fields.TRIAL]) if trained else None
    near = suggestion(name, [entry.name for entry in every])
    raise InputError(f"There is no study {name!r} in {where}. {near}")


def find_record(store: Store, name: str | None = None) -> Record:
    return find(store, name)[0].finished()
