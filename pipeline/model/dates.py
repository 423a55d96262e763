"""Dates as people type them, and the numbers that a date becomes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from . import Array
from .cells import NO_NUMBER, distinct, per_row, unreadable
from .errors import InputError

PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}  # in days
SERIALS = (30_000, 55_000)  # a spreadsheet's numbers for the years 1982 to 2050
CLASH = "dates that disagree on day or month first, among them or with the sweep's order"

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})((?:,? .*)?)")
_YEAR_FIRST = re.compile(
    r"(?:[12]\d{3}|9999|0001)(([/.-])\d\d?\2\d\d?([t ].*)?|-(0[1-9]|1[0-2])|\d{4}t\d{4,6}z?)"
)
_NAMED = re.compile(
    rf"([a-z]+, )?(\d{{1,2}}[ -]{_MONTH}[ ,-]+\d\d"
    rf"|{_MONTH} \d{{1,2}}\w*,? \d{{4}}|{_MONTH}[ -]\d{{4}}).*"
)
_DIGITS = re.compile(r"[12]\d{3}(\d{4})?")  # 2024 or 20240131, in a column known to hold dates


def looks_like_date(text: str) -> bool:
    if match := _YEAR_LAST.fullmatch(text):  # 14.00.00 is a time of day
        low, high = sorted((int(match[1]), int(match[3])))
        return match[2] != "." or (0 < low <= 12 and high <= 31)
    return bool(_YEAR_FIRST.fullmatch(text) or _NAMED.fullmatch(text))


def is_iso(series: pd.Series) -> bool:
    """Whether the column is typed, or spelt as 2024-01-31 is, and so can be read in one call."""
    spelt = series.dtype == "str" and series.dropna().str.match(r"\d{4}-\d\d-\d\d").all()
    return series.dtype.kind == "M" or bool(spelt)


def is_numbered_date(series: pd.Series) -> bool:
    """Whether a column named as a date holds a spreadsheet's serial numbers, or YYYYMMDD."""
    if not re.search(r"(?i:(?<![a-z])date(?![a-z])|^day$)|[a-z]Date", str(series.name)):
        return False
    values = series.dropna()
    digits = values.between(19000101, 21001231) & (values % 10000).between(101, 1231)
    return len(values) > 0 and bool(values.between(*SERIALS).all() or digits.all())


def day_order(texts: Sequence[str], name: object, known: bool | None) -> bool | None:
    """Whether the day comes first: as `known`, or as the dates prove. None if it is moot."""
    matches = [match for text in texts if (match := _YEAR_LAST.fullmatch(text))]
    proven = {int(m[1]) > 12 for m in matches if (int(m[1]) > 12) != (int(m[3]) > 12)}
    doubtful = [m for m in matches if int(m[1]) != int(m[3])]
    dotted = all(m[2] == "." for m in doubtful)  # nobody writes the month first with dots
    if known is not None and not dotted and any(max(int(m[1]), int(m[3])) <= 12 for m in doubtful):
        proven.add(known)  # or one mistyped date would change how the others are read
    if len(proven) == 1 or (dotted and not proven):
        return proven.pop() if proven else bool(doubtful) or known
    doubt = f"{doubtful[0][0]!r}, where the day or the month may be first (set data.day_first)"
    raise InputError(f"Column {name!r} holds {CLASH if proven else doubt}. Write them YYYY-MM-DD.")


def days(series: pd.Series, day_first: bool | None, missing: Sequence[str] = ()) -> Array:
    """Days since 1970 in UTC, NaN where missing. A time without a zone is taken as it stands."""
    if not missing and is_iso(series):
        moments = pd.to_datetime(series, format="ISO8601", utc=True, errors="coerce")
        if moments.count() == series.count():
            return _since_1970(pd.DatetimeIndex(moments))
    codes, texts = distinct(series, missing, ())
    day_first = day_order(texts, series.name, day_first)
    spelt = np.array([_year_first(text, day_first) for text in texts], dtype=object)
    values = _since_1970(pd.to_datetime(spelt, format="mixed", utc=True, errors="coerce"))
    for index in np.flatnonzero(np.isnan(values)):
        if texts[index] not in NO_NUMBER:
            raise unreadable(series, codes == index, "a date such as 2024-01-31")
    return per_row(values, codes)


def in_order(moments: Array) -> bool:
    """Whether at least 95% of the steps from row to row go the same way in time."""
    steps = np.sign(np.diff(moments[~np.isnan(moments)]))
    return bool(abs(steps.sum()) >= 0.9 * np.abs(steps).sum() > 0)


def useful_parts(values: Array) -> tuple[str, ...]:
    """The time itself, and its phase in each cycle that the dates go through and can resolve."""
    moments = np.unique(values[~np.isnan(values)])
    span, step = np.ptp(moments), np.diff(moments).min(initial=np.inf)
    cycles = [name for name, period in PERIODS.items() if 2 * step <= period <= 1.1 * span]
    return ("time", *(f"{cycle} {wave}" for cycle in cycles for wave in ("sin", "cos")))


def part(values: Array, name: str) -> Array:
    if name == "time":
        return values
    cycle, wave = name.split()
    angle = 2 * np.pi * (values % PERIODS[cycle]) / PERIODS[cycle]
    # Rounded, so that every processor agrees, and a sine sampled at its zeros is constant.
    return np.round(np.sin(angle) if wave == "sin" else np.cos(angle), 6)


def _year_first(text: str, day_first: bool | None) -> str | None:
    if match := _YEAR_LAST.fullmatch(text):
        first, _, second, year, time = match.groups()
        day, month = (first, second) if day_first else (second, first)
        century = "" if len(year) == 4 else "19" if year >= "69" else "20"
        return f"{century}{year}-{month:0>2}-{day:0>2}{time.lstrip(',')}".upper()
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return str(np.datetime64("1899-12-30") + np.timedelta64(round(float(text) * 86400), "s"))
    if re.fullmatch(r"-?\d{11,13}", text):  # milliseconds since 1970, as pandas writes JSON
        return str(np.datetime64(int(text), "ms"))
    return text.upper() if looks_like_date(text) or _DIGITS.fullmatch(text) else None


def _since_1970(moments: pd.DatetimeIndex) -> Array:
    milliseconds = moments.tz_localize(None).round("ms").as_unit("ms").to_numpy()
    return (milliseconds - np.datetime64(0, "ms")) / np.timedelta64(1, "D")
