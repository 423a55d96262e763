"""The caller's frames, arrays, files and names, as settings and frames."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.errors import InputError
from pipeline.model.schema import UNNAMED, Schema, select

if TYPE_CHECKING:
    import pandas as pd

PATH_KEYS = {"data": "data.path", "val": "data.val_path", "test": "data.test_path"}


def overrides(settings: Mapping[str, Any] | Sequence[str]) -> tuple[list[str], Mapping[str, Any]]:
    if isinstance(settings, Mapping):
        return [], settings
    return shlex.split(settings) if isinstance(settings, str) else list(settings), {}


def read(
    data: Any, target: Any, val: Any, test: Any, recorded: str | None = None
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """The settings that these arguments stand for, and their frames.

    `recorded` is the target's name in a study that is being given its data again.
    """
    if isinstance(data, list | tuple) and any(isinstance(w, str) and "=" in w for w in data):
        raise InputError("Overrides go under settings, as in sweep(settings=['trials=8']).")
    parts = {"data": data, "val": val, "test": test}
    parts = {role: part for role, part in parts.items() if part is not None}
    named = isinstance(data, str) and data.isidentifier() and not os.path.isfile(data)
    values: dict[str, Any] = {}
    if named or callable(data) or isinstance(data, Mapping):
        values["data"] = parts.pop("data")
    elif data is not None:
        values["data"] = "table"
    if isinstance(target, str | int | np.integer):
        values["data.target"] = recorded = str(target)
    elif target is not None:
        if "data" not in parts or isinstance(data, str | PathLike):
            raise InputError("y needs its X as an array or a DataFrame. For a file, name a column.")
        parts["data"] = data, target
    frames: dict[str, pd.DataFrame] = {}
    for role, part in parts.items():
        if isinstance(part, str | PathLike):
            values[PATH_KEYS[role]] = fspath(part)
        elif isinstance(part, tuple) and len(part) == 2:
            frames[role], recorded = _joined(*part, role, recorded, frames.get("data"))
            values.setdefault("data.target", recorded)
        else:
            frames[role] = frame(part)
    return values, frames


def labelled(rows: Any, y: Any, schema: Schema) -> Path | pd.DataFrame:
    """A file, or a frame that holds the target."""
    if isinstance(rows, str | PathLike):
        return Path(rows)
    if y is None:
        return frame(rows)
    x = frame(rows)
    if x.columns.name == UNNAMED:
        x = select(x, schema.inputs, schema.names, schema.target)
    return _joined(x, y, "evaluate", schema.target, None)[0]


def frame(rows: Any) -> pd.DataFrame:
    """A DataFrame of [rows, columns], or of [rows] as one column."""
    import pandas as pd

    if isinstance(rows, pd.DataFrame | pd.Series | dict) and not hasattr(type(rows), "toarray"):
        return pd.DataFrame(rows)
    for method in "to_pandas", "toarray":  # Arrow's and Polars' tables; sparse matrices
        if hasattr(rows, method):
            return frame(getattr(rows, method)())
    try:
        found = pd.DataFrame(rows.detach().cpu().numpy() if hasattr(rows, "detach") else rows)
    except (ValueError, TypeError) as failure:
        raise InputError(f"Rows must be a DataFrame or a 2-D array: {failure}") from None
    return found.rename_axis(columns=UNNAMED)


def _joined(
    x: Any, y: Any, role: str, name: str | None, like: pd.DataFrame | None
) -> tuple[pd.DataFrame, str]:
    """X with y as its last column, row by row, and that column's name."""
    rows, labels = frame(x), frame(y)
    if labels.shape != (len(rows), 1):
        raise InputError(
            f"{role}: y must have one value for each of X's {len(rows):,} rows; got "
            f"{labels.shape[0]:,} by {labels.shape[1]:,}."
        )
    indexed = hasattr(x, "iloc") and hasattr(y, "iloc") and not rows.index.equals(labels.index)
    if indexed and set(rows.index) == set(labels.index):
        raise InputError(
            f"{role}: X and y have the same index in different orders. Pass y.loc[X.index] to "
            "pair them by index, or y.to_numpy() to pair them by position."
        )
    numbered = like is not None and np.array_equal(rows.columns, np.arange(like.shape[1] - 1))
    if like is not None and numbered and (rows.columns.name == UNNAMED or 0 not in like.columns):
        rows = rows.set_axis(like.columns[:-1], axis=1)
    given = labels.columns[0]
    if (
        isinstance(given, str)
        and given in rows.columns
        and np.array_equal(rows[given], labels[given])
    ):
        raise InputError(
            f"{role}: X holds the target {given!r}. Drop it, or pass the name as target."
        )
    if name is None:
        name = given if isinstance(given, str) else "y"
        while name in rows.columns:
            name += "_target"
    rows = rows.set_axis(rows.columns.to_flat_index(), axis=1)
    return rows.assign(**{name: labels.iloc[:, 0].array}), name
