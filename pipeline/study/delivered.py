"""The delivered model: raw rows in, predictions out. It is stored as JSON and plain arrays."""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.data.dataset import Encoder, Schema
from pipeline.errors import InputError
from pipeline.models.base import Recipe
from pipeline.objectives.losses import Objective, objective_for
from pipeline.settings.base import ByKind
from pipeline.settings.check import check, plain
from pipeline.settings.loss import Loss
from pipeline.settings.search import Stopping
from pipeline.settings.space import Params
from pipeline.split import Array, Sizes
from pipeline.study.settings import Models
from pipeline.tracking.store import FORMAT, check_format
from pipeline.training.penalties import Penalties
from pipeline.trial import Weights

if TYPE_CHECKING:
    import pandas as pd

ROWS_AT_ONCE = 8192
REQUIREMENTS = ("numba", "numpy", "pandas", "pydantic")  # and Occam, which no index serves


@dataclass(frozen=True)
class _Stored:
    model: ByKind[Models]
    regularizer: ByKind[Penalties]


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

    def members(self, matrix: Array) -> Array:
        """[folds, outputs, rows] from `raw_matrix`: each fold's ensemble of the parts."""
        dtype, learner = self.parts[0].weights["weights"].dtype.name, self.recipe.learner
        inputs = [encoder.transform(matrix, dtype) for encoder in self.encoders]
        each = np.array(
            [learner.predict(p.params, p.weights, self.sizes, inputs) for p in self.parts]
        )
        shares = np.array([part.share for part in self.parts])
        return self.objective.ensemble(each, shares) if len(each) > 1 else each[0]

    def outputs(self, matrix: Array) -> Array:
        """[outputs, rows] from `raw_matrix`: values, or log probabilities."""
        parts = [np.zeros((len(self.schema.classes) or 1, 0))]
        for start in range(0, len(matrix), ROWS_AT_ONCE):
            with np.errstate(all="ignore"):  # `predict` names a row that overflows
                members = self.members(matrix[start : start + ROWS_AT_ONCE])
                parts.append(self.objective.ensemble(members))
        return np.concatenate(parts, axis=1)

    def predict(self, data: Any, params: Any = None) -> pd.DataFrame:
        """`prediction` for each raw row and, for classes, `probability_<label>`.

        This is also the interface of an MLflow pyfunc model, which passes `params`.
        Warnings about the rows are logged, and listed in the result's `attrs["notes"]`.
        """
        import pandas as pd

        from pipeline.data.columns import raw_matrix
        from pipeline.data.notes import review
        from pipeline.data.schema import UNNAMED

        frame, classes = data, self.schema.classes
        if not isinstance(data, pd.DataFrame):
            frame = pd.DataFrame(data).rename_axis(columns=UNNAMED)
        matrix = raw_matrix(self.schema, frame)
        notes, outputs = review(self.schema, frame, matrix), self.outputs(matrix)
        values = self.objective.link(outputs)
        if len(lost := np.flatnonzero(~np.isfinite(values).all(axis=0))):
            raise InputError(
                f"The model gives no finite prediction for data row {lost[0] + 1}, which may lie "
                "far outside the rows that it learnt from. Correct or empty its extreme cells."
            )
        columns = {"prediction": outputs[0]}
        if classes:
            labels = pd.Series(classes, dtype=object if len({*map(type, classes)}) > 1 else None)
            columns = {"prediction": labels.to_numpy()[outputs.argmax(axis=0)]}
            columns |= {f"probability_{c}": p for c, p in zip(classes, values, strict=True)}
        for note in notes:
            logging.getLogger(__name__).warning("%s", note)
        predictions = pd.DataFrame(columns, index=frame.index)
        predictions.attrs["notes"] = notes
        return predictions

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        described = {
            "format": FORMAT,
            "recipe": {key: plain(getattr(self.recipe, key)) for key in ("model", "regularizer")},
            "parts": [{"params": part.params, "share": part.share} for part in self.parts],
            "schema": self.schema.to_json(),
            "encoders": [encoder.to_json() for encoder in self.encoders],
        }
        (folder / "model.json").write_text(json.dumps(described))
        arrays = {
            f"{i}.{k}": v for i, part in enumerate(self.parts) for k, v in part.weights.items()
        }
        np.savez(folder / "weights.npz", allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path) -> Delivered:
        described = json.loads((folder / "model.json").read_text())
        check_format(described["format"], str(folder))
        with np.load(folder / "weights.npz", allow_pickle=False) as file:
            arrays = dict(file)
        if described["format"] == 1:  # which delivered one trial
            described["parts"] = [{"params": described["params"]}]
            arrays = {f"0.{key}": values for key, values in arrays.items()}
        parts = [Part(**part, weights={}) for part in described["parts"]]
        for name, values in arrays.items():
            place, _, key = name.partition(".")
            parts[int(place)].weights[key] = values
        stored = check(_Stored, {key: described["recipe"][key] for key in ("model", "regularizer")})
        return cls(
            Recipe(stored.model, stored.regularizer, Stopping()),
            Schema.from_json(described["schema"]),
            [Encoder.from_json(encoder) for encoder in described["encoders"]],
            parts,
        )


def _load_pyfunc(path: str) -> Delivered:
    """What `mlflow.pyfunc.load_model` calls. Stored models name this module, so it must stay."""
    return Delivered.load(Path(path))
