"""Cells as people type them, read as numbers, dates or categories."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pipeline.errors import InputError
from pipeline.split import Array

MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a", "nan", "-nan", "nat", "null", "<na>", "\\n", "#n/a", "#na"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
NO_NUMBER = frozenset({"-", "--", "–", "—", "none", "missing", "unknown"})  # but fine categories
TRUTH = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
GLANCE = 2000  # texts that decide how a column is read
LARGEST = 1e150  # its square is finite

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_NUMBER = re.compile(
    r"(?P<before>[(+\-$€£¥₹ ]*)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<power>e[+-]?\d+)?"
    r"(?P<after>[)\-]?) ?(?P<unit>(?:[$€£¥₹%°]|[^\W\d_])(?:[%°/]|[^\W\d_]){0,7}(?:(?<=m)[23])?)?"
    r"(?P<end>\)?)"
)
_CLOCK = re.compile(r"(\d{1,2}):([0-5]\d)(?::([0-5]\d))?")
_SPELLINGS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{2,3})*[,' ]\d{3})(\.\d+)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}
_TWO_WAYS = r"^([\s(+\-−$€£¥₹]*[1-9]\d{0,2})%s(\d{3})(\D*)$"  # 1,234 or 1.234


def spelling(cell: object) -> str:
    """A cell as text. A float gets an exponent, so that no decimal mark can be in doubt."""
    return f"{cell:.17e}" if isinstance(cell, float) else str(cell)


def plain(text: str) -> str:
    """`text` without its letter case, spare spaces and closing full stop."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-").replace("\u200b", "")
    return " ".join(text.split()).rstrip(".")


def category(text: str) -> str:
    """The one spelling of a plain text, so that 1, 01 and 1.0 are one category."""
    if text.isdecimal():
        return text.lstrip("0") or "0"
    return f"{float(text) + 0.0:.15g}" if _PLAIN.fullmatch(text) else text


def distinct(series: pd.Series, missing: Sequence[str] = ()) -> tuple[Array, list[str]]:
    """Each row's index into the distinct plain texts, or −1 where it is missing, and the texts."""
    if series.dtype == object:
        series = series.map(spelling, na_action="ignore")
    codes, found = pd.factorize(series)
    texts = [plain(spelling(cell)) for cell in found.tolist()]
    if marks := {category(plain(mark)) for mark in missing}:
        texts = ["" if category(text) in marks else text for text in texts]
    return _merged(codes, [None if text in MISSING else text for text in texts])


def categories(series: pd.Series, missing: Sequence[str] = ()) -> tuple[Array, list[str]]:
    """As `distinct`, with equal numbers merged."""
    codes, texts = distinct(series, missing)
    return _merged(codes, [category(text) for text in texts])


def _merged(codes: Array, texts: Sequence[str | None]) -> tuple[Array, list[str]]:
    merged, kept = pd.factorize(np.array([*texts, None], dtype=object))
    return merged[codes], list(kept)


def per_row(values: Sequence[float] | Array, codes: Array) -> Array:
    """values[codes], with NaN for the code −1."""
    return np.append(np.asarray(values, np.float64), np.nan)[codes]


def readings(text: str) -> tuple[dict[str, float], str]:
    """A plain text's value under each decimal mark that fits it, and the unit beside it."""
    if text.lstrip("+-") in ("inf", "infinity", "∞"):
        return dict.fromkeys(".,", np.inf), ""
    if clock := _CLOCK.fullmatch(text):
        hours = sum(int(part or 0) / 60**place for place, part in enumerate(clock.groups()))
        return dict.fromkeys(".,", hours), ""
    if not (match := _NUMBER.fullmatch(text)):
        return {}, ""
    before, digits, power, after, unit, end = match.groups("")
    sign = "-" if "-" in before + after or ("(" in before and ")" in after + end) else ""
    values = {
        mark: float(sign + re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + power)
        for mark, pattern in _SPELLINGS.items()
        if pattern.fullmatch(digits) and not (power and re.search(rf"[^\d{mark}]", digits))
    }
    return values, before.strip("(+- ") + unit


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some of the plain `texts` prove."""
    return {mark for text in texts if len(values := readings(text)[0]) == 1 for mark in values}


def refuse_two_readings(text: str, place: str) -> None:
    values = readings(text)[0]
    if len(set(values.values())) > 1:
        raise InputError(
            f"{place} holds {text!r}, which may be {values['.']:g} or {values[',']:g}. Name the "
            "decimal mark, with data.decimal=. or data.decimal=, or write no thousands mark."
        )


def settled(frame: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    """`frame` with cells such as 1,234 respelt, so that they have only one reading.

    A column that itself proves the other mark is left as it is.
    """
    if decimal is None:
        return frame
    thousands = "," if decimal == "." else r"\."
    rules = {_TWO_WAYS % thousands: r"\1\2\3", _TWO_WAYS % re.escape(decimal): r"\1.\g<2>0\3"}
    frame = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_string_dtype(dtype):
            cells = frame.iloc[:, position]
            typed = cells.astype("str")
            glance = (plain(spelling(cell)) for cell in cells.dropna().head(GLANCE))
            if typed.str.contains(r"\d[.,]\d{3}").any() and decimal_marks(glance) <= {decimal}:
                frame.isetitem(position, cells.replace(rules, regex=True).array)
    return frame


def parse_numbers(texts: Sequence[str], name: object = None) -> Array:
    """Each plain text's value, or NaN. A column has one unit: 3 kg among grams is not read."""
    read = [readings(text) for text in texts]
    units = Counter(unit for values, unit in read if values)
    usual = max(units, key=units.__getitem__, default="")
    proven = {mark for values, _ in read if len(values) == 1 for mark in values}
    mark = "," if proven == {","} else "."
    numbers = np.full(len(texts), np.nan)
    for index, (values, unit) in enumerate(read):
        if not values or (unit != usual and any(values.values())):
            continue
        if name and len(proven) != 1 and "," in texts[index]:
            refuse_two_readings(texts[index], f"Column {name!r}")
        numbers[index] = values.get(mark, next(iter(values.values())))
    return numbers


def is_typed_number(series: pd.Series) -> bool:
    return series.dtype.kind in "biuf"


def numbers(
    series: pd.Series, missing: Sequence[str] = (), *, lenient: bool = False, truth: bool = False
) -> Array:
    """float64, NaN where missing. A cell that is no number is refused, or missing if `lenient`.

    With `truth`, words such as yes and no are 1 and 0.
    """
    if is_typed_number(series):
        values = series.to_numpy(np.float64, na_value=np.nan) + 0.0  # a copy, and −0 becomes 0
        if missing:
            marks = [float(mark) for mark in map(plain, missing) if _is_float(mark)]
            values[np.isin(values, marks)] = np.nan
    else:
        codes, texts = distinct(series, missing)
        parsed = parse_numbers(texts, series.name)
        for index in np.flatnonzero(np.isnan(parsed)):
            if truth and texts[index] in TRUTH:
                parsed[index] = TRUTH[texts[index]]
            elif not lenient and texts[index] not in NO_NUMBER:
                raise unreadable(series, codes == index, "a number like the others")
        values = per_row(parsed, codes) + 0.0
    if (huge := np.abs(values) > LARGEST).any():
        raise InputError(
            f"{_place(series, huge)}, which is infinite or too large to use. Correct or empty the "
            "cell, or list its value in data.missing."
        )
    return values


def unreadable(series: pd.Series, rows: Array, expected: str) -> InputError:
    return InputError(
        f"{_place(series, rows)}, which is not {expected}. Correct or empty the cell. A sweep can "
        "also take the value in data.missing, or the column in data.categorical or data.drop."
    )


def _place(series: pd.Series, rows: Array) -> str:
    first = int(rows.argmax())
    row = series.index[first]
    number = row + 1 if isinstance(row, int | np.integer) else first + 1
    return f"Column {series.name!r}, data row {number}, holds {str(series.iloc[first])[:60]!r}"


def _is_float(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text)) or text.lstrip("+-") in ("inf", "infinity")
