"""Where the table lies in a file's first records: separator, titles, header and units."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.data import cells
from pipeline.data.dates import looks_like_date
from pipeline.data.schema import name_key
from pipeline.errors import InputError

Record = list[str]

SPACES = " "  # any run of spaces and tabs
ONE_COLUMN = "\x1f"  # a separator that no file holds
TOP = 100  # records among which the header is looked for

_FIGURE = re.compile(r"(?:[\d\s.,+-]|(?<=\d)[eE])*")


def records(lines: Sequence[str], separator: str) -> list[Record]:
    if separator == SPACES:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in record] for record in reader]


def matches(record: Record, known: Sequence[str]) -> int:
    """How many of the `known` names a record holds. Numbers count only if most are there."""
    shared = len(set(record).intersection(known))
    if shared > max(len(known) / 2, 1) and known[0] != "0":  # "0" is of a table without header
        return shared
    words = {name_key(cell.lstrip("#")) for cell in record if not _FIGURE.fullmatch(cell)}
    return sum(name_key(name) in words for name in known) if words else 0


def best_match(found: Sequence[Record], known: Sequence[str]) -> int:
    return max((matches(record, known) for record in found[:TOP]), default=0)


def find_separator(
    lines: Sequence[str], known: Sequence[str], decimal: str | None, other: str | None
) -> str:
    """The separator that reveals the most known names and cuts the lines most evenly."""
    scores = {}
    unusual = [other] if other and len(other) == 1 else []
    for separator in ("\t", ";", "|", *unusual, ",", SPACES, ONE_COLUMN):
        try:
            found = [record for record in records(lines, separator) if any(record)]
        except csv.Error:  # a quote that only the right separator closes
            continue
        width = _width(found)
        even = sum(len(record) == width for record in found) / max(len(found), 1)
        if separator == "," and found and any(re.fullmatch(r"\d+\s+-?\d+", c) for c in found[-1]):
            even -= 0.01  # 1,5 2,5 is two numbers
        if separator == "," and decimal == "," and width == 2:
            even -= 0.6  # and 1,5 is one
        if width == 1:
            even = 0.45 if separator == ONE_COLUMN else 0
        # A header that is narrower than the rows names them only if it is the sole column.
        fitting = [r for r in found[:TOP] if len(r) >= width - 1 and (len(r) > 1 or width == 1)]
        scores[separator] = (best_match(fitting, known), even)
    return max(scores, key=scores.__getitem__, default=",")


@dataclass(frozen=True)
class Layout:
    names: list[str] | None  # "" for a column that the header leaves unnamed
    top: int  # records above the header, or above the data if there is none
    start: int  # the first record of data
    width: int


def find_layout(
    found: Sequence[Record], known: Sequence[str], header: bool | None, skip: int | None
) -> Layout:
    filled = [index for index in range(skip or 0, len(found)) if any(found[index])]
    if not filled:
        raise InputError("it holds no table.")
    later = [found[index] for index in filled[len(filled) // 2 :][-30:]]
    width = _width(later if len(later) > 2 else [found[index] for index in filled])
    valued = [
        position
        for position in range(width)
        if 2 * sum(_is_value(r[position]) for r in later if position < len(r))
        > sum(_is_filled(r[position]) for r in later if position < len(r))
    ]

    def holds_values(record: Record) -> bool:
        return any(_is_value(record[position]) for position in valued if position < len(record))

    def is_wide(record: Record) -> bool:
        usual = sorted(map(_count, later))[len(later) // 2]
        return len(record) >= width - 1 and (2 * _count(record) > usual or holds_values(record))

    near = filled[:1] if skip is not None else filled[:TOP]
    hits = {i: matches(found[i], known) for i in near}
    named = [i for i, count in hits.items() if count and len(found[i]) >= width - 1]
    wide = [i for i in near if is_wide(found[i])] or near
    first_values = next(
        (i for i in wide if holds_values(found[i]) and len(found[i]) >= width), None
    )
    above = [i for i in wide if first_values is not None and i < first_values]
    if named and header is not False:
        top, header = max(named, key=lambda i: (hits[i], -abs(_count(found[i]) - width))), True
    elif above:
        top = max(above, key=lambda i: (len(found[i]) == width, _count(found[i])))
        top, header = (top, True) if header is not False else (first_values or top, False)
    else:
        top = wide[0]
        if header is None:
            header = _is_header(found[top], [found[i] for i in filled if i > top], bool(valued))
    below = [index for index in filled if index > top or (index == top and not header)]
    if header and len(below) > 1 and _is_units(found[below[0]], valued):
        below = below[1:]
    body = [found[index] for index in below]
    names = _names(found[top], body) if header else None
    width = max(map(len, [names or [], *body]))
    for index in below:
        if any(found[index][len(names) if names else _width(body) :]):
            raise InputError(
                f"line {index + 1} has {len(found[index])} fields, more than the table has "
                "columns. Put quotes around a value that holds the separator, or set "
                "data.separator or data.skip_rows."
            )
    return Layout(names, top, below[0] if below else len(found), width)


def _names(record: Record, body: Sequence[Record]) -> list[str]:
    width = _width(body)
    if len(record) == width + 1 and (record[0] == "#" or record[0].endswith(":")):
        return record[1:]
    if len(record) == width - 1 and all(any(row[width - 1 :]) for row in body):
        return ["", *record]  # R leaves its row names out of the header
    return [record[0].removeprefix("# "), *record[1:]]


def _is_header(record: Record, body: Sequence[Record], has_values: bool) -> bool:
    """For a first record that is of the same types as the rest."""
    counted = record[1:] if record[0] == "" else record
    if len(counted) > 2 and counted == [str(position) for position in range(len(counted))]:
        return True  # as pandas names unnamed columns
    recurring = sum(
        any(row[position : position + 1] == [cell] for row in body)
        for position, cell in enumerate(record)
    )
    return not has_values and bool(body) and 2 * recurring < len(record)


def _is_units(record: Record, valued: Sequence[int]) -> bool:
    """Whether only columns of numbers are filled, and with short words."""
    filled = {p: cell for p, cell in enumerate(record) if _is_filled(cell)}
    units = [cell for p, cell in filled.items() if p in valued]
    return (any(cell != "-" for cell in units) or len(units) > 1) and not any(
        re.search(r"(?<![a-z/^])\d", cell.lower()) or (p not in valued and cell[0] not in "-([")
        for p, cell in filled.items()
    )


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
