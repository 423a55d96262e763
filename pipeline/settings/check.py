"""Plain values to checked settings, and back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from pipeline.errors import InputError, suggestion

T = TypeVar("T")


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def check(kind: type[T], values: Any, key: str = "") -> T:
    """Build the dataclass `kind`, or name the first key that is unknown or out of range."""
    if not isinstance(values, Mapping):
        raise InputError(f"{key} must be a group of settings; got {values!r}.")
    hints = get_type_hints(kind, include_extras=True)
    known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    prefix = f"{key}." if key else ""
    checked = {}
    for name, value in values.items():
        if name not in known:
            near = suggestion(f"{prefix}{name}", [prefix + other for other in known])
            raise InputError(f"{prefix}{name} is not a setting. {near}")
        if group := _variant(hints[name], value, prefix + name):
            value = check(group, value, prefix + name)
        checked[name] = value
    try:
        return _adapter(kind).validate_python(checked)
    except ValidationError as failure:
        raise InputError(_explain(failure, prefix, values)) from None


def _variant(hint: Any, value: Any, key: str) -> Any:
    """The dataclass, among those that `hint` allows, which has the `kind` that `value` names."""
    options = get_args(hint) or (hint,)
    if get_origin(hint) is Literal or not all(is_dataclass(option) for option in options):
        return None
    if len(options) == 1 or not isinstance(value, Mapping):
        return options[0]
    kinds = {name: o for o in options for name in get_args(get_type_hints(o)["kind"])}
    named = str(value.get("kind"))
    if named not in kinds:
        raise InputError(f"{key}.kind cannot be {named!r}. {suggestion(named, kinds)}")
    return kinds[named]


def _explain(failure: ValidationError, prefix: str, values: Mapping[str, Any]) -> str:
    first = failure.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
        return str(cause)
    name = str(first["loc"][0])
    rules = dict.fromkeys(
        error["msg"].removeprefix("Input should be ").split(", ")[0]
        if error["type"].endswith(("parsing", "from_float"))
        else error["msg"].removeprefix("Input should be ")
        for error in failure.errors()
        if error["loc"][:1] == (name,)
    )
    return f"{prefix}{name} must be {', or '.join(rules)}; got {values.get(name)!r}."


def plain(settings: Any) -> dict[str, Any]:
    """Settings as JSON values, which `check` reads back."""
    return _adapter(type(settings)).dump_python(settings, mode="json")


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values under dotted keys."""
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, last = key.split(".")
        inner = nested
        for group in groups:
            inner = inner.setdefault(group, {})
        inner[last] = value
    return nested


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """One line for each dotted key whose value differs."""
    before, after = dict(flatten(old)), dict(flatten(new))
    return [
        f"{key}: was {before.get(key)}, now {after.get(key)}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
