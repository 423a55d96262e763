"""The few lines that tell users how their rows were read."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import get_args

import numpy as np
import pandas as pd

from pipeline.data import dates
from pipeline.data.cells import distinct
from pipeline.data.columns import ID_NAME
from pipeline.data.schema import UNSEEN, Column, Kind, Schema, select
from pipeline.errors import InputError
from pipeline.split import Array, Task

LEAK_ROWS = 5000
SHOWN = 12
MOST_COUNTED = 10_000  # of a column's unseen values


def describe(schema: Schema, why: Mapping[str, str], x: Array, y: Array, task: Task) -> list[str]:
    """A line for the target and each kind of column, `why` others are left out, and warnings."""
    target, classes = f"Target {schema.target!r}: {task}", bool(schema.classes)
    if classes:
        target += f" ({_listed([str(label) for label in schema.classes])})"
    elif len(values := np.unique(y)) <= min(20, len(y) / 5):
        target += f" on {len(values)} distinct values (data.task=multiclass makes them classes)"
    slots = {column.name: x[:, slot] for column, slot in schema.first_slots()}
    gaps = [f"{name} ({n:,})" for name, values in slots.items() if (n := np.isnan(values).sum())]
    lists = {k.title(): [_shown(c) for c in schema.columns if c.kind == k] for k in get_args(Kind)}
    lists["Left out"] = [f"{name} ({why[name]})" for name in why if why[name] != "constant"]
    lists["Left out as constant"] = [name for name in why if why[name] == "constant"]
    lists["Missing cells, filled in and flagged"] = gaps
    lines = [f"{target}.", *(f"{key}: {_listed(items)}." for key, items in lists.items() if items)]
    if ids := [c.name for c in schema.columns if c.levels and ID_NAME.fullmatch(c.name)]:
        lines.append(f"If new rows will have new values of {ids[0]!r}, set validation.group to it.")
    rows = np.random.default_rng(0).permutation(len(y))[:LEAK_ROWS]
    slots, y = {name: values[rows] for name, values in slots.items()}, y[rows]
    numeric = {c.name: slots[c.name] for c in schema.columns if c.kind == "numeric"}
    marks = {name: _sentinel(values) for name, values in ({schema.target: y} | numeric).items()}
    for name in [name for name in marks if marks[name]][:SHOWN]:
        advice = f"If that means missing, set data.missing=[{marks[name]:g}]."
        lines.append(f"Warning: {name!r} is often {marks[name]:g}, far from the rest. {advice}")
    if len(slots) > 1 and len(y) >= 20:
        ranks = y if classes else np.searchsorted(np.sort(y), y)
        alone = [name for name, values in slots.items() if _gives_away(values, ranks, classes)]
        leaks = [f"{name!r} alone all but gives away the target" for name in alone[:SHOWN]]
        if not alone and (terms := _linear_terms(numeric, y)):
            leaks = [f"the target is an exact sum of multiples of {_listed(terms)}"]
        advice = "Use data.drop for an input that is not known at prediction time."
        lines += [f"Warning: {leak}. {advice}" for leak in leaks]
    return lines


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
            low, high = column.span or (-np.inf, np.inf)
            if not np.isnan(values).all():
                self._filled.add(name)
            if column.rare is not None and (unseen := values == UNSEEN).any():
                self._unseen[name] += int(unseen.sum())
                if len(self._values[name]) < MOST_COUNTED:
                    self._values[name] |= dict.fromkeys(given()[name][unseen].astype("str"))
            elif (far := (values < 2 * low - high) | (values > 2 * high - low)).any():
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
        """Logs the warnings, and returns them. Refuses a column that is mostly unseen."""
        lines = []
        for column in self.schema.columns if self.rows else ():
            name, place = column.name, f"Column {column.name!r}"
            if name not in self._filled:
                lines.append(f"{place} is empty, so the predictions do without it.")
            elif unseen := self._unseen[name]:
                shown = _listed([repr(cell[:40]) for cell in self._values[name]])
                place += f" has unseen values in {unseen:,} of {self.rows:,} rows: {shown}"
                if 2 * unseen > self.rows > 1:
                    known = f"The model knows: {_listed(column.levels or ('yes', 'no'))}"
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
        for line in lines:
            logging.getLogger(__name__).warning("%s", line)
        return lines


def _sentinel(values: Array) -> float:
    """An extreme value, such as −999, that is common and far from all the others; or else 0."""
    found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for end, rest in ((0, found[1:]), (-1, found[:-1])) if len(found) > 10 else ():
        gap = np.abs(rest - found[end]).min()
        far = gap > np.ptp(rest) or (found[end] <= -1 and rest[0] >= 0)
        if far and counts[end] > max(2, len(values) / 100):
            return float(found[end])
    return 0.0


def _linear_terms(inputs: Mapping[str, Array], y: Array) -> list[str]:
    """The inputs of which `y` is an exact linear function. Wide tables are not checked."""
    inputs = {name: v for name, v in inputs.items() if np.isfinite(v).all() and np.ptp(v) > 0}
    if not 1 < len(inputs) <= min(200, len(y) / 2) or np.ptp(y) == 0:
        return []
    z = np.column_stack([(v - v.mean()) / np.ptp(v) for v in (*inputs.values(), y)])
    weights = np.linalg.lstsq(z[:, :-1], z[:, -1])[0]
    exact = np.abs(z[:, :-1] @ weights - z[:, -1]).max() < 1e-9
    return [name for name, w in zip(inputs, weights, strict=True) if exact and abs(w) > 1e-6]


def _gives_away(values: Array, y: Array, classes: bool) -> bool:
    """Whether sorting the shuffled rows by `values` makes `y` nearly as smooth as can be."""

    def roughness(ordered: Array) -> float:
        steps = np.diff(ordered).astype(np.float64)
        return float(np.sum(steps != 0 if classes else steps**2))

    least, shuffled = roughness(np.sort(y)), roughness(y)
    excess = roughness(y[np.argsort(values, kind="stable")]) - least
    slack = 0.05 * (shuffled - least) + least - 1 if classes else 0.005 * (shuffled - least)
    return shuffled > 3 * least and excess <= slack


def _shown(column: Column) -> str:
    if column.kind == "categorical":
        return f"{column.name} ({len(column.levels)} level{'s' * (len(column.levels) != 1)})"
    order = {True: " (day first)", False: " (month first)", None: ""}
    return column.name + order[column.day_first]


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - SHOWN:,} more" if len(items) > SHOWN else ""
    return ", ".join(items[:SHOWN]) + more
