"""Cells as people type them, read as numbers or categories."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd

from . import Array
from .errors import InputError
from .schema import Column

COMMON_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "#N/A"]
MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a", "nan", "-nan", "nat", "null", "<na>", "\\n", "#n/a", "#na"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
NO_NUMBER = frozenset({"-", "--", "–", "—", "none", "missing", "unknown"})  # valid as categories
TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1"], 1.0)
TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0"], 0.0)
SAMPLE = 2000  # distinct texts that decide how a column is read
LARGEST = 1e150  # its square is finite

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_NUMBER = re.compile(
    r"(?P<before>[(+\-$€£¥₹ ]*)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?)(?P<power>e[+-]?\d+)?"
    r"(?P<after>[)\-]?) ?(?P<unit>(?:[$€£¥₹%°]|[^\W\d_])(?:[%°/]|[^\W\d_]){0,7}(?:(?<=m)[23])?)?"
    r"(?P<end>\)?)"
)
_CLOCK = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_DOTTED_CLOCK = re.compile(r"()([012]?\d)\.([0-5]\d)\.([0-5]\d)")
_SPELLINGS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{2,3})*[,' ]\d{3})(\.\d+)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}


def spelling(cell: object) -> str:
    """A cell as text. A float gets an exponent, so that its decimal mark is unambiguous."""
    return f"{cell:.17e}" if isinstance(cell, float | Decimal) else str(cell)


def plain(text: str) -> str:
    """`text` without its letter case, spare spaces and closing full stop."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-").replace("\u200b", "")
    return " ".join(text.split()).rstrip(".")


def category(text: str) -> str:
    """The plain text, with numbers normalised so that 1, 01 and 1.0 are one category."""
    if (text := plain(text)).isdecimal():
        return text.lstrip("0") or "0"
    return f"{float(text) + 0.0:.15g}" if _PLAIN.fullmatch(text) else text


def distinct(
    series: pd.Series, missing: Sequence[str] = (), literal: Iterable[str] | None = None
) -> tuple[Array, list[str]]:
    """Each row's index into the distinct plain texts, or −1 where it is missing, and the texts.

    Given `literal`, the texts are categories, and those in `literal` stay as they are spelt.
    """
    if series.dtype == object:
        series = series.map(spelling, na_action="ignore")
    codes, found = pd.factorize(series)
    marks, kept = set(map(category, missing)), set(literal or ())

    def key(text: str) -> str | None:
        if marks and category(text) in marks:
            return None
        if text.strip() in kept:
            return text.strip()
        text = plain(text) if literal is None else category(text)
        return None if text in MISSING else text

    merged, texts = pd.factorize(np.array([*map(key, map(spelling, found.tolist())), None], object))
    return merged[codes], list(texts)


def literals(series: pd.Series) -> tuple[str, ...]:
    """The spellings that are categories of their own, which `category` would merge.

    They are numerals such as 1.1 and 1.10, short codes such as AA and Aa when both are common,
    and declared pandas categories. Other differences of letter case are typing errors.
    """
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in series.value_counts().items():
        groups[category(str(cell))][str(cell).strip()] += count
    merged = {key: group for key, group in groups.items() if len(group) > 1 or key in MISSING}

    def differ(key: str, group: Counter[str]) -> bool:
        short = re.fullmatch(r".{1,2}|((.)\2)+", key) and key not in (*MISSING, *TRUTH)
        coded = _PLAIN.fullmatch(key) or (short and max(group.values()) <= 0.8 * group.total())
        return bool(coded) and len({re.sub(r"\.0?$", "", text) for text in group}) > 1

    if series.dtype == "category":
        return tuple(sorted(text for group in merged.values() for text in group if text))
    if not any(differ(*item) for item in merged.items()):
        return ()
    return tuple(sorted(text for key in merged.keys() - MISSING for text in merged[key]))


def per_row(values: Sequence[float] | Array, codes: Array) -> Array:
    """values[codes], with NaN for the code −1."""
    return np.append(np.asarray(values, np.float64), np.nan)[codes]


def readings(text: str) -> tuple[dict[str, float], str]:
    """A plain text's value under each decimal mark that fits it, and the unit beside it."""
    if text.lstrip("+-") in ("inf", "infinity", "∞"):
        return dict.fromkeys(".,", np.inf), ""
    if clock := _CLOCK.fullmatch(text) or _DOTTED_CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return dict.fromkeys(".,", 24 * days + hours + minutes / 60 + seconds / 3600), ""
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


def usual_unit(texts: Iterable[str]) -> str:
    units = Counter(unit for values, unit in map(readings, texts) if values)
    return max(units, key=units.__getitem__, default="")


def refuse_two_readings(text: str, place: str) -> None:
    values = readings(text)[0]
    if len(set(values.values())) > 1:
        doubt = f"{place} holds {text!r}, which may be {values['.']:g} or {values[',']:g}"
        raise InputError(f"{doubt}. Name the mark in data.decimal, or write no thousands mark.")


def typed(series: pd.Series, decimal: str | None = None) -> pd.Series | None:
    """The column in a numeric dtype, unless its cells must be read one at a time."""
    if series.dtype.kind == "m":
        return series.dt.total_seconds() / 3600
    if series.dtype == "str" and not (decimal == "," and series.str.contains(r"\.").any()):
        with suppress(ValueError):
            for part in series.head(50), series:  # the head makes a column of words fail quickly
                values = part.mask(part.isin(COMMON_MISSING)).astype("float64[pyarrow]")
            return values.astype(np.float64)
    return series if series.dtype.kind in "biuf" else None


def numbers(series: pd.Series, missing: Sequence[str] = (), column: Column | None = None) -> Array:
    """float64 in the column's unit, NaN where missing. Any other cell is refused."""
    column = column or Column(str(series.name))
    mark = series.attrs.get("decimal") or column.decimal
    if (found := typed(series, mark)) is not None:
        values = found.to_numpy(np.float64, na_value=np.nan) + 0.0  # a copy, and −0 becomes 0
        marks = [float(m) for m in map(plain, missing) if _PLAIN.fullmatch(m.replace("inf", "0"))]
        values[np.isin(values, marks)] = np.nan
        filled, values = (
            ~np.isnan(values),
            _converted(values, "", column.unit or "", column, series),
        )
        if found.dtype.kind == "b" and column.span and column.kind == "numeric":
            values[:] = np.nan  # as the word true would be
    else:
        codes, texts = distinct(series, missing)
        values = per_row(_parse(texts, column, mark), codes) + 0.0
        filled = per_row([text not in NO_NUMBER for text in texts], codes) == 1
    if not column.lenient and (stray := filled & np.isnan(values)).any():
        unit = {None: "like the others", "": "without a unit"}.get(column.unit)
        raise unreadable(series, stray, f"a number {unit or f'in {column.unit!r}'}")
    if (huge := np.abs(values) > LARGEST).any():
        raise unreadable(series, huge, f"a finite number below {LARGEST:g}")
    return values


def _parse(texts: Sequence[str], column: Column, mark: str | None) -> Array:
    """Each plain text's value, or NaN."""
    read = [readings(text) for text in texts]
    proven = {mark for values, _ in read if len(values) == 1 for mark in values}
    mark = proven.pop() if len(proven) == 1 else mark
    wanted = usual_unit(texts) if column.unit is None else column.unit
    parsed = np.full(len(texts), np.nan)
    for index, (text, (values, unit)) in enumerate(zip(texts, read, strict=True)):
        if mark is None and "," in text:
            refuse_two_readings(text, f"Column {column.name!r}")
        if values:
            value = values.get(mark or ".", next(iter(values.values())))
            parsed[index] = value and _converted(np.array(value), unit, wanted, column)
        elif column.kind == "boolean":
            parsed[index] = TRUTH.get(text, np.nan)
    return parsed


def _converted(
    values: Array, unit: str, wanted: str, column: Column, series: pd.Series | None = None
) -> Array:
    """`values` in the `wanted` unit, or NaN. A spreadsheet stores 12% as 0.12, so those convert."""
    top = max(map(abs, column.span), default=np.nan)
    if (unit, wanted) == ("", "%"):
        # A bare 1 may be 1% or 100%, unless a workbook stored it.
        stored = series is not None and series.attrs.get("text") is False
        fraction = (values % 1 != 0) | (values == 0) | stored
        return np.where(fraction & (np.abs(values) <= top / 50), 100 * values, np.nan)
    if (unit, wanted) == ("%", "") and top <= 2:
        return values / 100
    fits = unit in ("", wanted) or (not wanted and unit in "$€£¥₹")
    return values if fits else values * np.nan


def unreadable(series: pd.Series, rows: Array, expected: str) -> InputError:
    first = int(rows.argmax())
    row = series.index[first]
    return InputError(
        f"Column {series.name!r}, data row {(row if pd.api.types.is_integer(row) else first) + 1}, "
        f"holds {str(series.iloc[first])[:60]!r}, which is not {expected}. Correct or empty the "
        "cell. A sweep can also take an input in data.numeric, which reads such cells as missing, "
        "or in data.categorical or data.drop."
    )
