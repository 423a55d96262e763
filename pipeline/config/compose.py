"""Composing the config groups and the user's overrides into checked settings."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from pipeline.config import grammar
from pipeline.config.code import name_of, with_code
from pipeline.config.folder import Config
from pipeline.config.targets import TARGET, keep_environment_out, names_code, without_targets
from pipeline.core.settings.as_yaml import escaped
from pipeline.core.settings.check import check, flatten
from pipeline.core.settings.code import CODE_ARGUMENTS, CODE_KEYS
from pipeline.core.settings.space import DOMAINS
from pipeline.errors import InputError
from pipeline.study.settings import Settings

# Paths and column names are taken as typed: in Hydra's grammar their commas, brackets and accents
# would have to be quoted.
TEXT_KEYS = {
    *("name", "note", "objective", "store", "validation.group", "validation.time"),
    *("tracking.uri", "tracking.optuna", "executor.address"),
    *(f"data.{key}" for key in ("path", "val_path", "test_path", "target", "weight", "sheet")),
    "data.positive",
    *(f"data.{key}" for key in ("separator", "decimal", "encoding")),
    *(f"{group}.{key}" for group, key in CODE_KEYS.items()),
}
LIST_KEYS = {f"data.{key}" for key in ("numeric", "categorical", "date", "drop", "missing")}
COSTS = "metric.costs"
UNSWEPT = ("space", "when", "queue", "note", "tags")  # -m leaves their commas alone
ITEM = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,\s][^,]*?)\s*(?:,|$)""")  # quotes keep their commas
BAD_VALUES = (ValueError, TypeError, RecursionError)  # OmegaConf raises these as well as its own


def compose(
    overrides: Sequence[str] = (),
    values: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    config_name: str = "config",
) -> Settings:
    """Settings from `key=value` overrides and then `values`, which may be nested or dotted."""
    functions = {_code_group(key): f for key, f in flatten(values or {}) if callable(f)}
    composed = compose_values(overrides, values, config_dir, config_name)
    for key, value in flatten(composed):
        if key == "queue" or key.startswith("when.") or ".arguments." in key:
            grammar.refuse_infinite(key, value)
    if bound := [group for group in CODE_KEYS if "arguments" in str(composed.get(group))]:
        written = compose_values(overrides, values, config_dir, config_name, resolve=False)
        for group in bound:
            keep_environment_out(composed[group], written[group], str(written))
    _read_spaces(composed)
    return with_code(check(Settings, composed), functions)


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
    for key, value in dict([*_typed(overrides, files), *_dotted(values or {})]).items():
        group = key.removesuffix(".kind")
        options = files.options(group) if isinstance(value, str) else []
        if key == "objective" and value not in options:
            assigned[f"objective.{TARGET}"] = value
        elif key in CODE_KEYS and names_code(value):
            choices[key], assigned[f"{key}.{CODE_KEYS[key]}"] = "custom", value
        elif key.startswith(f"{COSTS}."):  # a label may hold dots
            assigned.setdefault(COSTS, {})[key.removeprefix(f"{COSTS}.")] = value
        elif key == "metric" and options and value not in options:
            choices[key], assigned["metric.name"] = "scorer", value
        elif options and (key == group or value in options):
            choices[group] = value
        else:
            assigned[key] = value
    # In a path or a name, ${...} is plain text unless it reads the environment.
    assigned |= {key: escaped(assigned[key], r"oc\.env:") for key in filter(_is_text, assigned)}
    try:
        config = files.load(choices, assigned)
        composed: Any = OmegaConf.to_container(config, resolve=resolve)
        return without_targets(composed)
    except InputError:
        raise
    except (HydraException, OmegaConfBaseException, YAMLError, *BAD_VALUES) as error:
        reason = str(error).split("\n\n")[0].split("\n    full_key")[0].strip()
        raise InputError(f"Cannot compose the config: {reason}") from None


def _read_spaces(composed: dict[str, Any]) -> None:
    """Turn the sweep grammar into dimensions. An objective's keys mean what its author likes."""
    model = composed["model"] if isinstance(composed.get("model"), dict) else {}
    domains = {} if model.get("kind") == "function" else DOMAINS
    tiers, queue = model.get("by_size"), composed["queue"]
    for holder in composed, *(tiers if isinstance(tiers, list) else ()):
        if not isinstance(holder, dict):
            raise InputError(f"model.by_size lists groups such as {{rows: 0}}; got {holder!r}.")
        if not isinstance(space := holder.get("space") or {}, Mapping):
            raise InputError(f"space holds keys such as space.lam; got {space!r}.")
        holder["space"] = {
            name: grammar.dimension(f"space.{name}", given, domains.get(name))
            for name, given in flatten(space)
        }
    if not isinstance(queue, list) or not all(isinstance(params, dict) for params in queue):
        raise InputError(f"queue lists settings, as in [{{lam:0.1,depth:2}}]; got {queue!r}.")
    for params in queue:
        for name in params.keys() & domains:
            params[name] = grammar.number(f"{name} in queue", params[name], domains[name])


def _typed(overrides: Sequence[str], files: Config) -> Iterator[tuple[str, Any]]:
    for override in overrides:
        key, equals, text = override.lstrip("+").partition("=")
        if not equals or not all(key.split(".")) or key.startswith("~"):
            raise InputError(f"Cannot read {override!r}. Write settings as key=value.")
        if not (options := files.options(key)) or key == "objective":
            yield from flatten({key: _value(key, text)})
            continue
        if _unquoted(text) not in options and "," in text and not names_code(text):
            _refuse_sweep(key, text)
        yield key, _unquoted(text)


def _dotted(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Python values as YAML could hold them. A function stands for its name."""
    for key, value in flatten(values):
        if callable(value):
            yield key, name_of(value)
        elif not isinstance(value, Mapping):  # an empty mapping sets nothing
            yield key, _plain(value)


def _code_group(key: str) -> str:
    if key not in CODE_ARGUMENTS:
        raise InputError(f"{key} cannot be a function; only objective, {', '.join(CODE_KEYS)} can.")
    return CODE_ARGUMENTS[key]


def _plain(value: Any) -> Any:
    if isinstance(value, range):
        return f"range({value.start},{value.stop},{value.step})"
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def _is_text(key: str) -> bool:
    return key in TEXT_KEYS | LIST_KEYS or key.startswith("tags.") or key.endswith(TARGET)


def expand(overrides: Sequence[str]) -> list[list[str]]:
    """One list of overrides for each combination of the values swept outside `space`."""
    choices = []
    for override in overrides:
        key, _, text = override.partition("=")
        key = key.lstrip("+")
        if key.partition(".")[0] in UNSWEPT or key in (*LIST_KEYS, COSTS) or os.path.exists(text):
            choices.append([override])
        elif _is_text(key) or (key in CODE_KEYS and ":" in text):
            choices.append([f"{key}={item}" for item in ITEM.findall(text) or [text]])
        elif (parsed := grammar.parse(override)).is_interval_sweep():
            raise InputError(f"-m runs one study for each value, so list those of {key}.")
        elif parsed.is_sweep_override():
            choices.append([f"{key}={value}" for value in parsed.sweep_string_iterator()])
        else:
            choices.append([override])
    return [list(combination) for combination in itertools.product(*choices)]


def _value(key: str, text: str) -> Any:
    if key.startswith("space.") or (key == "queue" and not text.startswith("[")):
        return text
    if key in LIST_KEYS and text[:1] + text[-1:] == "[]":
        return [_unquoted(item) for item in ITEM.findall(text[1:-1])]
    if key == COSTS and text[:1] + text[-1:] == "{}":  # Hydra's grammar refuses a label like >50K
        pairs = (item.rpartition(":") for item in ITEM.findall(text[1:-1]))
        return {_unquoted(label.strip()): cost.strip() for label, _, cost in pairs}
    if _is_text(key):
        return None if text == "null" else _unquoted(text)
    if key.startswith("when."):
        return grammar.listed(key, text)
    _refuse_sweep(key, text)
    return grammar.parse(f"{key}={text}").value()


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _refuse_sweep(key: str, text: str) -> None:
    if grammar.parse(f"{key}={text}").is_sweep_override():
        if (last := key.rpartition(".")[2]) in DOMAINS and key != "data.order":
            raise InputError(f"{key} is not a setting. Did you mean space.{last}?")
        within = f" Or, if the model can, sweep space.{last}." if key.startswith("model.") else ""
        if key.isidentifier() and key not in Settings.__annotations__ and key != "objective":
            raise InputError(f"{key} is not a setting. To sweep it, write space.{key}={text}.")
        raise InputError(
            f"{key}={text} has several values, and only keys under space are swept within a "
            f"study. Add -m to run one study for each.{within}"
        )
