"""A finished study's files: its result, its trials, its model and its report."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from pipeline.core.result import Evidence, Result, Target
from pipeline.core.settings.code import Code
from pipeline.core.trial import Fit
from pipeline.errors import InputError, OccamError, root_cause
from pipeline.model.model import Model, read
from pipeline.store import fits, legacy

FORMAT = 3
RESULT, TRIALS, REPORT, MODEL = "result.json", "trials.json", "report.html", "model"
Files = Callable[[str], Path]  # gives a local path to one of a result's files or folders

_evidence = cache(lambda: TypeAdapter(Evidence))


def check_format(found: int, name: str) -> None:
    if found > FORMAT:
        raise InputError(
            f"Study {name} is stored in format {found}, and this Occam reads formats up to "
            f"{FORMAT}. Upgrade Occam to open it."
        )


@dataclass(frozen=True)
class Record:
    result: Result
    files: Files
    folder: Path | None = None  # that holds them, if they are the store's own

    @property
    def name(self) -> str:
        return self.result.settings["name"]

    def read[T](self, file: str, parse: Callable[[Path], T]) -> T:
        return _parsed(self.name, file, lambda: parse(self.files(file)))

    def model(self, code: Code | None = None) -> Model:
        if not self.result.has_model:
            raise InputError(
                f"Study {self.name} tuned your own training function, so it has no model. Train "
                "one with its best settings, which `occam select` and study.params give."
            )
        return self.read(f"{MODEL}/data/occam", lambda folder: load_model(folder, code))


def _parsed[T](name: str, file: str, parse: Callable[[], T]) -> T:
    """What `parse` returns, or an error that says how to mend the study's file."""
    try:
        return parse()
    except OccamError:
        raise
    except Exception as failure:  # a damaged file fails in many ways
        raise OccamError(
            f"The stored {file} of study {name} is damaged or missing: {root_cause(failure)}. Copy "
            "the store whole, or run the study's sweep command again, which rebuilds it."
        ) from None


def load_model(folder: Path, code: Code | None = None) -> Model:
    from pipeline.learners.families import as_trained  # `select` is quicker without the learners

    return as_trained(Model.from_stored(*legacy.model(*read(folder))), code)


def write_result(result: Result, folder: Path) -> None:
    """The trials have a file of their own, which most commands never open."""
    described = {key: getattr(result, key) for key in Result.__annotations__ if key != "trials"}
    described |= {
        "format": FORMAT,
        "target": result.target and asdict(result.target),
        "evidence": result.evidence and asdict(result.evidence),
        "path": [*map(fits.to_json, result.path)],
        "winners": {rule: fits.to_json(fit, curves=False) for rule, fit in result.winners.items()},
    }
    (folder / RESULT).write_text(json.dumps(described))
    (folder / TRIALS).write_text(json.dumps([fits.to_json(f, curves=False) for f in result.trials]))


def read_record(name: str, file: Path, files_of: Callable[[str], Files]) -> Record:
    """From a result.json. `files_of` finds the other files by the result's id."""

    def parse() -> Record:
        stored = json.loads(file.read_bytes())
        check_format(stored.pop("format"), name)
        files = files_of(stored["id"])
        stored |= {
            "settings": stored["settings"] | {"name": name},
            "target": stored["target"] and Target(**stored["target"]),
            "evidence": stored["evidence"] and _evidence().validate_python(stored["evidence"]),
            "path": [*map(fits.from_json, stored["path"])],
            "winners": {rule: fits.from_json(fit) for rule, fit in stored["winners"].items()},
        }
        return Record(Result(**stored, trials=_Trials(name, files)), files)

    return _parsed(name, RESULT, parse)


@dataclass(frozen=True)
class _Trials(Sequence[Fit]):
    name: str
    files: Files

    @cached_property
    def _fits(self) -> list[Fit]:
        def parse() -> list[Fit]:
            return [*map(fits.from_json, json.loads(self.files(TRIALS).read_bytes()))]

        return _parsed(self.name, TRIALS, parse)

    def __getitem__(self, place: Any) -> Any:
        return self._fits[place]

    def __len__(self) -> int:
        return len(self._fits)
