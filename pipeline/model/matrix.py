"""From a table's cells to the raw matrix, as a schema says. Nothing is inferred here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from . import Array, cells, dates, words
from .schema import UNNAMED, UNSEEN, Column, Schema, select


def column_values(series: pd.Series, column: Column, missing: Sequence[str]) -> Array:
    """[rows, len(column.slots)] of the raw matrix."""
    if column.kind == "text":
        return words.indicators(series, column.words, missing)
    if column.kind == "date":
        days = dates.days(series, column.day_first, missing)
        return np.column_stack([dates.part(days, name) for name in column.parts])
    if column.kind == "categorical":
        known: dict[str, float] = dict.fromkeys(column.rare or (), len(column.levels))
        known |= {level: code for code, level in enumerate(column.levels)}
    elif column.rare is not None:
        known = cells.TRUTH | dict.fromkeys(cells.NO_NUMBER, np.nan)
    else:
        return cells.numbers(series, missing, column)[:, None]
    codes, texts = cells.distinct(series, missing, column.literal)
    other = len(column.levels) if column.rare is None else UNSEEN
    return cells.per_row([known.get(text, other) for text in texts], codes)[:, None]


def as_frame(rows: Any) -> pd.DataFrame:
    """The columns of an array go by position."""
    return (
        rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).rename_axis(columns=UNNAMED)
    )


def raw_matrix(schema: Schema, frame: pd.DataFrame) -> Array:
    """[rows, slots] from a frame that holds the inputs by name, or unnamed and in order."""
    frame = select(frame, schema.inputs, schema.names, schema.target)
    frame.attrs = frame.attrs | {"decimal": frame.attrs.get("decimal") or schema.decimal}
    matrix = np.empty((len(frame), sum(len(c.slots) for c in schema.columns)), order="F")
    for column, start in schema.first_slots():
        values = column_values(frame[column.name], column, schema.missing)
        matrix[:, start : start + values.shape[1]] = values
    return matrix
