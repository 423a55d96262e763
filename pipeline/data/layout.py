"""Where the table lies in a file's records: separator, titles, header, units and footer."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple, Self

import pandas as pd

from pipeline.errors import InputError
from pipeline.model import cells
from pipeline.model.dates import looks_like_date
from pipeline.model.schema import UNNAMED, name_key

Record = list[str]

SPACES = " "  # any run of spaces and tabs
GAPS = r"\s{2,}"  # for aligned text whose names or values hold single spaces
ONE_COLUMN = "\x1f"  # a separator that no file holds
TOP = 100  # records among which the header is looked for
FOOTER = re.compile(
    r"((grand )?totals?|sum|average|mean):?|```|\x1a|(# |source:|notes?:|\(\d+ rows).*"
)

_SPLIT_NUMBER = re.compile(r"(-?\d+(,\d+)?)?\s*")
_TWO_NUMBERS = re.compile(r"[-\d.]+\s+(?!\d{3}(,\d+)?$)[-\d.][-\d.\s]*")
_FIGURE = re.compile(r"(?:[\d\s.,+-]|(?<=\d)[eE])*")


class Hints(NamedTuple):
    """What is known of the table from elsewhere. Unlike settings, the file may overrule these."""

    names: Sequence[str] = ()
    decimal: str | None = None
    verbatim: Sequence[str | None] = ()  # columns of labels, by name or position
    encoding: str | None = None
    separator: str | None = None
    every_row: bool = False  # for predicting: each record below the header is a row
    as_typed: bool = False  # for copying: no text is read as a number or as missing


def split(lines: Iterable[str], separator: str) -> Iterator[Record]:
    if separator == GAPS:
        return (re.split(GAPS, line.strip()) for line in lines)
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def records(lines: Sequence[str], separator: str) -> list[Record]:
    return [[cell.strip() for cell in record] for record in split(lines, separator)]


def matches(record: Record, known: Sequence[str]) -> int:
    """How many of the `known` names a record holds. Numbers count only if most are there."""
    shared = len(set(record).intersection(known))
    if shared > max(len(known) / 2, 1) and known[0] != "0":  # "0" means there was no header
        return shared
    if shared and len(known) == 1 and known[0].isdecimal() and int(known[0]) >= len(record):
        return shared  # a target such as 2021 is a name, not a position
    words = {name_key(cell.lstrip("#")) for cell in record if not _FIGURE.fullmatch(cell)}
    return sum(name_key(name) in words for name in known) if words else 0


def best_match(found: Sequence[Record], known: Sequence[str]) -> int:
    return max((matches(record, known) for record in found[:TOP]), default=0)


def find_separator(lines: Sequence[str], hints: Hints) -> str:
    """The separator that reveals the most known names and cuts the lines most evenly."""
    scores, known, decimal = {}, hints.names, hints.decimal
    unusual = [hints.separator] if hints.separator and len(hints.separator) == 1 else []
    for separator in ("\t", ";", "|", *unusual, ",", SPACES, GAPS, ONE_COLUMN):
        try:
            found = [record for record in records(lines, separator) if any(record)]
        except csv.Error:  # a quote that only the right separator closes
            continue
        width = _width(found)
        even = sum(len(record) == width for record in found) / max(len(found), 1)
        if found and any(map(_TWO_NUMBERS.fullmatch, found[-1])):
            even -= 0.01  # spaces separate the numbers, as in 1,5 2,5
        if separator == "," and decimal == "," and all(map(_SPLIT_NUMBER.fullmatch, lines)):
            even -= 0.6  # 1,5 is one number
        if width == 1:
            even = 0.45 if separator == ONE_COLUMN else 0
        # A header that is narrower than the rows names them only if it is the sole column.
        fitting = [r for r in found[:TOP] if len(r) >= width - 1 and (len(r) > 1 or width == 1)]
        # If only the target's name is known, even lines count first: it may be part of a name.
        scores[separator] = (len(known) == 1 and even > 0.9, best_match(fitting, known), even)
    return max(scores, key=scores.__getitem__, default=",")


def find_decimal(body: Sequence[Record], usual: str | None) -> str | None:
    """The one mark that the first records prove, `usual` if they prove none, None if both."""
    rows = body[: max(20_000 // len(body[0] or " "), 10)] if body else []
    marked = [
        [cells.plain(cell) for cell in column if "." in cell or "," in cell]
        for column in zip_longest(*rows, fillvalue="")
    ]
    proven = [cells.decimal_marks(texts) for texts in marked]
    marks = set[str]().union(*proven)
    if len(marks) < 2:
        return marks.pop() if marks else usual
    for texts, found in zip(marked, proven, strict=True):
        for text in [] if found else texts:
            cells.refuse_two_readings(text, "it has decimal points and decimal commas, and")
    return None


class Layout(NamedTuple):
    names: list[str] | None  # "" for a column that the header leaves unnamed
    top: int  # records above the header, or above the data if there is none
    start: int  # the first record of data
    width: int
    fields: int  # that a complete record has
    units: bool  # whether a row of units lies between the header and the data


def find_layout(
    found: Sequence[Record], hints: Hints, header: bool | None, skip: int | None
) -> Layout:
    """`header` and `skip` are the user's choices, if any."""
    filled = [index for index in range(skip or 0, len(found)) if any(found[index])]
    if not filled:
        raise InputError("it holds no table.")
    shape = Shape.of([found[index] for index in filled])
    near = filled[: TOP if skip is None else 1]
    top, header = _find_top(found, near, shape, hints, header)
    if hints.every_row and not header:  # only a line of one field can be a title
        top = next(i for i, record in enumerate(found) if len(record) >= min(shape.width, 2))
    below = [index for index in filled if index >= top + header]
    units = header and not hints.every_row and len(below) > 1 and shape.is_units(found[below[0]])
    start = below.pop(0) + 1 if units else top + header
    body = [found[index] for index in below]
    names = _names(found[top], body) if header else None
    columns = len(names) if names else _width(body)
    for index in below:
        if any(found[index][columns:]):
            fix = "Quote a value that holds the separator, or set data.separator or data.skip_rows."
            raise InputError(f"line {index + 1} has {len(found[index])} fields, too many. {fix}")
    fields = max((p + 1 for p, name in enumerate(names or ()) if name), default=columns)
    return Layout(names, top, start, max([columns, *map(len, found[start:])]), fields, units)


def tidied(body: pd.DataFrame, found: Layout, hints: Hints, notes: list[str]) -> pd.DataFrame:
    """`body` under its names, without unnamed empty columns, empty rows and footers."""
    if found.top:
        notes.append(f"Skipped {found.top} line(s) above the table (data.skip_rows).")
    if found.units:
        notes.append("Skipped the row of units below the header.")
    present = body.notna()
    names = [*(found.names or []), *[""] * found.width][: found.width]
    kept = [position for position, used in enumerate(present.any()) if used or names[position]]
    labels: Any = [names[position] or f"Unnamed: {position}" for position in kept]
    if found.names is None:  # empty columns keep their places, as columns go by position
        notes.append("Found no header, so the columns are named 0, 1, ... (data.header).")
        width = found.width if found.width <= len(hints.names) else max(kept, default=0) + 1
        kept, labels = list(range(width)), pd.RangeIndex(width, name=UNNAMED)
    filled = present.any(axis=1) | hints.every_row
    body = (body if filled.all() else body[filled].reset_index(drop=True)).iloc[:, kept]
    while len(body) > 1 and not hints.every_row and _is_footer(body):
        notes.append(f"Skipped the last row, {body.iloc[-1].dropna().iloc[0]!r}, as a footer.")
        body = body.iloc[:-1]
    alike = body[body.iloc[:, 0] == labels[0]]
    if found.names and len(kept) > 1 and (again := (alike == labels).all(axis=1)).any():
        raise InputError(f"data row {alike.index[again][0] + 1} repeats the header. Remove it.")
    return (body if hints.as_typed else body.infer_objects()).set_axis(labels, axis=1)


def _is_footer(body: pd.DataFrame) -> bool:
    """Whether the last row holds one word, such as Total, that its column has nowhere else."""
    last = body.iloc[-1].dropna()
    if last.empty or not FOOTER.fullmatch(cells.plain(str(last.iloc[0]))):
        return False
    words = sum(not cells.readings(cells.plain(str(cell)))[0] for cell in last)
    return (words == 1 or len(last) == 1) and bool((body[last.index[0]] == last.iloc[0]).sum() == 1)


class Shape(NamedTuple):
    """What a row of data looks like, from records well below any title."""

    width: int
    filled: int  # cells that are usually not empty
    valued: list[int]  # columns of numbers or dates
    labelled: bool  # whether the header may lack a cell, as rows have names or end in a separator

    @classmethod
    def of(cls, found: Sequence[Record]) -> Self:
        later = found[len(found) // 2 :][-30:]
        width = _width(later if len(later) > 2 else found)
        columns = [[row[p] for row in later if p < len(row)] for p in range(width)]
        valued = [
            position
            for position, column in enumerate(columns)
            if 2 * sum(map(_is_value, column)) >= max(sum(map(_is_filled, column)), 1)
        ]
        labelled = 0 not in valued or all(map(str.isdecimal, columns[0])) or not any(columns[-1])
        return cls(width, sorted(map(_count, later))[len(later) // 2], valued, labelled)

    def values(self, record: Record) -> list[bool]:
        """For each filled cell in a column of values, whether it is one."""
        chosen = [record[position] for position in self.valued if position < len(record)]
        blank = cells.MISSING | cells.NO_NUMBER
        return [_is_value(cell) for cell in chosen if cells.plain(cell) not in blank]

    def is_wide(self, record: Record) -> bool:
        """Whether `record` is more than a title."""
        full = 2 * _count(record) > self.filled or any(self.values(record))
        return full and len(record) >= self.width - self.labelled

    def is_data(self, record: Record) -> bool:
        return bool(self.valued) and len(record) >= self.width and all(self.values(record))

    def is_units(self, record: Record) -> bool:
        """Whether only columns of values are filled, and with words or dashes."""
        filled = {position: cell for position, cell in enumerate(record) if _is_filled(cell)}
        units = [cell for position, cell in filled.items() if position in self.valued]
        words = [cell for cell in units if cells.plain(cell) not in cells.NO_NUMBER]
        enough = units.count("-") > 1 or len(words) > (self.width <= 2)
        return enough and not any(
            re.search(r"(?<![a-z/^])\d", cell.lower())
            or (position not in self.valued and cell[0] not in "-([")
            for position, cell in filled.items()
        )


def _find_top(
    found: Sequence[Record], near: list[int], shape: Shape, hints: Hints, header: bool | None
) -> tuple[int, bool]:
    """Which of the records `near` the top starts the table, and whether it is a header."""
    known, wide = hints.names, [i for i in near if shape.is_wide(found[i])] or near
    hits = {i: matches(found[i], known) for i in near if len(found[i]) >= shape.width - 1}
    # A header's name occurs once in its column, so a Y among the data is not the target y.
    named = [i for i in hits if hits[i] and matches(_unrepeated(found[i], found), known)]
    if named and header is not False:
        rank = {i: (hits[i], i in wide, len(found[i]) <= shape.width + 1) for i in named}
        return max(named, key=rank.__getitem__), True
    data = next((i for i in wide if shape.is_data(found[i])), wide[0])
    if header is False:
        return data, False
    if above := [i for i in wide if i < data]:
        return max(above, key=lambda i: (len(found[i]) >= shape.width, _count(found[i]))), True
    first = found[data]
    fresh = 2 * len(_unrepeated(first, found)) > len(first) and any(map(any, found[data + 1 :]))
    return data, header or (fresh and (not shape.valued or _counts_up(first)))


def _counts_up(record: Record) -> bool:
    """Whether numbers rise evenly, as in a header of years, wavelengths or pandas' 0, 1, 2."""
    steps = [int(cell) for cell in record if cell.isdecimal()]
    if len(steps) < max(3, len(record) - 1) or 0 < steps[0] < 100:
        return False
    return len({b - a for a, b in pairwise(steps)}) == 1 and steps[1] > steps[0]


def _names(record: Record, body: Sequence[Record]) -> list[str]:
    width = _width(body)
    if len(record) == width + 1 and (record[0] == "#" or record[0].endswith(":")):
        return record[1:]
    if len(record) == width - 1 and all(any(row[width - 1 :]) for row in body):
        return ["", *record]  # R leaves its row names out of the header
    return [record[0].removeprefix("# "), *record[1:]]


def _unrepeated(record: Record, found: Sequence[Record]) -> Record:
    """The cells of `record` that no other record has in the same place."""
    others = [other for other in found if other is not record]
    return [c for p, c in enumerate(record) if all(row[p : p + 1] != [c] for row in others)]


def _width(found: Sequence[Record]) -> int:
    """The commonest length, and the latest on a tie: titles come first."""
    lengths = Counter(map(len, reversed(found)))
    return max(lengths, key=lengths.__getitem__, default=1)


def _count(record: Record) -> int:
    return sum(map(bool, record))


def _is_filled(cell: str) -> bool:
    return cells.plain(cell) not in cells.MISSING


def _is_value(cell: str) -> bool:
    text = cells.plain(cell)
    values, unit = cells.readings(text)
    # 1st and 2d are names; 1 kg and $2 are values.
    return (bool(values) and (not unit.isalpha() or " " in text)) or looks_like_date(text)
