"""A study's own log of finished waves, from which it resumes and MLflow catches up.

Every file appears whole or not at all, and holds only JSON and plain arrays.
"""

import io
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from pipeline.core.trial import Fit, Score, Trial
from pipeline.errors import InputError


def write_whole(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """The system drops this lock when its process ends, however that happens."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Study {name} is being run by another process. Wait for it, or give another name."
            ) from None
        with held:
            yield

    def read(self, name: str) -> Any:
        path = self.folder / f"{name}.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def write(self, name: str, value: Any) -> None:
        write_whole(self.folder / f"{name}.json", json.dumps(value, indent=1).encode())

    def clear(self) -> None:
        """The header goes last, so that no wave is ever left without it."""
        for path in sorted(self.folder.glob("[!.]*"), key=lambda path: path.name == "study.json"):
            path.unlink()

    def append(self, fits: Sequence[Fit]) -> None:
        arrays: dict[str, Any] = {}
        for i, fit in enumerate(fits):
            if fit.block_losses is not None:
                arrays[f"{i}.block_losses"] = fit.block_losses
            arrays |= {f"{i}.weights.{key}": value for key, value in (fit.weights or {}).items()}
        rest = [{"score": asdict(f.score), "metrics": f.metrics, "curves": f.curves} for f in fits]
        content = io.BytesIO()
        np.savez(content, fits=np.frombuffer(json.dumps(rest).encode(), np.uint8), **arrays)
        name = f"wave-{fits[0].score.trial.number:07d}.npz"
        write_whole(self.folder / name, content.getvalue())

    def fits(self) -> Iterator[Fit]:
        """Every recorded fit, with one wave in memory at a time."""
        for path in sorted(self.folder.glob("wave-*.npz")):
            yield from _read_wave(path)


def _read_wave(path: Path) -> list[Fit]:
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    fits = []
    for i, entry in enumerate(json.loads(arrays["fits"].tobytes())):
        score = _tuples(entry["score"])
        score["trial"] = Trial(**_tuples(score["trial"]))
        prefix = f"{i}.weights."
        weights = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
        losses, curves = arrays.get(f"{i}.block_losses"), _tuples(entry["curves"])
        fits.append(Fit(Score(**score), entry["metrics"], curves, losses, weights or None))
    return fits


def _tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}
