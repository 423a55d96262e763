"""Composing the config groups and the user's overrides into checked settings."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from pipeline.config import grammar
from pipeline.config.folder import Config
from pipeline.errors import InputError
from pipeline.settings.check import check, flatten
from pipeline.settings.code import CODE_ARGUMENTS, CODE_KEYS, Custom
from pipeline.settings.space import DOMAINS
from pipeline.study.settings import Settings

# Paths and column names are taken as typed: in Hydra's grammar their commas, brackets and accents
# would have to be quoted.
TEXT_KEYS = {
    *("name", "note", "objective", "store", "validation.group", "validation.time"),
    *("tracking.uri", "tracking.optuna", "executor.address"),
    *(f"data.{key}" for key in ("path", "val_path", "test_path", "target", "sheet")),
    *(f"data.{key}" for key in ("separator", "decimal", "encoding")),
    *(f"{group}.{key}" for group, key in CODE_KEYS.items()),
}
LIST_KEYS = {f"data.{key}" for key in ("numeric", "categorical", "date", "drop", "missing")}
ITEM = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,\s][^,]*?)\s*(?:,|$)""")  # quotes keep their commas
BAD_VALUES = (ValueError, TypeError, RecursionError)  # OmegaConf raises these as well as its own


def compose(
    overrides: Sequence[str] = (),
    values: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    config_name: str = "config",
) -> Settings:
    """Settings from `key=value` overrides and then `values`, which may be nested or dotted."""
    composed = compose_values(overrides, values, config_dir, config_name)
    model = composed.get("model")
    tiers = model.get("by_size") if isinstance(model, dict) else None
    for holder in composed, *(tiers if isinstance(tiers, list) else ()):
        if not isinstance(holder, dict):
            raise InputError(f"model.by_size lists groups such as {{rows: 0}}; got {holder!r}.")
        if not isinstance(space := holder.get("space") or {}, Mapping):
            raise InputError(f"space holds keys such as space.lam; got {space!r}.")
        holder["space"] = {key: grammar.dimension(key, given) for key, given in space.items()}
    settings = check(Settings, composed)
    if any(isinstance(getattr(settings, group), Custom) for group in CODE_KEYS):
        from pipeline.config import code

        return code.with_code(settings, dict(_functions(values or {})))
    return settings


def compose_values(
    overrides: Sequence[str] = (),
    values: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    config_name: str = "config",
    resolve: bool = True,
) -> dict[str, Any]:
    """The composed config as plain values, with its keys still to be checked."""
    files = Config(config_dir, config_name)
    choices: dict[str, str] = {}
    assigned: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.lstrip("+").partition("=")
        if not equals or not all(key.split(".")) or key.startswith("~"):
            raise InputError(f"Cannot read {override!r}. Write settings as key=value.")
        if not (options := files.options(key)):
            assigned |= flatten({key: _value(key, text)})
            continue
        if _unquoted(text) not in options and "," in text and ":" not in text:
            _refuse_sweep(key, text)
        choices[key] = _unquoted(text)
    typed, assigned = assigned, {}
    for key, value in *typed.items(), *_dotted(values or {}):
        group = key.removesuffix(".kind")
        options = files.options(group)
        if options and isinstance(value, str) and (key == group or value in options):
            choices[group] = value
        else:
            assigned[key] = value
    if "objective" in assigned:
        choices = {"data": "none"} | choices | {"model": "function"}
        assigned["model.build"] = assigned.pop("objective")
    try:
        config = files.load(choices)
        for key, value in assigned.items():
            OmegaConf.update(config, key, _escaped(key, value, resolve), merge=False)
        composed: Any = OmegaConf.to_container(config, resolve=resolve)
    except InputError:
        raise
    except (HydraException, OmegaConfBaseException, YAMLError, *BAD_VALUES) as error:
        reason = str(error).split("\n\n")[0].split("\n    full_key")[0].strip()
        raise InputError(f"Cannot compose the config: {reason}") from None
    return composed


def _dotted(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Python values as YAML could hold them. A function stands for its name."""
    for key, value in flatten(values):
        if callable(value):
            from pipeline.config.code import name_of

            if key == "objective":
                yield key, name_of(value)
                continue
            group = _code_group(key)
            yield group, "custom"
            yield f"{group}.{CODE_KEYS[group]}", name_of(value)
        elif not isinstance(value, Mapping):  # an empty mapping sets nothing
            yield key, _plain(value)


def _functions(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((_code_group(key), value) for key, value in flatten(values) if callable(value))


def _code_group(key: str) -> str:
    if key not in CODE_ARGUMENTS:
        raise InputError(f"{key} cannot be a function; only objective, {', '.join(CODE_KEYS)} can.")
    return CODE_ARGUMENTS[key]


def _plain(value: Any) -> Any:
    if isinstance(value, range):
        return f"range({value.start},{value.stop},{value.step})"
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def _escaped(key: str, value: Any, resolve: bool) -> Any:
    """In a path or a name, ${...} is plain text unless it reads the environment."""
    if isinstance(value, list):
        return [_escaped(key, part, resolve) for part in value]
    if resolve and key in TEXT_KEYS | LIST_KEYS and isinstance(value, str):
        return re.sub(r"(\\*)\$\{(?!oc\.env:)", r"\1\1\\${", value)
    return value


def expand(overrides: Sequence[str]) -> list[list[str]]:
    """One list of overrides for each combination of the values swept outside `space`."""
    choices = []
    for override in overrides:
        key, _, text = override.partition("=")
        if key.lstrip("+").startswith("space.") or key in LIST_KEYS or Path(text).exists():
            choices.append([override])
        elif key in TEXT_KEYS:
            choices.append([f"{key}={item}" for item in ITEM.findall(text) or [text]])
        elif (parsed := grammar.parse(override)).is_interval_sweep():
            raise InputError(f"-m runs one study for each value, so list those of {key}.")
        elif parsed.is_sweep_override():
            choices.append([f"{key}={value}" for value in parsed.sweep_string_iterator()])
        else:
            choices.append([override])
    return [list(combination) for combination in itertools.product(*choices)]


def to_yaml(values: Mapping[str, Any]) -> str:
    return OmegaConf.to_yaml(OmegaConf.create(dict(values)))


def _value(key: str, text: str) -> Any:
    if key.startswith("space."):
        return text
    if key in LIST_KEYS and text[:1] + text[-1:] == "[]":
        return [_unquoted(item) for item in ITEM.findall(text[1:-1])]
    if key in TEXT_KEYS | LIST_KEYS:
        return None if text == "null" else _unquoted(text)
    _refuse_sweep(key, text)
    return grammar.parse(f"{key}={text}").value()


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _refuse_sweep(key: str, text: str) -> None:
    if grammar.parse(f"{key}={text}").is_sweep_override():
        if (last := key.rpartition(".")[2]) in DOMAINS and key != "data.order":
            raise InputError(f"{key} is not a setting. Did you mean space.{last}?")
        raise InputError(
            f"{key}={text} has several values, and only keys under space are swept within a "
            "study. Add -m to run one study for each."
        )
