"""Plain values to checked settings, and back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from pipeline.errors import InputError, suggestion
from pipeline.settings.space import DOMAINS
from pipeline.settings.study import Settings

T = TypeVar("T")
WORDING = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text",
    "tuple": "a list",
}
# What other tools call our keys.
SYNONYMS = {
    **dict.fromkeys(("lambda", "λ", "weight_decay", "alpha"), "space.lam"),
    **dict.fromkeys(("epochs", "steps", "max_iter"), "space.iterations"),
    **dict.fromkeys(("cv", "n_splits"), "validation.folds"),
    "learning_rate": "space.lr",
    "n_jobs": "workers",
    "random_state": "seed",
}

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
            typed = next(flatten({name: value}, prefix))[0]
            if kind is Settings or key in get_type_hints(Settings):
                raise InputError(_unknown(typed, prefix, known, values.get("kind")))
            near = suggestion(typed, [prefix + other for other in known])
            raise InputError(f"{typed} is not a setting. {near}")
        if group := _variant(hints[name], value, prefix + name):
            value = check(group, value, prefix + name)
        checked[name] = value
    try:
        made = _adapter(kind).validate_python(checked)
    except ValidationError as failure:
        raise InputError(_explain(failure, prefix, values)) from None
    for name, value in values.items():
        if isinstance(value, bool) and not isinstance(getattr(made, name), bool):
            raise InputError(f"{prefix}{name} is not a switch; got {str(value).lower()}.")
    return made


def _unknown(typed: str, prefix: str, known: list[str], kind: Any) -> str:
    """Why a key is refused, and the key or the choice of group that was most likely meant."""
    group, leaf = prefix.rstrip("."), typed.rpartition(".")[2]
    needs = {f"space.{key}": "" for key in DOMAINS} | dict(_keys())
    here = {prefix + name: "" for name in known}
    if needs.get(typed) and typed.startswith(f"{group}."):
        chosen = f"this {group}" if kind == "bundled" else f"{group}={kind}"
        return f"{typed} is not a setting of {chosen}. Add {needs[typed]}, or leave it out."
    leaves = {key.rpartition(".")[2]: key for key in reversed([*here, *needs])}
    near = get_close_matches(leaf, leaves | SYNONYMS, n=1, cutoff=0.8)
    meant = [(leaves | SYNONYMS)[name] for name in near]
    meant = get_close_matches(typed, here | needs, n=1, cutoff=0.9) or meant
    if not meant:
        return f"{typed} is not a setting. {suggestion(typed.removeprefix(prefix), known)}"
    also = "" if meant[0] in here or not needs.get(meant[0]) else f", with {needs[meant[0]]}"
    return f"{typed} is not a setting. Did you mean {meant[0]}{also}?"


def _keys() -> Iterator[tuple[str, str]]:
    """Every dotted key, with the choice of group that it needs if not every choice has it."""
    for group, hint in get_type_hints(Settings).items():
        options = get_args(hint) or (hint,)
        if not all(map(is_dataclass, options)):
            yield group, ""
            continue
        for name in dict.fromkeys(field.name for option in options for field in fields(option)):
            having = [o for o in options if name in {field.name for field in fields(o)}]
            kinds = [kind for o in having for kind in get_args(get_type_hints(o).get("kind"))]
            chosen = " or ".join(f"{group}={kind}" for kind in kinds if kind != "bundled")
            yield f"{group}.{name}", chosen if len(having) < len(options) else ""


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
    if first["type"] == "missing":
        return f"{prefix}{'.'.join(map(str, first['loc']))} is missing. Give it a value."
    rules = dict.fromkeys(
        WORDING.get(error["type"].partition("_")[0], error["msg"].removeprefix("Input should be "))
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
