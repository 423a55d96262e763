"""A study's own log of finished waves, from which it resumes and MLflow catches up.

Every file appears whole or not at all, and holds only JSON and plain arrays.
"""

import io
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from filelock import FileLock, Timeout

from pipeline.errors import InputError, StoreError
from pipeline.trial import Fit, Score, Trial

HEADER = "study"
ARRAYS = ("block_losses", "predictions")
SET_ASIDE = "deleted-"
log = logging.getLogger(__name__)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise StoreError(
            f"Cannot write {path}: {failure.strerror}. Check that the disk has room and that the "
            "store is writable, then run the same command to carry on."
        ) from None


def write_whole(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """The system drops this lock when its process ends, however that happens.

        If nothing is written under it, the folders made for it are removed again.
        """
        lock = self.folder / ".lock"
        made = [folder for folder in lock.parents if not folder.exists()]
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                held = FileLock(lock).acquire(timeout=0)
            except Timeout:
                raise InputError(
                    f"Study {name} is being run by another process. Wait for it, or give another "
                    "name."
                ) from None
        with held:
            try:
                yield
            finally:
                with suppress(OSError):  # another study may have come to share a folder
                    if list(self.folder.iterdir()) == [lock]:
                        lock.unlink()
                        for folder in made:
                            folder.rmdir()

    def read(self, name: str) -> dict[str, Any]:
        """Empty if the file is missing or torn."""
        with suppress(FileNotFoundError, ValueError):
            if isinstance(value := json.loads((self.folder / f"{name}.json").read_bytes()), dict):
                return value
        return {}

    def write(self, name: str, value: dict[str, Any]) -> None:
        write_whole(self.folder / f"{name}.json", json.dumps(value, indent=1).encode())

    def header(self) -> dict[str, Any]:
        """What the study is. Each wave has a copy, which stands in if the file itself is lost."""
        if "format" in (header := self.read(HEADER)):
            return header
        for arrays in self._sound_waves():
            return json.loads(arrays[HEADER].tobytes())
        return {}

    def begin(self, header: dict[str, Any]) -> None:
        if self.read(HEADER) != header:
            self.write(HEADER, header)

    def earlier_ids(self) -> list[str]:
        """Those of the deleted studies that had this name."""
        return [path.name.removeprefix(SET_ASIDE) for path in self.folder.glob(f"{SET_ASIDE}*")]

    def set_aside(self) -> None:
        """Empty the journal into a subfolder, in an order that is safe to interrupt."""
        if header := self.header():
            aside = self.folder / f"{SET_ASIDE}{Path(header['id']).name}"
            aside.mkdir(exist_ok=True)
            for pattern in "wave-*", "optuna.log", "*.html", f"{HEADER}.json", "recorded.json":
                for path in self.folder.glob(pattern):
                    path.replace(aside / path.name)

    def erase(self, pattern: str = "[!.]*") -> None:
        for path in filter(Path.is_file, sorted(self.folder.glob(pattern), reverse=True)):
            path.unlink()

    def append(self, fits: Sequence[Fit]) -> None:
        arrays: dict[str, Any] = {}
        for i, fit in enumerate(fits):
            arrays |= {f"{i}.{key}": a for key in ARRAYS if (a := getattr(fit, key)) is not None}
            arrays |= {f"{i}.weights.{key}": value for key, value in (fit.weights or {}).items()}
        rest = [
            {"score": asdict(f.score), "metrics": f.flat_metrics(), "curves": f.curves}
            | {"environment": f.environment, "seconds": f.seconds, "remarks": f.remarks}
            for f in fits
        ]
        for key, value in ("fits", rest), (HEADER, self.header()):
            arrays[key] = np.frombuffer(json.dumps(value).encode(), np.uint8)
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **arrays)
        name = f"wave-{fits[0].score.trial.number:07d}.npz"
        write_whole(self.folder / name, content.getvalue())

    def fits(self) -> Iterator[Fit]:
        """Every recorded fit, with one wave in memory at a time."""
        for path in sorted(self.folder.glob("wave-*.npz")):
            yield from _fits(_arrays(path.read_bytes()))

    def recover(self) -> Iterator[Fit]:
        """As `fits`, after a crash: damaged waves are put aside, and so will be trained again."""
        for draft in self.folder.glob(".*.draft"):
            draft.unlink()
        for arrays in self._sound_waves():
            yield from _fits(arrays)

    def _sound_waves(self) -> Iterator[dict[str, Any]]:
        for path in sorted(self.folder.glob("wave-*.npz")):
            content, arrays = path.read_bytes(), None
            with suppress(Exception):  # a damaged archive fails in many ways
                if ZipFile(io.BytesIO(content)).testzip() is None:
                    arrays = _arrays(content)
            if arrays and {HEADER, "fits"} <= arrays.keys():
                yield arrays
            else:
                path.replace(path.with_suffix(".damaged"))
                log.warning("%s was damaged. Its trials are trained again when needed.", path)


def _arrays(content: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        return dict(file)


def _fits(arrays: dict[str, Any]) -> list[Fit]:
    fits = []
    for i, entry in enumerate(json.loads(arrays["fits"].tobytes())):
        score = _tuples(entry["score"])
        trial = _tuples(score["trial"])
        trial["thresholds"] = trial.pop("bars", trial.get("thresholds"))  # as format 1 named them
        score["trial"] = Trial(**trial)
        prefix = f"{i}.weights."
        weights = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
        rest = {key: arrays.get(f"{i}.{key}") for key in ARRAYS} | {"weights": weights or None}
        rest |= {"curves": _tuples(entry["curves"]), "environment": entry.get("environment", "")}
        rest |= {key: entry[key] for key in ("seconds", "remarks") if key in entry}
        fits.append(Fit.from_flat(Score(**score), entry["metrics"], **rest))
    return fits


def _tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}
