"""What kind of input a column is, and its values as that kind."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.data import cells, dates
from pipeline.data.cells import GLANCE
from pipeline.data.encoder import MIN_LEVEL_ROWS
from pipeline.data.schema import Column, Kind, name_key
from pipeline.split import Array

MAX_LEVELS = 100
ROW_NUMBER = "row number"

_BOOLEANS = ({"true", "false", "yes", "no", "1", "0"}, {"t", "f"}, {"y", "n"})
_ID_NAME = re.compile(r"unnamed:.*|indexlevel\d|.*id")
_ID_WORD = re.compile(
    r".*(paid|acid|bid|grid|fluid|liquid|solid|lipid|valid|humid|covid|oid|rapid|hybrid|mid)|aid|kid"
)
_SERIAL_NAME = re.compile(r"#|index|idx|row|obs|.*(no|nr|number|key|code)\.?")
_AXIS_NAME = re.compile(r"[xtn]\d?|.*(time|year|month|week|day|hour|step|age|period|epoch|size)s?")


def column_values(series: pd.Series, column: Column, missing: Sequence[str]) -> Array:
    """[rows, len(column.slots)] of the raw matrix."""
    if column.kind == "date":
        days = dates.days(series, column.day_first, missing)
        return np.column_stack([dates.part(days, name) for name in column.parts])
    if column.kind == "categorical":
        codes, texts = cells.categories(series, missing)
        known = {level: code for code, level in enumerate(column.levels)}
        return cells.per_row([known.get(text, len(known)) for text in texts], codes)[:, None]
    return _numbers(series, column, missing)[:, None]


def kind_of(series: pd.Series, missing: Sequence[str]) -> Kind:
    """The kind that nearly all cells have. A stray cell is reported when the column is read."""
    if dates.is_typed_date(series):
        return "date"
    if cells.is_typed_number(series):
        return "date" if dates.is_numbered_date(series) else "numeric"
    series = series.dropna()
    codes, texts = cells.distinct(series.iloc[:: len(series) // (10 * GLANCE) + 1], missing)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))[:GLANCE]
    texts = texts[:GLANCE]
    counts = counts[[text not in cells.NO_NUMBER for text in texts]]
    worded = [text for text in texts if text not in cells.NO_NUMBER]
    if any({cells.category(text) for text in texts} <= words for words in _BOOLEANS):
        return "boolean"

    def prevails(fits: Array) -> bool:
        strays, rows = counts[~fits].sum(), counts.sum()
        few = strays <= max(1, 0.02 * rows) or (fits.sum() > 20 and fits.mean() >= 0.9)
        return bool(few and 2 * strays < rows)

    if prevails(np.array([dates.looks_like_date(text) for text in worded], bool)):
        return "date"
    return "numeric" if prevails(~np.isnan(cells.parse_numbers(worded))) else "categorical"


def infer(
    series: pd.Series, forced: Kind | None, missing: Sequence[str], day_first: bool | None
) -> Column | str:
    """How to read a column, or the reason to leave it out. Its index counts the file's rows."""
    kind = forced or kind_of(series, missing)
    if (
        kind == "numeric"
        and not cells.is_typed_number(series)
        and kind_of(series, missing) == "boolean"
    ):
        kind = "boolean"
    column = Column(str(series.name), kind, lenient=forced == "numeric" or kind == "boolean")
    if kind == "categorical":
        return _categorical(series, column, missing, forced is not None)
    if kind == "date":
        if not dates.is_typed_date(series) and not dates.is_iso(series):
            day_first = dates.day_order(cells.distinct(series, missing)[1], series.name, day_first)
        values = dates.days(series, day_first, missing)
        parts = () if np.isnan(values).all() else dates.useful_parts(values)
        return _useless(values) or replace(column, parts=parts, day_first=day_first)
    values = _numbers(series, column, missing)
    if (reason := _useless(values)) or forced:
        return reason or column
    present = values[~np.isnan(values)]
    if ((present == 0) | (present == 1)).all():
        return replace(column, kind="boolean")
    if (present == np.round(present)).all():
        key = name_key(column.name)
        if is_named_id(column.name):
            # A shop's number, which repeats, is a category.
            found = _categorical(series, replace(column, kind="categorical"), missing, False)
            return "identifier" if isinstance(found, str) else found
        counts_rows = np.isin(values - series.index.to_numpy(), (0, 1)).mean() > 0.9
        if counts_rows and not _AXIS_NAME.fullmatch(key):
            return ROW_NUMBER
        if _SERIAL_NAME.fullmatch(key) and len(pd.unique(present)) > 0.95 * len(present):
            return "identifier"
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _categorical(series, replace(column, kind="categorical"), missing, False)
    return column


def is_named_id(name: str) -> bool:
    key, apart = name_key(name), re.search(r"[\W_](?i:id)$|[a-z]I[dD]$", name)
    return bool(apart or (_ID_NAME.fullmatch(key) and not _ID_WORD.fullmatch(key)))


def _numbers(series: pd.Series, column: Column, missing: Sequence[str]) -> Array:
    return cells.numbers(series, missing, lenient=column.lenient, truth=column.kind == "boolean")


def _useless(values: Array) -> str | None:
    if np.isnan(values).all():
        return "empty"
    return "constant" if values.min() == values.max() else None  # with gaps, presence may tell


def _categorical(
    series: pd.Series, column: Column, missing: Sequence[str], forced: bool
) -> Column | str:
    if not forced and series.dtype != object and series.nunique() > max(0.9 * len(series), GLANCE):
        return "identifier or free text"  # known without tidying a million texts
    codes, texts = cells.categories(series, missing)
    if reason := _useless(np.where(codes < 0, np.nan, codes)):
        return reason
    counts = np.bincount(codes[codes >= 0])
    # A column of one-hot features costs memory by the row, so long tables get fewer.
    cap = int(np.clip(2e7 / len(series), 16, MAX_LEVELS))
    commonest = sorted(range(len(texts)), key=lambda code: (-counts[code], texts[code]))[:cap]
    levels = sorted(texts[code] for code in commonest if counts[code] >= MIN_LEVEL_ROWS)
    if not forced and (not levels or len(texts) > max(0.5 * counts.sum(), 5)):
        return "identifier or free text"
    return replace(column, levels=tuple(levels))
