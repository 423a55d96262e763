"""A study's folder. Waves are appended to it, and renaming result.json into place finishes it."""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pipeline.core.result import Result
from pipeline.core.trial import Fit
from pipeline.core.used import as_noted, changed, found
from pipeline.errors import InputError
from pipeline.store import record
from pipeline.store.files import flush, write_whole, writing
from pipeline.store.fits import Wave, pack, unpack, unpack_if_sound
from pipeline.store.record import FORMAT, REPORT, RESULT, Files, Record

SET_ASIDE, TRIALS = "deleted-", "trials"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Header:
    """What a study was started with."""

    identity: str  # a digest of the next two
    config: dict[str, Any]  # the settings that change its trials
    fingerprint: str  # of its data
    id: str = field(default_factory=lambda: os.urandom(8).hex())  # of this folder
    format: int = FORMAT


@dataclass(frozen=True)
class Folder:
    path: Path
    name: str

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system drops this lock when its process ends, however that happens.

        If nothing is written under it, the folders made for it are removed again.
        """
        from filelock import FileLock, Timeout  # reading a study is quicker without

        lock = self.path / ".lock"
        made = [folder for folder in lock.parents if not folder.exists()]
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                held = FileLock(lock).acquire(timeout=0.2)
            except Timeout:
                raise InputError(
                    f"Study {self.name} is being run by another process. Wait for it, or give "
                    "another name."
                ) from None
        with held:
            try:
                yield
            finally:
                with suppress(OSError):  # another study may have come to share a folder
                    if list(self.path.iterdir()) == [lock]:
                        lock.unlink()
                        for folder in made:
                            folder.rmdir()

    def read(self, stem: str) -> dict[str, Any]:
        """One of the small JSON files. Empty if it is missing or torn."""
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            if isinstance(value := json.loads((self.path / f"{stem}.json").read_bytes()), dict):
                return value
        return {}

    def write(self, stem: str, value: dict[str, Any]) -> None:
        if self.read(stem) != value:
            write_whole(self.path / f"{stem}.json", json.dumps(value, indent=1).encode())

    def header(self) -> Header | None:
        """Each wave has a copy, which stands in if study.json is lost."""
        if not (stored := self.read("study")):
            stored = next((wave[1] for _, wave in self._checked_waves() if wave), {})
        record.check_format(stored.get("format", 0), self.name)
        return Header(**stored) if stored else None

    def earlier_ids(self) -> list[str]:
        """Those of the deleted studies that had this name."""
        return [path.name.removeprefix(SET_ASIDE) for path in self.path.glob(f"{SET_ASIDE}*")]

    def set_aside(self) -> None:
        """Moves the study into a subfolder, in an order that is safe to interrupt."""
        if header := self.header():
            aside = self.path / f"{SET_ASIDE}{Path(header.id).name}"
            aside.mkdir(exist_ok=True)
            last = "labels.json", "study.json", "recorded.json"
            for pattern in (
                RESULT,
                "result-*",
                "wave-*",
                TRIALS,
                "used.json",
                "optuna.log",
                REPORT,
                *last,
            ):
                for path in self.path.glob(pattern):
                    path.replace(aside / path.name)

    def erase(self, pattern: str = "[!.]*") -> None:
        for path in filter(Path.is_file, sorted(self.path.glob(pattern), reverse=True)):
            path.unlink()

    def append(self, fits: Sequence[Fit]) -> None:
        for fit in fits:
            shutil.rmtree(own := self.files_of(fit.number), ignore_errors=True)
            for name, content in fit.files.items():
                (own / name).parent.mkdir(parents=True, exist_ok=True)
                write_whole(own / name, content)
        write_whole(self._wave(fits), pack(fits, self.read("study")))

    def _wave(self, fits: Sequence[Fit]) -> Path:
        return self.path / f"wave-{fits[0].number:07d}.npz"

    def files_of(self, trial: int) -> Path:
        """What the trial left in its `folder`, if anything."""
        return self.path / TRIALS / str(trial)

    def note_used(self, used: Mapping[str, str], scripts: Sequence[Path]) -> None:
        """Each file keeps its first digest."""
        noted, studies = self.read("used"), self.path.parent
        new = {
            name: digest
            for path, digest in used.items()
            if (name := as_noted(Path(path), self.path.parents[2], scripts)) not in noted
            and os.path.isfile(path)
            and not Path(path).is_relative_to(studies)
        }
        if new:
            self.write("used", noted | new)

    def changed_files(self, scripts: Sequence[Path]) -> list[str]:
        """Those that the study's trials used, and that are no longer as they were."""
        noted, here = self.read("used"), self.path.parents[2]
        return changed({found(name, here, scripts): digest for name, digest in noted.items()})

    def forget_failed(self) -> None:
        """So that those trials are tried again. A wave's file is named by its first trial."""
        for path in self._waves():
            fits, header = unpack(path.read_bytes())
            if not (kept := [fit for fit in fits if fit.score.status != "failed"]):
                path.unlink()
            elif len(kept) < len(fits):
                write_whole(path.replace(self._wave(kept)), pack(kept, header))

    def fits(self) -> Iterator[Fit]:
        """Every trial with its arrays, and one wave in memory at a time."""
        for path in self._waves():
            yield from unpack(path.read_bytes())[0]

    def recover(self) -> Iterator[Fit]:
        """As `fits`, after a crash: damaged waves are put aside, and so will be trained again."""
        self.erase(".*.draft")
        for path, wave in self._checked_waves():
            if wave:
                yield from wave[0]
            else:
                path.replace(path.with_suffix(".damaged"))
                log.warning("%s was damaged. Its trials are trained again when needed.", path)

    def last_wave(self, since: int = 0) -> list[Fit]:
        """Its fits, if it is sound and begins at trial `since` or later."""
        for path in self._waves()[-1:]:
            if int(path.stem.removeprefix("wave-")) >= since:
                return (unpack_if_sound(path.read_bytes()) or ([], {}))[0]
        return []

    def _waves(self) -> list[Path]:
        return sorted(self.path.glob("wave-*.npz"))

    def _checked_waves(self) -> Iterator[tuple[Path, Wave | None]]:
        return ((path, unpack_if_sound(path.read_bytes())) for path in self._waves())

    def _files(self, result_id: str) -> Files:
        return (self.path / f"result-{Path(result_id).name}").joinpath

    def record(self) -> Record | None:
        file = self.path / RESULT
        if not file.exists():
            return None
        found = record.read_record(self.name, file, self._files)
        return replace(found, folder=found.files(""))

    def commit(self, result: Result, write_others: Callable[[Path], None]) -> Record:
        """Replaces the study's result. `write_others` puts the model and report among its files."""
        files = self._files(result.id)
        with writing(folder := files("")):
            folder.mkdir()
            write_others(folder)
            record.write_result(result, folder)
            for file in filter(Path.is_file, folder.rglob("*")):
                flush(file)
            write_whole(self.path / RESULT, files(RESULT).read_bytes())
        self.tidy(folder)
        return Record(result, files, folder)

    def tidy(self, current: Path) -> None:
        """What follows a commit, and a kill may have cut short. `current` holds its files."""
        with writing(self.path):
            if (current / REPORT).exists():  # a copy, at a path that stays the same
                write_whole(self.path / REPORT, (current / REPORT).read_bytes())
            else:
                (self.path / REPORT).unlink(missing_ok=True)
            for earlier in set(self.path.glob("result-*")) - {current}:
                shutil.rmtree(earlier)
