"""What a table's columns mean. Stored with the delivered model, so it holds plain values only."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, count
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .errors import InputError, suggestion

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["numeric", "boolean", "categorical", "date", "text"]
Label = str | int | float | bool

UNSEEN = -1  # in the raw matrix, the code of a level that no training row had
UNNAMED = "position"  # names the column axis of an array, or of a file without a header


@lru_cache(maxsize=2**15, typed=True)
def name_key(name: object) -> str:
    """A column's name without its letter case, accents, spaces and underscores."""
    plain = unicodedata.normalize("NFKD", str(name)).casefold()
    return re.sub(r"[\s_\u0300-\u036f\ufeff\u200b]+|(?<=\w)-(?=\w)", "", plain)


def position_of(typed: str, names: Sequence[str], key: str, noun: str) -> int:
    """The place in `names` that the setting `key` means, by name or else by position."""
    alike = [name for name in names if name_key(name) == name_key(typed)]
    if typed in names or len(alike) == 1:
        return names.index(typed if typed in names else alike[0])
    if not re.fullmatch(r"-?\d+", typed):
        hint = suggestion(typed, names)
    elif -len(names) <= int(typed) < len(names):
        return int(typed) % len(names)
    else:
        hint = f"Positions run from 0 to {len(names) - 1}, or back from -1."
    raise InputError(f"{key}: there is no {noun} {typed!r}. {hint}")


@dataclass(frozen=True)
class Column:
    """One input column and how its cells become numbers."""

    name: str
    kind: Kind = "numeric"
    levels: tuple[str, ...] = ()  # a category's code is its index; a rare one gets len(levels)
    rare: tuple[str, ...] | None = None  # any other level is UNSEEN; with None, any other is rare
    literal: tuple[str, ...] = ()  # levels that are matched exactly as they are spelt
    parts: tuple[str, ...] = ()  # the numbers that a date becomes
    day_first: bool | None = None  # settles 01/02/2024, if the training rows showed how
    decimal: str | None = None  # settles 1,234
    unit: str | None = None  # such as kg, or "" for none; None if it was not recorded
    span: tuple[float, ...] = ()  # the least and the greatest number in the training rows
    lenient: bool = False  # a cell that is no number counts as missing
    words: tuple[str, ...] = ()  # of a text column, each of which becomes a 0/1 slot

    @property
    def slots(self) -> list[str]:
        """The names of this column's columns in the raw matrix."""
        return [f"{self.name}: {part}" for part in self.parts + self.words] or [self.name]

    @property
    def is_spelt(self) -> bool:
        """Whether its cells are read as they are spelt, and not as numbers."""
        return self.kind in ("categorical", "text")


@dataclass(frozen=True)
class Schema:
    """How rows become the raw matrix: float64, NaN where missing, categories as codes."""

    columns: tuple[Column, ...]
    target: str
    names: tuple[str, ...]  # every column of the training table, for rows that have no header
    classes: tuple[Label, ...] = ()
    missing: tuple[str, ...] = ()  # the user's marks for a missing value
    # How the training file was written, which settles what a later, shorter file leaves open.
    decimal: str | None = None
    encoding: str | None = None
    separator: str | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def first_slots(self) -> list[tuple[Column, int]]:
        """Each column with the place in the raw matrix where its slots start."""
        starts = accumulate((len(column.slots) for column in self.columns), initial=0)
        return list(zip(self.columns, starts, strict=False))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Schema:
        columns = [Column(**with_tuples(column)) for column in stored["columns"]]
        return cls(**with_tuples(stored | {"columns": columns}))


def with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    """JSON has only lists."""
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}


def column_names(frame: pd.DataFrame) -> list[str]:
    """The names as text. A repeated one gets .1, .2, ..., as pandas would give it."""
    # A MultiIndex pads a plain name with empty levels.
    plain = [c[0] if isinstance(c, tuple) and not any(c[1:]) else c for c in frame.columns]
    names: dict[str, None] = {}
    for base in (" ".join(str(column).split()) for column in plain):
        options = (f"{base}.{repeat}" if repeat else base for repeat in count())
        names[next(name for name in options if name not in names)] = None
    return list(names)


def select(
    frame: pd.DataFrame, wanted: Sequence[str], names: Sequence[str], target: str
) -> pd.DataFrame:
    """The `wanted` columns of `frame`, which is laid out like `names` if it has no header."""
    found, trained = column_names(frame), set(names)
    numbered = np.array_equal(frame.columns, np.arange(len(found)))
    # In a DataFrame, 0, 1, 2 are names if the training table had those names in another order.
    named = set(wanted) <= set(found) and list(names[: len(found)]) != found
    if numbered and (frame.columns.name == UNNAMED or not named):
        layouts = [names, [name for name in names if name != target], wanted]
        if not (fitting := [layout for layout in layouts if len(layout) == len(found)]):
            counts = f"{len(found)} unnamed columns, and the training table has {len(names)}"
            raise InputError(f"The rows have {counts}. Name these: {', '.join(wanted[:30])}.")
        found = list(fitting[0])
    elif any(frame.index.names) and not set(wanted) <= set(found):
        found = column_names(frame := frame.reset_index(allow_duplicates=True))
    positions = {name: position for position, name in enumerate(found)}
    spare = {name_key(name): name for name in found if name not in trained}
    repeated = frame.columns.map(name_key).duplicated(keep=False)
    for name in wanted:
        if name not in positions and name_key(name) not in spare:
            hint = suggestion(name, spare.values()) if spare else ""
            hint = hint if hint.startswith("Did") else f"They have: {', '.join(found[:30])}."
            raise InputError(f"The rows lack the column {name!r}. {hint}")
        exact = name in positions and name_key(f"{name}.1") not in spare
        if name not in positions:
            positions[name] = positions[spare.pop(name_key(name))]
        if repeated[positions[name]] and not exact:
            raise InputError(f"The rows have two columns named {name!r}. Remove or rename one.")
    return frame.iloc[:, [positions[name] for name in wanted]].set_axis(list(wanted), axis=1)
