"""Raw rows in, predictions out. The model is stored as JSON and plain arrays."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from . import Array, Weights
from .encoder import Encoder
from .errors import InputError
from .intervals import Intervals
from .links import LINKS, Factors, Link, decide
from .predictors import Predictor
from .schema import Schema, with_tuples

if TYPE_CHECKING:
    import pandas as pd

    from .review import Review

FORMAT = 3  # of model.json
# Stored as they are.
PLAIN = ("link_name", "family", "factors", "importance", "never_negative", "temperature")
ROWS_AT_ONCE, CELLS_AT_ONCE = 8192, 2**24
OUTPUT_CELLS = 16  # that each class's output takes, in copies and on the way to a probability


@dataclass(frozen=True)
class Member:
    """One run's trained models: one for each fold, or a closed form's one on D_t ∪ D_v."""

    params: dict[str, Any]
    predictor: Predictor
    weights: Weights
    share: float = 1.0  # of the ensemble
    baseline: str | None = None  # linear or boosting, if it is no trial of the study's
    # The start and the end of those that it reads, as the encoders may give them in two scalings.
    features: tuple[int, int | None] = (0, None)


@dataclass(frozen=True)
class Model:
    schema: Schema
    encoders: list[Encoder]  # one for each fold
    members: list[Member]
    link_name: str
    family: dict[str, Any] = field(default_factory=dict)  # the settings under `model`
    factors: Factors = None  # a row gets the class with the greatest probability times its factor
    # For each column, how much the validation loss rises when it is shuffled, as a share of it.
    importance: dict[str, float] = field(default_factory=dict)
    never_negative: bool = False  # no training target was negative, so predictions stop at 0
    intervals: Intervals | None = None
    temperature: float = 1.0  # that the classes' log probabilities are divided by

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    def combined(self, each: Array) -> Array:
        """The ensemble's outputs, from those of its members along the first axis."""
        shares = np.array([member.share for member in self.members])
        return self.link.ensemble(each, shares) if len(each) > 1 else each[0]

    def tempered(self, outputs: Array) -> Array:
        same = self.temperature == 1
        return outputs if same else self.link.ensemble(outputs[None] / self.temperature)

    def floored(self, values: Array) -> Array:
        """Clips at 0 if `never_negative`. A link maps 0 to 0, so this may come before it."""
        return values.clip(0, None) if self.never_negative else values

    def encode(self, matrix: Array) -> list[Array]:
        """Each fold's [rows, features], from `raw_matrix`."""
        dtype = self.members[0].weights["weights"].dtype.name
        return [encoder.transform(matrix, dtype) for encoder in self.encoders]

    def fold_outputs(self, inputs: Sequence[Array]) -> Array:
        """[folds, outputs, rows], from each fold's features."""
        each = [
            m.predictor.outputs(m.weights, [x[:, slice(*m.features)] for x in inputs], self.link)
            for m in self.members
        ]
        return self.combined(np.array(each))

    def in_pieces(self, matrix: Array) -> Iterator[Array]:
        """`fold_outputs` for the rows of `raw_matrix`, as many at a time as take little memory."""
        outputs = OUTPUT_CELLS * len(self.schema.classes) * len(self.members)
        cells = sum(len(encoder.layout) + outputs for encoder in self.encoders)
        step = min(ROWS_AT_ONCE, max(CELLS_AT_ONCE // cells, 64))
        for start in range(0, len(matrix), step):
            yield self.fold_outputs(self.encode(matrix[start : start + step]))

    def outputs(self, matrix: Array) -> Array:
        """[outputs, rows] from `raw_matrix`, before the link."""
        none = np.zeros((len(self.schema.classes) or 1, 0))
        with np.errstate(all="ignore"):  # `predict` names a row that overflows
            pieces = [self.tempered(self.link.ensemble(f)) for f in self.in_pieces(matrix)]
        return self.floored(np.concatenate([none, *pieces], axis=1))

    def values(self, outputs: Array) -> Array:
        """[1, rows] in the target's unit, or [classes, rows] of probabilities."""
        return self.link.link(outputs)

    def decisions(self, outputs: Array) -> Array:
        """Each row's prediction: a number, or the index of a class."""
        return decide(outputs, self.factors) if self.schema.classes else self.values(outputs)[0]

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
        return self.floored(self.intervals.around(matrix, predicted, level))

    def predict(
        self, data: Any, interval: float | None = None, review: Review | None = None
    ) -> pd.DataFrame:
        """`prediction` for each raw row, with `probability_<label>` or `low` and `high`.

        Warnings about the rows are logged, and listed in the result's `attrs["notes"]`. For rows
        that come in pieces, they are left to the caller's `review`.
        """
        import pandas as pd  # slow to import, and a sweep of synthetic data never needs it

        from .matrix import as_frame, raw_matrix
        from .review import Review

        frame = as_frame(data)
        matrix, classes = raw_matrix(self.schema, frame), self.schema.classes
        seen = review or Review(self.schema)
        seen.add(frame, matrix)
        notes, outputs = [] if review else seen.warn(), self.outputs(matrix)
        values = self.values(outputs)
        if len(lost := np.flatnonzero(~np.isfinite(values).all(axis=0))):
            raise InputError(
                "The model gives no finite prediction for data row "
                f"{seen.rows - len(frame) + lost[0] + 1}, which may lie far outside the rows that "
                "it learnt from. Correct or empty its extreme cells."
            )
        columns = {"prediction": self.decisions(outputs)}
        if classes:
            labels = pd.Series(classes, dtype=object if len({*map(type, classes)}) > 1 else None)
            columns["prediction"] = labels.to_numpy()[columns["prediction"]]
            columns |= {f"probability_{c}": p for c, p in zip(classes, values, strict=True)}
        if interval is not None:
            columns["low"], columns["high"] = self.ends(matrix, values[0], interval)
        predictions = pd.DataFrame(columns, index=frame.index)
        predictions.attrs["notes"] = notes
        return predictions

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        described = {
            "format": FORMAT,
            "members": [
                {k: v for k, v in vars(m).items() if k != "weights"}
                | {"predictor": m.predictor.to_json()}
                for m in self.members
            ],
            "schema": asdict(self.schema),
            "encoders": [asdict(encoder) for encoder in self.encoders],
            "intervals": self.intervals and asdict(self.intervals),
            **{key: getattr(self, key) for key in PLAIN},
        }
        (folder / "model.json").write_text(json.dumps(described))
        arrays = {f"{i}.{k}": v for i, m in enumerate(self.members) for k, v in m.weights.items()}
        np.savez(folder / "weights.npz", allow_pickle=False, **arrays)

    @classmethod
    def from_stored(cls, described: dict[str, Any], arrays: dict[str, Array]) -> Self:
        """From what `read` gives."""
        members = []
        for stored in map(with_tuples, described["members"]):
            stored |= {"predictor": Predictor.from_json(stored["predictor"]), "weights": {}}
            members.append(Member(**stored))
        for name, values in arrays.items():
            place, _, key = name.partition(".")
            members[int(place)].weights[key] = values
        intervals = described.get("intervals")
        return cls(
            Schema.from_json(described["schema"]),
            [Encoder.from_json(encoder) for encoder in described["encoders"]],
            members,
            intervals=intervals and Intervals.from_json(intervals),
            **with_tuples({key: described[key] for key in PLAIN if key in described}),
        )


def read(folder: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """The contents of the two files that `Model.save` writes."""
    described = json.loads((folder / "model.json").read_text())
    if described["format"] > FORMAT:
        raise InputError(f"The model is stored in format {described['format']}. Upgrade Occam.")
    with np.load(folder / "weights.npz", allow_pickle=False) as file:
        return described, dict(file)
