"""Command lines that run when they are pasted into a shell, and hold no password."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pipeline.core.settings.services import DATABASES, POSTGRES_LIMITS, scheme
from pipeline.errors import redact
from pipeline.selection.answer import Answer
from pipeline.store.store import Store


def nearby(path: Path) -> Path:
    """Relative to the current folder, if it lies there."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def public(address: str) -> str:
    """Without secrets, and without what Occam adds. A database's user is needed to connect."""
    if "://" not in address or scheme(address) == "sqlite":
        return address
    parts, kind = urlsplit(address), scheme(address)
    user = f"{parts.username}@" if parts.username and kind in DATABASES else ""
    added = [f"{name}={limit}" for name, limit in POSTGRES_LIMITS.items()]
    query = [p for p in parts.query.split("&") if p not in added and redact(f"?{p}") == f"?{p}"]
    start = f"{parts.scheme.removesuffix('+psycopg2')}://{user}{parts.netloc.rpartition('@')[2]}"
    return f"{start}{parts.path.rstrip('/')}?{'&'.join(query)}".rstrip("?")


def command(store: Store, *words: str) -> str:
    """`occam WORDS` on this store. An address in the environment stays there, with its password."""
    place, uri = nearby(store.folder), public(store.uri)
    where = [] if str(place) == "mlruns" else [f"store={place}"]
    if store.shared and uri != public(os.environ.get("MLFLOW_TRACKING_URI", "")):
        where.append(f"tracking.uri={uri}")
    return " ".join(map(_quoted, ["occam", *words, *where]))


def _quoted(word: str) -> str:
    """As people type it: key='value'."""
    key, equals, value = word.partition("=")
    plain = value and re.fullmatch(r"[\w.+-]+", key)
    return f"{key}{equals}{shlex.quote(value)}" if plain else shlex.quote(word)


def reproduce(answer: Answer, store: Store) -> str:
    """A study's own code must be named again."""
    return command(store, "reproduce", answer.study, *_code(answer))


def uses(answer: Answer, store: Store) -> dict[str, str]:
    """The commands that put a study to use, each with what it does."""
    found = {command(store, "ui", answer.study): "browse the trials"}
    if not answer.app:
        found[reproduce(answer, store)] = "retrain and compare"
    if answer.final and "objective" not in answer.code:
        model = [word for word in _code(answer) if word.startswith("model.")]
        predict = command(store, "predict", answer.study, "FILE", "-o", "OUT.csv", *model)
        found = {predict: "predict for new rows"} | found
    return {program_folder() + line: does for line, does in found.items()}


def _code(answer: Answer) -> list[str]:
    return [f"{key}={name}" for key, name in answer.code.items()]


def typed(
    overrides: Sequence[str], values: Mapping[str, Any], folder: str | Path | None, file: str
) -> tuple[str, ...] | None:
    """The words after `occam sweep` for these settings, unless one of them cannot be typed."""
    words = [] if folder is None else [f"--config-dir={folder}"]
    words += overrides if file == "config" else [f"--config-name={file}", *overrides]
    for key, value in values.items():
        parts = value if (several := isinstance(value, list | tuple | range)) else [value]
        if not all(part is None or isinstance(part, str | int | float | Path) for part in parts):
            return None
        text = ",".join("null" if part is None else str(part) for part in parts)
        listed = several and not key.startswith("space.")
        words.append(f"{key}=[{text}]" if listed else f"{key}={text}")
    return tuple(words)


def program_folder() -> str:
    """What must go before `occam` where it is not on the PATH, as after `make sweep`."""
    folder = Path(sys.executable).parent
    if shutil.which("occam") or not (folder / "occam").exists():
        return ""
    return shlex.quote(f"{nearby(folder)}{os.sep}")
