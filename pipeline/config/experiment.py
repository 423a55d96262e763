"""An experiment's YAML and the user's overrides to checked settings."""

from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from typing import Any, get_origin, get_type_hints

from pipeline.config import grammar
from pipeline.config.folder import compose_packaged
from pipeline.core.settings.check import check, flatten, nest
from pipeline.core.settings.experiments import Experiment, named
from pipeline.errors import InputError, suggestion

MOST_VALUES = 500
TEXT_KEYS = ("store", "figures", "tracking.uri")  # taken as typed


def compose_experiment(name: str, overrides: Sequence[str] = ()) -> Experiment:
    """A key that holds a list takes `120`, `100,120`, `[100,120]` or `range(60,131,10)`."""
    kind = named(name)
    is_list = {key: many for key, many in _keys(kind) if key != "tracking.optuna"}
    values = dict(flatten(compose_packaged(f"experiment/{name}")))
    for override in overrides:
        key, equals, text = override.lstrip("+").partition("=")
        if not (equals and text):
            raise InputError(f"Cannot read {override!r}. Write settings as key=value.")
        if key not in is_list:
            raise InputError(f"{name} has no setting {key}. {suggestion(key, is_list)}")
        values[key] = text
    return check(kind, nest({key: _read(key, v, is_list[key]) for key, v in values.items()}))


def _keys(kind: Any, prefix: str = "") -> Iterator[tuple[str, bool]]:
    """Each dotted key, and whether it holds a list."""
    for name, hint in get_type_hints(kind).items():
        if is_dataclass(hint):
            yield from _keys(hint, f"{prefix}{name}.")
        elif not name.startswith("_"):
            yield prefix + name, get_origin(hint) is tuple


def _read(key: str, given: Any, is_list: bool) -> Any:
    if key in TEXT_KEYS:
        return given
    found = _parse(key, given) if isinstance(given, str) else given
    numbers = found if isinstance(found, list) else [found]
    if not numbers or not all(type(number) in (int, float) for number in numbers):
        raise InputError(f"{key} takes {'numbers' if is_list else 'a number'}; got {given!r}.")
    if not is_list and len(numbers) > 1:
        raise InputError(f"{key} takes one value in this experiment; got {given!r}.")
    return sorted(set(numbers)) if is_list else numbers[0]


def _parse(key: str, text: str) -> Any:
    override = grammar.parse(f"{key}={text}")
    value: Any = override.value()
    if override.is_range_sweep():
        if not value.step or not 0 < (value.stop - value.start) / value.step <= MOST_VALUES:
            raise InputError(f"{key}={text} must hold from 1 to {MOST_VALUES} values.")
        return list(value.range())
    return getattr(value, "list", value)
