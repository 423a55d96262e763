"""Warnings about rows that the model was not trained for."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from . import Array, dates
from .cells import distinct
from .errors import InputError
from .schema import UNSEEN, Column, Schema, select

SHOWN = 12
MOST_COUNTED = 10_000  # of a column's unseen values


class Review:
    """Warnings on rows to predict for, which may come in pieces."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.rows, self._blank, self._first_blank = schema, 0, 0, 0
        self._filled: set[str] = set()
        self._unseen: Counter[str] = Counter()
        self._values: dict[str, dict[str, None]] = defaultdict(dict)  # that were unseen
        self._far: dict[str, str] = {}
        self._day_first: dict[str, bool] = {}

    def add(self, frame: pd.DataFrame, x: Array) -> None:
        """The next rows, with their raw matrix."""
        schema, first = self.schema, self.rows + 1
        given = cache(lambda: select(frame, schema.inputs, schema.names, schema.target))
        for column, slot in schema.first_slots():
            values, name = x[:, slot], column.name
            if not np.isnan(values).all():
                self._filled.add(name)
            if (unseen := _unseen(column, values)).any():
                self._unseen[name] += int(unseen.sum())
                if len(self._values[name]) < MOST_COUNTED:
                    self._values[name] |= dict.fromkeys(given()[name][unseen].astype("str"))
            elif (far := _far(column, values)).any():
                self._far.setdefault(name, f"row {first + far.argmax()} holds {values[far][0]:g}")
            elif column.kind == "date" and not dates.is_iso(given()[name]):
                texts = distinct(given()[name], schema.missing, ())[1]
                order = dates.day_order(texts, name, column.day_first)
                if order is not None and self._day_first.setdefault(name, order) != order:
                    raise InputError(f"Column {name!r} holds {dates.CLASH}. Write them YYYY-MM-DD.")
        if (blank := np.isnan(x).all(axis=1)).any():
            self._first_blank = self._first_blank or first + int(blank.argmax())
            self._blank += int(blank.sum())
        self.rows += len(x)

    def warn(self) -> list[str]:
        """Logs the warnings, and returns them."""
        for line in (lines := self.lines()):
            logging.getLogger(__name__).warning("%s", line)
        return lines

    def lines(self) -> list[str]:
        """The warnings. Refuses a column that is mostly unseen."""
        lines = []
        for column in self.schema.columns if self.rows else ():
            name, place = column.name, f"Column {column.name!r}"
            if name not in self._filled:
                lines.append(f"{place} is empty, so the predictions do without it.")
            elif unseen := self._unseen[name]:
                shown = listed([repr(cell[:40]) for cell in self._values[name]])
                place += f" has unseen values in {unseen:,} of {self.rows:,} rows: {shown}"
                if 2 * unseen > self.rows > 1:
                    known = f"The model knows: {listed(column.levels or ('yes', 'no'))}"
                    raise InputError(f"{place}. {known}. Correct or empty the cells.")
                lines.append(f"{place}. They count as an average level.")
            elif name in self._far:
                span = "{:g} to {:g}".format(*column.span)
                lines.append(
                    f"{place} is far outside its training range, {span}: data {self._far[name]}."
                )
        if self._blank:
            lines.append(
                f"{self._blank:,} row(s) have no input, such as data row {self._first_blank}."
            )
        return lines


def listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - SHOWN:,} more" if len(items) > SHOWN else ""
    return ", ".join(items[:SHOWN]) + more


def doubts(schema: Schema, x: Array) -> list[str]:
    """For each row of a raw matrix, why the model was not trained for it, or ""."""
    said: list[list[str]] = [["no input"] * blank for blank in np.isnan(x).all(axis=1).tolist()]
    for column, slot in schema.first_slots():
        for row in np.flatnonzero(_unseen(column, x[:, slot]) | _far(column, x[:, slot])):
            said[row].append(f"unseen {column.name}")
    return [", ".join(reasons) for reasons in said]


def _unseen(column: Column, values: Array) -> Array:
    return (values == UNSEEN) & (column.rare is not None)


def _far(column: Column, values: Array) -> Array:
    low, high = column.span or (-np.inf, np.inf)
    return (values < 2 * low - high) | (values > 2 * high - low)
