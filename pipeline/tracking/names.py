"""Who has a study's name, in the journal and in MLflow."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.settings.check import differences
from pipeline.tracking import fields
from pipeline.tracking.artifacts import SCHEME
from pipeline.tracking.journal import HEADER, Journal, write_whole
from pipeline.tracking.read import Record, Started
from pipeline.tracking.store import FORMAT, Store, check_format, slug


def started(store: Store, name: str) -> list[Started]:
    """The study of this name, as MLflow or else its journal has it, unless it was deleted."""
    header = Journal(store.study_folder(name)).read(HEADER)
    if (header or store.shared or (store.artifacts / slug(name)).exists()) and store.exists():
        client = store.reader()
        found = client.get_experiment_by_name(name)
        if found and fields.SETTINGS in found.tags:
            return [Record(client, found).started] if found.lifecycle_stage == "active" else []
    return _from_header(name, header)


def unnamed_format_1(store: Store, prefix: str) -> list[Started]:
    """The studies that format 1 named by a digest of its own, which is no longer worked out."""
    found = []
    for folder in sorted((store.folder / "studies").glob(f"{prefix}*")):
        header = Journal(folder).read(HEADER)
        if header.get("format") == 1 and folder.name == prefix + header["identity"][:8]:
            found += _from_header(folder.name, header)
    return found


def _from_header(name: str, header: dict[str, Any]) -> list[Started]:
    keys = "identity", "config", "fingerprint"
    return [Started(name, *(header[key] for key in keys))] if header.keys() >= set(keys) else []


def free_name(client: Any, name: str, note: Path) -> None:
    """Take the name from a deleted experiment, which would keep it for ever.

    Only a live experiment can be renamed, so this takes three steps. The file `note` holds its id
    until all are done, and a later call finishes them.
    """
    old = client.get_experiment_by_name(name)
    if old and old.lifecycle_stage != "active":
        write_whole(note, old.experiment_id.encode())
    if not note.exists():
        return
    number = note.read_text()
    aside = f"{name} (deleted {number})"
    if old and old.experiment_id == number:
        if old.lifecycle_stage != "active":
            client.restore_experiment(number)
        client.rename_experiment(number, aside)
    if (old := client.get_experiment_by_name(aside)) and old.lifecycle_stage == "active":
        client.delete_experiment(old.experiment_id)
    note.unlink()


def _comparable(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    """Their settings, without those that only one release has."""
    groups = {
        key: ours[key] | theirs.get(key, {})
        for key in ours
        if key not in ("space", "when") and isinstance(ours[key], dict)
    }
    return {key: theirs[key] for key in ours if key in theirs} | groups


@dataclass(frozen=True)
class Name:
    """One sweep's claim to a name. It is made under the journal's lock."""

    store: Store
    text: str
    identity: str  # the digest of the next two
    config: dict[str, Any]  # the settings that affect results
    fingerprint: str

    @property
    def journal(self) -> Journal:
        return Journal(self.store.study_folder(self.text))

    @cached_property
    def header(self) -> dict[str, Any]:
        """The journal's own, or else one to begin it with. Ask only after `claim`."""
        new = {"format": FORMAT, "id": os.urandom(8).hex(), "identity": self.identity}
        return self.journal.header() or new | self._settings

    @property
    def _settings(self) -> dict[str, Any]:
        return {"config": self.config, "fingerprint": self.fingerprint}

    @property
    def _here(self) -> str:
        """Names this MLflow among those that the journal was copied to, wherever the store is."""
        return self.store.place if self.store.shared else "store"

    @property
    def _note(self) -> Path:
        return self.journal.folder / f"freeing-{slug(self._here)}"

    def claim(self) -> Record | None:
        """Refuse the name if another study has it, and return this study's record, if any."""
        store, journal = self.store, self.journal
        if header := journal.header():
            check_format(header["format"], self.text)
        elif not store.shared and not (store.artifacts / slug(self.text)).exists():
            return None  # all but surely free, so training need not wait for MLflow to load
        recorded = journal.read("recorded")
        only_here = recorded.keys() <= {self._here}
        record, missing = None, False
        if store.exists():
            client = store.reader()
            if self._note.exists():
                free_name(client, self.text, self._note)
            record = self._find(client)
            missing = record is None and self._here in recorded  # `mlflow gc`, or a rename
        if record and record.experiment.lifecycle_stage != "active":
            if only_here:
                journal.set_aside()
                header = {}
            else:
                journal.write("recorded", {k: v for k, v in recorded.items() if k != self._here})
            free_name(record.client, self.text, self._note)
            record = None
        if record:
            self._check(record)
        if header and header["identity"] != self.identity:
            if not (only_here and (record or missing)):
                raise self._refusal(header, [] if only_here else list(recorded))
            journal.set_aside()
        return record

    def take(self, again: bool) -> Record:
        """The experiment, marked as being written. `again` says that this sweep has had it."""
        client, own = self.store.client(create=True), self.header["id"]
        record = self._find(client)
        if record is None or record.experiment.lifecycle_stage != "active":
            if again:
                raise InputError(f"Study {self.text} was deleted or renamed while it ran.")
            free_name(client, self.text, self._note)
            tags = {fields.FORMAT: str(FORMAT), fields.IDENTITY: self.identity, fields.WRITER: own}
            tags |= fields.encode({fields.SETTINGS: self._settings, fields.NUMBERS: True})
            # Only a server knows whether it serves artifacts, and where it puts them.
            location = None if self.store.is_server else f"{SCHEME}/{slug(self.text)}"
            record = Record(
                client, client.get_experiment(client.create_experiment(self.text, location, tags))
            )
        else:
            self._check(record)
            record.tag({fields.FORMAT: str(FORMAT), fields.WRITER: own})
        here = {self._here: record.experiment.experiment_id}
        self.journal.write("recorded", self.journal.read("recorded") | here)
        return record

    def _find(self, client: Any) -> Record | None:
        experiment = client.get_experiment_by_name(self.text)
        if experiment is None:
            return None
        if fields.IDENTITY not in experiment.tags:
            raise InputError(
                f"The experiment {self.text!r} is not an Occam study. Give another name."
            )
        check_format(int(experiment.tags[fields.FORMAT]), self.text)
        return Record(client, experiment)

    def _check(self, record: Record) -> None:
        tags = record.experiment.tags
        if record.identity != self.identity:
            raise self._refusal(fields.tagged(tags, fields.SETTINGS), [])
        writer = tags.get(fields.WRITER)
        if self.store.shared and writer and writer != self.journal.header().get("id"):
            raise InputError(
                f"Study {self.text} was started from another store, and may be running there. "
                "Resume it there, delete it in MLflow, or give another name."
            )

    def _refusal(self, theirs: dict[str, Any] | None, places: list[str]) -> InputError:
        theirs = theirs or self._settings
        changes = differences(_comparable(theirs["config"], self.config), self.config)
        if (was := theirs["fingerprint"]) != self.fingerprint:
            changes.append(f"the data: was {was[:12]}, now {self.fingerprint[:12]}")
        listed = "".join(f"\n  {change}" for change in changes or ["its settings"])
        where = f" (recorded in {', '.join(places)})" if places else ""
        return InputError(
            f"Study {self.text} exists{where}, and differs from this one in:{listed}\n"
            "Give another name, or leave name out to have one made."
        )
