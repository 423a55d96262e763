"""The few lines that tell users how their table was read."""

from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.data.columns import is_named_id
from pipeline.data.schema import Column, Schema
from pipeline.split import Array, Task

LEAK_ROWS = 5000
SHOWN = 12


def describe(
    schema: Schema, left_out: Mapping[str, str], x: Array, y: Array, task: Task
) -> list[str]:
    """One line for the target, one for each kind of column, and any warning."""
    target = f"Target {schema.target!r}: {task}"
    if schema.classes:
        target += f" ({_listed([str(label) for label in schema.classes])})"
    elif len(values := np.unique(y)) <= min(20, len(y) / 5):
        target += f" on {len(values)} distinct values (data.task=multiclass makes them classes)"
    lines = [f"{target}."]
    for kind in ("numeric", "boolean", "categorical", "date"):
        if shown := [_shown(column) for column in schema.columns if column.kind == kind]:
            lines.append(f"{kind.capitalize()}: {_listed(shown)}.")
    if left_out:
        lines.append(f"Left out: {_listed([f'{name} ({why})' for name, why in left_out.items()])}.")
    if ids := [c.name for c in schema.columns if c.levels and is_named_id(c.name)]:
        lines.append(f"If new rows will have new values of {ids[0]!r}, set validation.group to it.")
    slots = {column.name: x[:, slot] for column, slot in schema.first_slots()}
    gaps = {name: int(np.isnan(values).sum()) for name, values in slots.items()}
    if shown := [f"{name} ({count:,})" for name, count in gaps.items() if count]:
        lines.append(f"Missing cells, filled in and flagged: {_listed(shown)}.")
    if len(slots) > 1 and len(y) >= 20:
        rows = np.random.default_rng(0).permutation(len(y))[:LEAK_ROWS]
        ranks = y[rows] if schema.classes else np.searchsorted(np.sort(y[rows]), y[rows])
        lines += [
            f"Warning: {name!r} alone all but gives away the target. If it is not known at "
            "prediction time, leave it out with data.drop."
            for name, values in slots.items()
            if _gives_away(values[rows], ranks, bool(schema.classes))
        ][:SHOWN]
    return lines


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
        count = len(column.levels)
        return f"{column.name} ({count} level{'' if count == 1 else 's'})"
    if column.day_first is not None:
        return f"{column.name} ({'day' if column.day_first else 'month'} first)"
    return column.name


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - SHOWN:,} more" if len(items) > SHOWN else ""
    return ", ".join(items[:SHOWN]) + more
