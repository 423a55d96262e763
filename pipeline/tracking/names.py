"""Whether a sweep may have a study's name, in the store and in MLflow."""

from dataclasses import replace
from typing import Any

from pipeline.core.settings.check import differences
from pipeline.errors import InputError
from pipeline.store import fields
from pipeline.store.folder import Header
from pipeline.store.record import check_format
from pipeline.tracking.catalog import Entry


def claim(entry: Entry, wanted: Header) -> Entry:
    """Refuses the name if another study has it, and sets aside a study that was deleted.

    The caller holds the folder's lock.
    """
    name, folder, tags = entry.name, entry.folder, entry.tags
    header, recorded = folder.header(), folder.read("recorded")
    check_format(folder.read("result").get("format", 0), name)
    only_here = recorded.keys() <= {entry.place}
    if entry.experiment and fields.IDENTITY not in entry.experiment.tags:
        raise InputError(f"The experiment {name!r} is not an Occam study. Give another name.")
    if entry.deleted and only_here:
        folder.set_aside()
        header = None
    elif entry.deleted:
        folder.write("recorded", {k: v for k, v in recorded.items() if k != entry.place})
    if tags:
        check_format(int(tags[fields.FORMAT]), name)
        if tags[fields.IDENTITY] != wanted.identity:
            raise _refusal(name, entry.header or wanted, wanted, [])
        if entry.store.shared and tags.get(fields.WRITER, "") not in ("", header and header.id):
            raise InputError(
                f"Study {name} was started from another store, and may be running there. "
                "Resume it there, delete it in MLflow, or give another name."
            )
    if header and header.identity != wanted.identity:
        removed = entry.sink and entry.place in recorded  # by `mlflow gc`, or a rename
        if not (only_here and (tags or removed)):
            raise _refusal(name, header, wanted, [] if only_here else list(recorded))
        folder.set_aside()
    return replace(entry)  # without what it has cached of the folder


def _refusal(name: str, theirs: Header, ours: Header, places: list[str]) -> InputError:
    changes = differences(_comparable(theirs.config, ours.config), ours.config)
    if theirs.fingerprint != ours.fingerprint:
        changes.append(f"the data: was {theirs.fingerprint[:12]}, now {ours.fingerprint[:12]}")
    changes = changes or ["its settings, or the environment variables that they read"]
    listed = "".join(f"\n  {change}" for change in changes)
    where = f" (recorded in {', '.join(places)})" if places else ""
    return InputError(
        f"Study {name} exists{where}, and differs from this one in:{listed}\n"
        "Give another name, or leave name out to have one made."
    )


def _comparable(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    """Their settings, without those that only one release has."""
    groups = {
        key: ours[key] | theirs.get(key, {})
        for key in ours
        if key not in ("space", "when") and isinstance(ours[key], dict)
    }
    return {key: theirs[key] for key in ours if key in theirs} | groups
