"""Plain values to checked settings, and back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError

from pipeline.core.settings.space import DOMAINS
from pipeline.errors import InputError, suggestion

UNKNOWN = ("unexpected_keyword_argument", "invalid_key")
WORDING = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text",
    "tuple": "a list",
    **dict.fromkeys(("dataclass", "dict", "model"), "a group of settings"),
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


def check[T](kind: type[T], values: Any, key: str = "") -> T:
    """Build the dataclass `kind`, or name the first key that is unknown or out of range.

    `key` is where `values` lie in a larger config, for messages.
    """
    prefix = f"{key}." if key else ""
    try:
        made = _adapter(kind).validate_python(values, extra="forbid")
    except ValidationError as failure:
        raise InputError(_explain(failure.errors(), kind, values, prefix)) from None
    stored = dict(flatten(plain(made), prefix))
    for name, value in flatten(values, prefix):  # pydantic would take true for 1
        if isinstance(value, bool) and not isinstance(stored.get(name, value), bool):
            raise InputError(f"{name} is not a switch; got {str(value).lower()}.")
    return made


def _explain(errors: list[Any], root: type, values: Any, prefix: str) -> str:
    """One sentence for one of pydantic's errors. A misspelt key often causes the others."""
    error = next((error for error in errors if error["type"] in UNKNOWN), errors[0])
    context, (*path, last) = error.get("ctx", {}), error["loc"] or ("",)
    if isinstance(context.get("error"), InputError):
        return str(context["error"])
    if error["type"] in (*UNKNOWN, "missing"):
        group, given = _locate(path, values, prefix)
        if error["type"] == "missing":
            return f"{group}{last} is missing. Give it a value."
        typed = next(flatten({last: error["input"]}, group))[0]
        return _unknown(typed, group, given.get("kind"), dict(_keys(root, prefix)))
    group, given = _locate(error["loc"], values, prefix)
    if error["type"] == "union_tag_invalid":
        kinds = context["expected_tags"].replace("'", "").split(", ")
        return f"{group}kind cannot be {context['tag']!r}. {suggestion(context['tag'], kinds)}"
    if error["type"] == "union_tag_not_found":
        return f"{group}kind is missing. Give it a value."
    rules = dict.fromkeys(
        WORDING.get(other["type"].partition("_")[0], other["msg"].removeprefix("Input should be "))
        for other in errors
        if _locate(other["loc"], values, prefix)[0] == group
    )
    return f"{group.rstrip('.') or 'The config'} must be {', or '.join(rules)}; got {given!r}."


def _locate(path: Iterable[Any], value: Any, prefix: str) -> tuple[str, Any]:
    """The dotted prefix and the value at an error's path, which also names members of unions."""
    for part in path:
        if isinstance(value, Mapping):
            is_key = part in value and part != value.get("kind")
        else:
            is_key = isinstance(part, int) and isinstance(value[part], Mapping)
        if is_key:
            prefix, value = f"{prefix}{part}.", value[part]
    return prefix, value


def _unknown(typed: str, prefix: str, kind: Any, keys: Mapping[str, list[str]]) -> str:
    """Why a key is refused, and the key or the choice of group that was most likely meant."""
    group = prefix.rstrip(".")
    usable = [key for key, kinds in keys.items() if not (prefix and kinds) or kind in kinds]
    known = [key.removeprefix(prefix).split(".")[0] for key in usable if key.startswith(prefix)]
    here = [prefix + name for name in known]

    def choices(key: str) -> str:
        kinds = (name for name in keys.get(key, ()) if name != "bundled")
        return " or ".join(f"{key.partition('.')[0]}={name}" for name in kinds)

    if choices(typed):
        chosen = f"this {group}" if kind == "bundled" else f"{group}={kind}"
        return f"{typed} is not a setting of {chosen}. Add {choices(typed)}, or leave it out."
    leaves = {key.rpartition(".")[2]: key for key in reversed([*here, *keys])}
    leaves |= {name: key for name, key in SYNONYMS.items() if key in keys}
    near = get_close_matches(typed.rpartition(".")[2], leaves, n=1, cutoff=0.8)
    meant = get_close_matches(typed, [*here, *keys], n=1, cutoff=0.9) or [leaves[n] for n in near]
    if not meant:
        listed = suggestion(typed.removeprefix(prefix), known) if known else "Leave it out."
        return f"{typed} is not a setting. {listed}"
    also = f", with {choices(meant[0])}" if meant[0] not in here and choices(meant[0]) else ""
    return f"{typed} is not a setting. Did you mean {meant[0]}{also}?"


def _keys(root: type, prefix: str) -> Iterator[tuple[str, list[str]]]:
    """Every dotted key, with the kinds of its group that have it, unless all of them do."""
    hints = get_type_hints(root)
    for group in (field.name for field in fields(root)):
        if group == "space":
            yield from ((f"{prefix}space.{key}", []) for key in DOMAINS)
        options = get_args(hints[group]) or (hints[group],)
        if not all(map(is_dataclass, options)):
            yield prefix + group, []
            continue
        for name in dict.fromkeys(field.name for option in options for field in fields(option)):
            having = [o for o in options if name in {field.name for field in fields(o)}]
            kinds = [kind for o in having for kind in get_args(get_type_hints(o).get("kind"))]
            yield f"{prefix}{group}.{name}", kinds if len(having) < len(options) else []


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
