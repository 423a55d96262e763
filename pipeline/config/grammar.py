"""Hydra's sweep grammar, read as dimensions of the space."""

import json
import math
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString
from hydra.errors import HydraException

from pipeline.core.settings.space import Choice, Coded, Dimension, Domain, Interval, ends
from pipeline.errors import InputError

MAX_VALUES = 100_000
FORMS = "Give a value, a list such as 16,32,64, range(1,5) or tag(log,interval(1e-4,10))."


def parse(override: str) -> Override:
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException as failure:
        # Hydra's message helps only where a function, such as range, refused its arguments.
        reason = str(failure).splitlines()[0]
        reason = reason if "evaluating" in reason else "check its brackets and quotes"
        fix = FORMS if override.startswith("space.") else "Write settings as key=value."
        raise InputError(f"Cannot read {override!r}: {reason}. {fix}") from None


def dimension(key: str, given: Any, domain: Domain | None) -> Dimension:
    """The dimension that a value, a list or a line of the grammar describes."""
    if "." in (name := key.removeprefix("space.")):
        raise InputError(
            f"{key} is nested, but a key under space is the name of one argument. Write "
            f"space.{name.replace('.', '_')}. {FORMS}"
        )
    if isinstance(given, str):
        found = _from_text(key, given)
    else:
        found = _choice(key, given if isinstance(given, Sequence) else [given])
    if domain is None:
        return found
    if isinstance(found, Choice):
        return Choice(values=tuple(dict.fromkeys(number(key, v, domain) for v in found.values)))
    low, high = (number(key, end, domain) for end in ends(found))
    return _interval(key, low, high, found.log, domain.integer)


def listed(key: str, text: str) -> Any:
    """One value, or several with or without brackets."""
    override = parse(f"{key}={text}")
    if override.is_interval_sweep():
        raise InputError(f"{key} takes a value or a list of them; got {text!r}.")
    if override.is_sweep_override():
        return list(override.sweep_iterator(_unquoted))
    return override.value()


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_unquoted, value)]
    return value.text if isinstance(value, QuotedString) else value


def _from_text(key: str, text: str) -> Dimension:
    override = parse(f"{key}={text}")
    value: Any = override.value()
    if not override.is_sweep_override():
        return _choice(key, value if isinstance(value, list) else [value])
    tags = set(getattr(value, "tags", ()))
    if tags - {"log"}:
        raise InputError(f"{key} has the tag {min(tags - {'log'})!r}; the only tag is log.")
    if override.is_interval_sweep():
        integer = "int(" in text.replace(" ", "")
        return _interval(key, value.start, value.end, bool(tags), integer)
    if override.is_range_sweep():
        if not value.step or (count := (value.stop - value.start) / value.step) <= 0:
            raise InputError(
                f"{key}={text} is empty: range(start,stop) counts up from start and leaves out "
                "stop. Put the smaller number first."
            )
        whole = all(isinstance(end, int) for end in (value.start, value.stop, value.step))
        if whole and value.step == 1 and count > 1:
            return _interval(key, value.start, value.stop - 1, bool(tags), integer=True)
        if count > MAX_VALUES:
            raise InputError(f"{key} lists over {MAX_VALUES:,} values. Use interval(low,high).")
        return _choice(key, list(value.range()))
    if not hasattr(value, "list"):
        raise InputError(f"Cannot sweep {key}={text}. {FORMS}")
    return _choice(key, value.list)


def _choice(key: str, given: Sequence[Any]) -> Choice:
    values = list(map(_unquoted, given))
    refuse_infinite(key, values)
    coded = []
    for place, value in enumerate(values):
        if value is None or isinstance(value, list):
            values[place] = json.dumps(value, separators=(",", ":"))
            coded.append(values[place])
    if not values or not all(isinstance(v, bool | int | float | str) and v != "" for v in values):
        raise InputError(f"{key} has no usable values. {FORMS}")
    distinct = tuple({(type(value), value): value for value in values}.values())
    return Coded(values=distinct, coded=tuple(coded)) if coded else Choice(values=distinct)


def refuse_infinite(key: str, value: Any) -> None:
    """A study's record is JSON, which has no such numbers."""
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{key} takes numbers that are finite, such as 1e30; got {value}.")
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            refuse_infinite(key, part)


def _interval(key: str, low: float, high: float, log: bool, integer: bool) -> Interval:
    if not -math.inf < low < high < math.inf:
        raise InputError(
            f"{key} needs an interval from a lower to a higher number; got {low:g} to {high:g}. "
            "Put the smaller number first, or give one value to fix it."
        )
    if log and low <= 0:
        raise InputError(f"{key} is on a log scale, so it must start above 0; got {low:g}.")
    return Interval(low=float(low), high=float(high), log=log, integer=integer)


def number(key: str, value: Any, domain: Domain) -> float:
    """The value, in the type that one of Occam's own keys has."""
    found = value if type(value) in (int, float) else math.nan
    if not domain.least <= found <= domain.most or (domain.integer and found % 1):
        kind = "whole numbers" if domain.integer else "numbers"
        least = "above 0" if 0 < domain.least < 1e-20 else f"from {domain.least:g}"
        raise InputError(f"{key} takes {kind} {least} to {domain.most:g}; got {value!r}.")
    return int(found) if domain.integer else float(found)
