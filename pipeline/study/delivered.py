"""The delivered model: raw rows in, predictions out. It is stored as JSON and plain arrays."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pipeline.data.encoder import Encoder
from pipeline.data.schema import UNNAMED, Schema
from pipeline.errors import InputError
from pipeline.models.base import Recipe
from pipeline.objectives.losses import Objective, objective_for
from pipeline.settings.base import ByKind
from pipeline.settings.check import check, plain
from pipeline.settings.loss import Loss, Losses
from pipeline.settings.search import Stopping
from pipeline.settings.space import Params
from pipeline.split import Array, Sizes
from pipeline.study.intervals import Intervals
from pipeline.study.settings import Models
from pipeline.training.penalties import Penalties
from pipeline.trial import Weights

if TYPE_CHECKING:
    import pandas as pd

    from pipeline.data.notes import Review

FORMAT = 2  # of model.json
PLAIN = ("threshold", "importance", "never_negative")  # fields that it holds as they are
ROWS_AT_ONCE, CELLS_AT_ONCE = 8192, 2**24


@dataclass(frozen=True)
class _Stored:
    model: ByKind[Models]
    regularizer: ByKind[Penalties]
    loss: ByKind[Losses] = Loss()  # noqa: RUF009 (frozen)


@dataclass(frozen=True)
class Part:
    """One trial's models: one for each fold, or a closed form's one on D_t ∪ D_v."""

    params: Params
    weights: Weights
    share: float = 1.0  # of the ensemble


@dataclass(frozen=True)
class Delivered:
    recipe: Recipe
    schema: Schema
    encoders: list[Encoder]  # one for each fold
    parts: list[Part]
    loss: Loss = Loss()  # noqa: RUF009 (frozen)
    threshold: float | None = None  # the probability above which the second of two classes is given
    # For each column, how much the validation loss rises when it is shuffled, as a share of it.
    importance: dict[str, float] = field(default_factory=dict)
    never_negative: bool = False  # as the training targets were, and so are predictions
    intervals: Intervals | None = None

    @property
    def sizes(self) -> Sizes:
        first = self.encoders[0]
        return Sizes(
            len(first.layout),
            sum(f.reads == "number" for f in first.layout),
            len(self.schema.classes),
        )

    @property
    def objective(self) -> Objective:
        return objective_for(len(self.schema.classes), self.loss)

    def fold_outputs(self, part: Part, inputs: Sequence[Array]) -> Array:
        return self.recipe.learner.predict(part.params, part.weights, self.sizes, inputs)

    def encoded_members(self, inputs: Sequence[Array]) -> Array:
        """[folds, outputs, rows] from each fold's features: its ensemble of the parts."""
        each = np.array([self.fold_outputs(part, inputs) for part in self.parts])
        shares = np.array([part.share for part in self.parts])
        return self.objective.ensemble(each, shares) if len(each) > 1 else each[0]

    def members(self, matrix: Array) -> Array:
        """The same from `raw_matrix`."""
        dtype = self.parts[0].weights["weights"].dtype.name
        return self.encoded_members([encoder.transform(matrix, dtype) for encoder in self.encoders])

    def outputs(self, matrix: Array) -> Array:
        """[outputs, rows] from `raw_matrix`, before the objective's link."""
        parts = [np.zeros((len(self.schema.classes) or 1, 0))]
        step = min(
            ROWS_AT_ONCE, max(CELLS_AT_ONCE // len(self.encoders) // self.sizes.features, 64)
        )
        for start in range(0, len(matrix), step):
            with np.errstate(all="ignore"):  # `predict` names a row that overflows
                parts.append(self.objective.ensemble(self.members(matrix[start : start + step])))
        return floored(np.concatenate(parts, axis=1), self.never_negative)

    def ends(self, matrix: Array, predicted: Array, level: float) -> Array:
        """[low, high] for the rows of `raw_matrix`."""
        if not (isinstance(level, Real) and 0 < float(level) < 1):
            raise InputError(f"interval is a share between 0 and 1, such as 0.9; got {level!r}.")
        if self.schema.classes:
            raise InputError(
                f"Intervals are for numbers, and {self.schema.target!r} holds classes. Leave "
                "interval out: the probability columns say how sure each prediction is."
            )
        if self.intervals is None:
            raise InputError(
                "This study was stored without the residuals that intervals need. Sweep it again "
                "under another name=, or in another store."
            )
        return floored(self.intervals.around(matrix, predicted, level), self.never_negative)

    def predict(
        self, data: Any, interval: float | None = None, review: Review | None = None
    ) -> pd.DataFrame:
        """`prediction` for each raw row, with `probability_<label>` or `low` and `high`.

        Warnings about the rows are logged, and listed in the result's `attrs["notes"]`. For rows
        that come in pieces, they are left to the caller's `review`.
        """
        import pandas as pd

        from pipeline.data.columns import raw_matrix
        from pipeline.data.notes import Review

        frame = data
        if not isinstance(data, pd.DataFrame):
            frame = pd.DataFrame(data).rename_axis(columns=UNNAMED)
        matrix, classes = raw_matrix(self.schema, frame), self.schema.classes
        seen = review or Review(self.schema)
        seen.add(frame, matrix)
        notes, values = [] if review else seen.warn(), self.objective.link(self.outputs(matrix))
        if len(lost := np.flatnonzero(~np.isfinite(values).all(axis=0))):
            raise InputError(
                "The model gives no finite prediction for data row "
                f"{seen.rows - len(frame) + lost[0] + 1}, which may lie far outside the rows that "
                "it learnt from. Correct or empty its extreme cells."
            )
        columns = {"prediction": values[0]}
        if classes:
            labels = pd.Series(classes, dtype=object if len({*map(type, classes)}) > 1 else None)
            chosen = values.argmax(axis=0) if self.threshold is None else values[1] > self.threshold
            columns = {"prediction": labels.to_numpy()[chosen.astype(int)]}
            columns |= {f"probability_{c}": p for c, p in zip(classes, values, strict=True)}
        if interval is not None:
            columns["low"], columns["high"] = self.ends(matrix, values[0], interval)
        predictions = pd.DataFrame(columns, index=frame.index)
        predictions.attrs["notes"] = notes
        return predictions

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        groups = {"model": self.recipe.model, "regularizer": self.recipe.regularizer}
        described = {
            "format": FORMAT,
            "recipe": {key: plain(group) for key, group in (groups | {"loss": self.loss}).items()},
            "parts": [{"params": part.params, "share": part.share} for part in self.parts],
            "schema": self.schema.to_json(),
            "encoders": [encoder.to_json() for encoder in self.encoders],
            "intervals": self.intervals and self.intervals.to_json(),
            **{key: getattr(self, key) for key in PLAIN},
        }
        (folder / "model.json").write_text(json.dumps(described))
        arrays = {
            f"{i}.{k}": v for i, part in enumerate(self.parts) for k, v in part.weights.items()
        }
        np.savez(folder / "weights.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        described = json.loads((folder / "model.json").read_text())
        if described["format"] > FORMAT:
            raise InputError(f"The model is stored in format {described['format']}. Upgrade Occam.")
        with np.load(folder / "weights.npz", allow_pickle=False) as file:
            arrays = dict(file)
        if described["format"] == 1:  # which delivered one trial
            described["parts"] = [{"params": described["params"]}]
            arrays = {f"0.{key}": values for key, values in arrays.items()}
        parts = [Part(**part, weights={}) for part in described["parts"]]
        for name, values in arrays.items():
            place, _, key = name.partition(".")
            parts[int(place)].weights[key] = values
        groups = described["recipe"].keys() & _Stored.__annotations__
        stored = check(_Stored, {key: described["recipe"][key] for key in groups})
        intervals = described.get("intervals")
        return cls(
            Recipe(stored.model, stored.regularizer, Stopping()),
            Schema.from_json(described["schema"]),
            [Encoder.from_json(encoder) for encoder in described["encoders"]],
            parts,
            stored.loss,
            intervals=intervals and Intervals.from_json(intervals),
            **{key: described[key] for key in PLAIN if key in described},
        )


def floored(values: Any, never_negative: bool) -> Any:
    """An array or a tensor, before or after the link, which keeps 0 where it is."""
    return values.clip(0, None) if never_negative else values


def _load_pyfunc(path: str) -> Delivered:
    """Stored models that bring no code name this module as their loader, so it must stay."""
    return Delivered.load(Path(path))
