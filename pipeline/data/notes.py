"""The few lines that tell users how their rows were read."""

from collections.abc import Mapping
from typing import get_args

import numpy as np

from pipeline.data.columns import ID_NAME
from pipeline.data.sample import Task
from pipeline.model import Array
from pipeline.model.review import SHOWN, listed
from pipeline.model.schema import Column, Kind, Schema

LEAK_ROWS = 5000


def describe(schema: Schema, why: Mapping[str, str], x: Array, y: Array, task: Task) -> list[str]:
    """A line for the target and each kind of column, `why` others are left out, and warnings."""
    target, classes = f"Target {schema.target!r}: {task}", bool(schema.classes)
    if classes:
        target += f" ({listed([str(label) for label in schema.classes])})"
    elif len(values := np.unique(y)) <= min(20, len(y) / 5):
        target += f" on {len(values)} distinct values (data.task=multiclass makes them classes)"
    slots = {column.name: x[:, slot] for column, slot in schema.first_slots()}
    gaps = [f"{name} ({n:,})" for name, values in slots.items() if (n := np.isnan(values).sum())]
    lists = {k.title(): [_shown(c) for c in schema.columns if c.kind == k] for k in get_args(Kind)}
    lists["Left out"] = [f"{name} ({why[name]})" for name in why if why[name] != "constant"]
    lists["Left out as constant"] = [name for name in why if why[name] == "constant"]
    lists["Missing cells, filled in and flagged"] = gaps
    lines = [f"{target}.", *(f"{key}: {listed(items)}." for key, items in lists.items() if items)]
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
            leaks = [f"the target is an exact sum of multiples of {listed(terms)}"]
        advice = "Use data.drop for an input that is not known at prediction time."
        lines += [f"Warning: {leak}. {advice}" for leak in leaks]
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
    if column.is_spelt:
        count, noun = (len(column.words), "word") if column.words else (len(column.levels), "level")
        return f"{column.name} ({count} {noun}{'s' * (count != 1)})"
    order = {True: " (day first)", False: " (month first)", None: ""}
    return column.name + order[column.day_first]
