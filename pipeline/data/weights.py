"""How much each of a table's rows counts: by a column, or so that the classes count alike."""

import numpy as np
import pandas as pd

from pipeline.data.reader import Reader
from pipeline.errors import InputError
from pipeline.model import Array, cells
from pipeline.model.schema import position_of


class Weights:
    """`setting` is data.weight. A column that it names is taken out of the reader's inputs."""

    def __init__(self, setting: str | None, reader: Reader) -> None:
        self._reader, self._column, names = reader, None, reader.names
        self.balanced = setting == "balanced" and setting not in names
        if setting is not None and not self.balanced:
            self._column = name = names[position_of(setting, names, "data.weight", "column")]
            if name == reader.target:
                raise InputError(f"data.weight and data.target are both {name!r}. Change one.")
            if name not in reader.forced:
                reader.dropped[name] = "the weight"

    def counted(self, frame: pd.DataFrame, what: str) -> tuple[pd.DataFrame, Array]:
        """The rows that have a target and a weight above 0, and the column's values for them."""
        frame, name = self._reader.labelled(frame, what), self._column
        if name is None or frame.empty:
            return frame, np.ones(len(frame))
        try:
            values = cells.numbers(self._reader.column(frame, name), self._reader.missing)
        except InputError as error:
            raise InputError(f"data.weight: {error}") from error
        for fault, rows in {"missing": np.isnan(values), "negative": values < 0}.items():
            if rows.any():
                found = f"{name!r} is {fault} in {rows.sum():,} of the {what}"
                raise InputError(f"data.weight: {found}. Give every row a weight of 0 or more.")
        if not (kept := values > 0).any():
            raise InputError(f"data.weight: {name!r} is 0 in all the {what}. Some must count.")
        if kept.all():
            return frame, values
        self._reader.notes.append(f"Dropped {(~kept).sum():,} of the {what} for a weight of 0.")
        return frame[kept], values[kept]

    def scaled(self, y: Array, values: Array, training: int, classes: bool) -> Array | None:
        """Every row's weight, such that the first `training` rows alone set a mean of 1."""
        if self.balanced:
            if not classes:
                raise InputError(
                    "data.weight=balanced is for classes, and the target holds numbers. Name a "
                    "column of weights, or add data.task=multiclass."
                )
            index = y.astype(np.intp)
            values = 1 / np.bincount(index[:training], minlength=index.max() + 1).clip(1)[index]
        elif self._column is None:
            return None
        values = values / values[:training].mean()
        if (
            not self.balanced
            and (worth := training / np.mean(values[:training] ** 2)) < training / 10
        ):
            self._reader.notes.append(
                f"Warning: the weights are so uneven that the rows count as about {worth:,.0f}. "
                "The errors' intervals may be far too narrow."
            )
        return values
