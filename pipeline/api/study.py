"""A study as the caller sees it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pipeline.api import inputs, predict
from pipeline.api.isolation import isolated
from pipeline.core.result import Rule
from pipeline.core.settings.code import Code
from pipeline.core.settings.identity import decisive
from pipeline.core.settings.space import decoded
from pipeline.errors import InputError
from pipeline.model.model import Model
from pipeline.reports.commands import public
from pipeline.reports.tables import result_frame
from pipeline.selection.answer import Answer, Reproduction, answer, to_json
from pipeline.store.record import Record
from pipeline.store.store import Store
from pipeline.tracking.catalog import find, find_record

if TYPE_CHECKING:
    import pandas as pd
    import torch

    from pipeline.study.plan import Plan
    from pipeline.study.search import Progress


class Observer:
    """Hears how a sweep is going. This one says nothing."""

    def planned(self, plan: Plan) -> None:
        """The data has been read and every setting checked."""

    def progressed(self, progress: Progress) -> None:
        """A trial has finished."""


class Study:
    """A finished study in a store. `pipeline.sweep` and `pipeline.load` return one."""

    def __init__(
        self, record: Record, store: Store, codes: Mapping[str, Code], rule: Rule | None = None
    ) -> None:
        self.record, self.store, self.name = record, store, record.name
        self._codes, self._rule = codes, rule

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle refers to the store, and opens the study there again. It holds no secret."""
        where = self.store.folder, public(self.store.uri)
        return _reopen, (*where, self.name, self._codes, self._rule)

    def __repr__(self) -> str:
        from pipeline.reports.terminal import answer_text

        return answer_text(self.record.result, self.store, self._rule)

    def _with_files(self) -> Record:
        """The record. If a later sweep has replaced its files, this study takes on that result."""
        if self.record.folder and not self.record.folder.exists():
            now = find_record(self.store, self.name)
            old, new = (
                (r.result.fingerprint, decisive(r.result.settings)) for r in (self.record, now)
            )
            if old != new:
                raise InputError(f"Study {self.name} was deleted, and another study has its name.")
            self.record = now
            vars(self).pop("trials", None)
            vars(self).pop("_model", None)
        return self.record

    @property
    def result(self) -> Answer:
        """The answer as frozen dataclasses."""
        return answer(self.record.result, self._rule)

    @property
    def answer(self) -> dict[str, Any]:
        """All that `occam sweep --json` prints."""
        return to_json(self.result)

    @property
    def best(self) -> dict[str, Any]:
        """The winning `trial`, with its `params`, its stopping `step`, E_in, E_val and E_out."""
        return self.answer["best"]

    @property
    def params(self) -> dict[str, Any]:
        """The winner's settings."""
        return decoded(self.best["params"], self.record.result.goal.space)

    @property
    def final(self) -> dict[str, Any] | None:
        """The delivered model's E_out and E_val_corrected, with intervals; None without data."""
        return self.answer["final"]

    @cached_property
    @isolated()
    def trials(self) -> pd.DataFrame:
        """One row for each trial."""
        return result_frame(self._with_files().result)

    @cached_property
    @isolated()
    def _model(self) -> Model:
        model = self._with_files().model(self._codes.get("model"))
        if self.result.deliver == "winner" and self.result.delivered_trial != self.best["trial"]:
            raise InputError(
                f"Study {self.name} keeps the model of another trial than {self.best['trial']}. "
                "Load it again without a rule, or sweep with the rule that you want delivered."
            )
        return model

    def predict(self, rows: Any, keep: Any = (), interval: float | None = None) -> pd.DataFrame:
        """`prediction` for each raw row and, for classes, `probability_<label>`.

        `keep` names a column, or several, to copy. `interval=0.9` adds `low` and `high`.
        """
        frame, names = inputs.frame(rows), [keep] if isinstance(keep, str | int) else keep
        table = predict.on_every_core(self._model, frame, interval)
        return predict.with_kept(table, frame, [] if names is None else [*names])

    @isolated()
    def evaluate(
        self,
        rows: Any,
        y: Any = None,
        *,
        against: Study | None = None,
        interval: float | None = None,
    ) -> dict[str, Any]:
        """The delivered model's E_out and `metrics` on labelled rows, as `final` has them.

        `rows` is a frame or a file that holds the target, or else X with its `y`. `against` another
        study, it gives both under `studies`, and their `difference`.
        """
        from pipeline.executors.resources import available_cores
        from pipeline.learners.training import threads
        from pipeline.study.evaluate import difference, figures, tested

        given = inputs.labelled(rows, y, self._model.schema)
        with threads.using(available_cores()):
            sides = [
                tested(s.record.result, s._model, s._codes, given) for s in (self, against) if s
            ]
        found = [figures(side, interval) for side in sides]
        return {"studies": found, "difference": difference(*sides)} if against else found[0]

    @property
    def importance(self) -> dict[str, float]:
        """How much shuffling each column raises the validation loss, as a share of that loss."""
        return dict(self._model.importance)

    @isolated()
    def save_model(self, folder: str | Path) -> None:
        """Write the delivered model to a new folder, as an MLflow model that needs no Occam."""
        from pipeline.tracking.model import write_model

        if Path(folder).exists():
            raise InputError(f"{folder} exists. Name a new folder for the model.")
        if self._model.family["kind"] == "custom":
            raise InputError("A custom model needs your code. Save study.module() by torch.export.")
        write_model(self._model, Path(folder))

    def module(self) -> torch.nn.Module:
        """The delivered model in eval mode, from `encode(rows)` to values or log probabilities."""
        from pipeline.api.module import as_module

        return as_module(self._model)

    @property
    def columns(self) -> list[str]:
        """What the columns of `encode(rows)` hold."""
        return [slot for column in self._model.schema.columns for slot in column.slots]

    @property
    def classes(self) -> list[Any]:
        """The labels that the module's outputs stand for; none for regression."""
        return list(self._model.schema.classes)

    def encode(self, rows: Any) -> torch.Tensor:
        """[rows, columns] in float64: numbers, category codes (−1 if unseen), NaN if missing."""
        import torch

        from pipeline.model.matrix import raw_matrix

        return torch.tensor(raw_matrix(self._model.schema, inputs.frame(rows))).contiguous()

    def reproduce(self, *args: Any, **options: Any) -> dict[str, Any]:
        """`reproduction` as `occam reproduce --json` prints it."""
        return to_json(self.reproduction(*args, **options))

    @isolated()
    def reproduction(
        self,
        data: Any = None,
        target: Any = None,
        *,
        val: Any = None,
        test: Any = None,
        trial: int | None = None,
        workers: int | Literal["auto"] = "auto",
        observer: Observer | None = None,
    ) -> Reproduction:
        """Retrain the study, or one `trial`. `reproduced` in the result says if it agrees.

        A store keeps no rows, so hand in frames and arrays again, and files that have moved.
        """
        from pipeline.study.reproduce import rebuild, reproduce

        record = self._with_files()
        recorded = record.result.settings["data"]
        if data is None and recorded["kind"] == "table" and not recorded["path"]:
            raise InputError(
                f"Study {self.name} ran on data from Python, which the store does not keep. Hand "
                "it to study.reproduce(...) again, or save it and add data.path=FILE."
            )
        values, frames = inputs.read(data, target, val, test, recorded.get("target"))
        plan = rebuild(record.result, values | {"workers": workers}, frames, self._codes)
        header = find(self.store, self.name)[0].header
        return reproduce(record, header, plan, trial, (observer or Observer()).progressed)


@isolated()
def _reopen(
    folder: Path, uri: str, name: str, codes: Mapping[str, Code], rule: Rule | None
) -> Study:
    """Credentials come from the environment: MLFLOW_TRACKING_URI, PGPASSWORD and the like."""
    store = Store.at(folder, uri)
    with suppress(InputError):
        if public((given := Store.at(folder)).uri) == uri:
            store = given
    return Study(find_record(store, name), store, codes, rule)
