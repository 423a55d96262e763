"""Hydra's sweep grammar, read as dimensions of the space."""

import math
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString
from hydra.errors import HydraException

from pipeline.errors import InputError
from pipeline.settings.space import DOMAINS, Choice, Dimension, Interval, Value, ends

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


def dimension(name: str, given: Any) -> Dimension:
    """The dimension that a value, a list or a line of the grammar describes."""
    key = f"space.{name}"
    if isinstance(given, str):
        found = _from_text(key, given)
    elif isinstance(given, Sequence):
        found = _choice(key, given)
    else:
        found = _choice(key, [given])
    return _within_domain(key, name, found) if name in DOMAINS else found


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
    values = [value.text if isinstance(value, QuotedString) else value for value in given]
    if not values or not all(isinstance(v, bool | int | float | str) and v != "" for v in values):
        raise InputError(f"{key} has no usable values. {FORMS}")
    return Choice(values=tuple(dict.fromkeys(values)))


def _interval(key: str, low: float, high: float, log: bool, integer: bool) -> Interval:
    if not -math.inf < low < high < math.inf:
        raise InputError(
            f"{key} needs an interval from a lower to a higher number; got {low:g} to {high:g}. "
            "Put the smaller number first, or give one value to fix it."
        )
    if log and low <= 0:
        raise InputError(f"{key} is on a log scale, so it must start above 0; got {low:g}.")
    return Interval(low=float(low), high=float(high), log=log, integer=integer)


def _within_domain(key: str, name: str, found: Dimension) -> Dimension:
    domain = DOMAINS[name]
    given: Sequence[Value] = found.values if isinstance(found, Choice) else ends(found)
    numbers = []
    for value in given:
        number = math.nan if isinstance(value, bool | str) else value
        if not domain.least <= number <= domain.most or (domain.integer and number % 1):
            kind = "whole numbers" if domain.integer else "numbers"
            least = "above 0" if 0 < domain.least < 1e-20 else f"from {domain.least:g}"
            raise InputError(f"{key} takes {kind} {least} to {domain.most:g}; got {value!r}.")
        numbers.append(int(number) if domain.integer else float(number))
    if isinstance(found, Choice):
        return Choice(values=tuple(numbers))
    return _interval(key, *ends(found), found.log, domain.integer)
