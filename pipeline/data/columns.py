"""Inferring what kind of input a column is."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.model import Array, cells, dates, words
from pipeline.model.cells import NO_NUMBER, SAMPLE
from pipeline.model.encoder import MIN_LEVEL_ROWS
from pipeline.model.matrix import column_values
from pipeline.model.schema import Column, Kind, name_key

MAX_LEVELS = MAX_WORDS = 100
WORD_ROWS, WORD_SHARE = 5, 0.002  # a word is common if so many rows have it, and so many lack it
COVERED = 0.9  # of the rows, by the commonest levels of a column that stays categorical
WORD_SAMPLE = 20_000  # rows that words are counted in
MAX_RARE = 10  # a column with more rare levels is open: the model learns what a new level means
ROW_NUMBER, FREE_TEXT = "row number", "identifier or free text"

_BOOLEANS = ({"true", "false", "yes", "no", "1", "0"}, {"t", "f"}, {"y", "n"})
ID_NAME = re.compile(r"(?i:unnamed:.*|__index_level_\d+__|(.*[\W_\d])?u{0,2}id)|.*[a-z]I[dD]")
_SERIAL_NAME = re.compile(r"(?i:#|index|idx|row|obs|(.*[\W_])?(no|nr|key|code)\.?)|.*[a-z]N[or]")
_AXIS_NAME = re.compile(r"[xtn]\d?|.*(time|year|month|week|day|hour|step|age|period|epoch|size)s?")


def kind_of(series: pd.Series, missing: Sequence[str] = ()) -> Kind:
    """The kind that nearly all cells have. A stray cell is reported when the column is read."""
    if series.dtype.kind in "bM":
        return "boolean" if series.dtype.kind == "b" else "date"
    if (values := cells.typed(series)) is not None:
        return "date" if dates.is_numbered_date(values) else "numeric"
    series = series.dropna()
    codes, texts = cells.distinct(series.iloc[:: len(series) // (10 * SAMPLE) + 1], missing)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))[:SAMPLE]
    texts = texts[:SAMPLE]
    counts = counts[[text not in NO_NUMBER for text in texts]]
    worded = [text for text in texts if text not in NO_NUMBER]
    if any(set(map(cells.category, texts)) <= words for words in _BOOLEANS):
        return "boolean"

    def prevails(fits: Array) -> bool:
        strays, rows = counts[~fits].sum(), counts.sum()
        few = strays <= max(1, 0.02 * rows) or (fits.sum() > 20 and fits.mean() >= 0.9)
        return bool(few and 2 * strays < rows)

    if prevails(np.array([dates.looks_like_date(text) for text in worded], bool)):
        return "date"
    usual, read = cells.usual_unit(worded), map(cells.readings, worded)
    fits = [bool(found) and (unit == usual or not any(found.values())) for found, unit in read]
    return "numeric" if prevails(np.array(fits, bool)) else "categorical"


def infer(
    series: pd.Series,
    forced: Kind | None,
    missing: Sequence[str],
    day_first: bool | None,
    most_words: int,
) -> Column | str:
    """How to read a column, or the reason to leave it out. Its index counts the file's rows."""
    kind = kind_of(series, missing)
    kind = kind if (forced, kind) == ("numeric", "boolean") else forced or kind
    column = Column(str(series.name), kind, lenient=forced == "numeric")
    if kind == "categorical":
        found = _categorical(series, column, missing, forced is not None)
        if forced or not most_words or ID_NAME.fullmatch(column.name):
            return found
        return _text(series, found, missing, most_words) or found
    if kind == "date":
        if not dates.is_iso(series):
            day_first = dates.day_order(cells.distinct(series, missing)[1], series.name, day_first)
        values = dates.days(series, day_first, missing)
        parts = () if np.isnan(values).all() else dates.useful_parts(values)
        return _useless(values) or replace(column, parts=parts, day_first=day_first)
    if kind == "boolean":
        column = replace(column, rare=())
        return _useless(column_values(series, column, missing)) or column
    if cells.typed(series) is None:
        texts = cells.distinct(series, missing)[1][:SAMPLE]
        decimal = marks.pop() if len(marks := cells.decimal_marks(texts)) == 1 else None
        column = replace(column, unit=cells.usual_unit(texts), decimal=decimal)
    values = cells.numbers(series, missing, column := replace(column, unit=column.unit or ""))
    present, named_id = values[~np.isnan(values)], ID_NAME.fullmatch(column.name)
    column = replace(column, span=(present.min(initial=np.inf), present.max(initial=-np.inf)))
    if forced or not len(present):
        return _useless(values) or column
    if ((present == 0) | (present == 1)).all():
        return _useless(values) or replace(column, kind="boolean")
    whole = bool((present == np.round(present)).all())
    if series.dtype == "category" or (whole and (named_id or is_code(series))):
        found = _categorical(series, Column(column.name, "categorical"), missing, False)
        if named_id or isinstance(found, Column):  # such as a shop's number, which repeats
            return found
    counts_rows = whole and np.isin(values - series.index.to_numpy(), (0, 1)).mean() > 0.9
    if counts_rows and not _AXIS_NAME.fullmatch(name_key(column.name)):
        return ROW_NUMBER
    serial = whole and _SERIAL_NAME.fullmatch(column.name)
    if serial and len(pd.unique(present)) > 0.95 * len(present):
        return "identifier"
    return _useless(values) or column


def is_code(series: pd.Series) -> bool:
    """Whether whole numbers are padded with zeros to one width, or too long for a float."""
    if series.dtype.kind in "iu":
        return bool(series.abs().max() > 2**53)
    if series.dtype.kind not in "OU":
        return False
    texts = series.dropna().astype("str").str.strip()
    widths = texts[texts.str.isdecimal()].str.len()
    padded = texts.str.fullmatch(r"0\d+").any() and widths.min() == widths.max()
    return bool(padded or widths.max() > 16)


def _useless(values: Array) -> str | None:
    if np.isnan(values).all():
        return "empty"
    return "constant" if values.min() == values.max() else None  # gaps alone may be informative


def _categorical(
    series: pd.Series, column: Column, missing: Sequence[str], forced: bool
) -> Column | str:
    if not forced and series.dtype != object and series.nunique() > max(0.9 * len(series), SAMPLE):
        return FREE_TEXT  # known without tidying a million texts
    literal = cells.literals(series)
    codes, texts = cells.distinct(series, missing, literal)
    if reason := _useless(np.where(codes < 0, np.nan, codes)):
        return reason
    counts = np.bincount(codes[codes >= 0])
    cap = min(MAX_LEVELS, _most_indicators(len(series)))
    commonest = sorted(range(len(texts)), key=lambda code: (-counts[code], texts[code]))[:cap]
    levels = sorted(texts[code] for code in commonest if counts[code] >= MIN_LEVEL_ROWS)
    if not forced and (not levels or len(texts) > max(0.5 * counts.sum(), 5)):
        return FREE_TEXT
    rare = tuple(sorted({*texts} - {*levels})) if len(texts) - len(levels) <= MAX_RARE else None
    return replace(column, levels=tuple(levels), rare=rare, literal=literal)


def _most_indicators(rows: int) -> int:
    """Each level or word costs a number in every row, so long tables get fewer."""
    return max(16, int(2e7 / rows))


def _text(
    series: pd.Series, levels: Column | str, missing: Sequence[str], most: int
) -> Column | None:
    """The column as its commonest words, if it holds phrases that `levels` do not cover."""
    if levels != FREE_TEXT and (isinstance(levels, str) or levels.rare is not None):
        return None
    codes, texts = cells.distinct(series.iloc[:: -(-len(series) // WORD_SAMPLE)], missing)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    if isinstance(levels, Column):
        covered = np.sort(counts)[::-1][: len(levels.levels)].sum() >= COVERED * counts.sum()
        if covered or counts @ [len(text.split()) for text in texts] < 1.5 * counts.sum():
            return None
    rows = Counter[str]()
    for text, count in zip(texts, counts.tolist(), strict=True):
        rows.update(dict.fromkeys(words.split(text), count))
    least, total = max(WORD_ROWS, WORD_SHARE * counts.sum()), int(counts.sum())
    common = sorted((-n, word) for word, n in rows.items() if least <= n <= total - least)
    kept = sorted(word for _, word in common[: min(most, _most_indicators(len(series)))])
    return Column(str(series.name), "text", words=tuple(kept)) if kept else None
