"""Composing the config groups and the user's overrides into checked settings."""

import itertools
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

# The public `compose` needs Hydra's global state, which the caller's own Hydra app may hold, and
# cannot put the user's folder before ours.
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from pipeline.config import grammar
from pipeline.errors import InputError, suggestion
from pipeline.settings.check import check
from pipeline.settings.study import Settings

# Paths and column names are taken as typed: in Hydra's grammar their commas, brackets and accents
# would have to be quoted.
TEXT_KEYS = {
    *("name", "store", "validation.group", "validation.time"),
    *("tracking.uri", "tracking.optuna", "executor.address"),
    *(f"data.{key}" for key in ("path", "val_path", "test_path", "target", "sheet")),
    *(f"data.{key}" for key in ("separator", "decimal", "encoding")),
}
LIST_KEYS = {f"data.{key}" for key in ("numeric", "categorical", "date", "drop", "missing")}


def compose(
    overrides: Sequence[str] = (),
    values: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    config_name: str = "config",
) -> Settings:
    """Settings from `key=value` overrides, and from `values` under dotted keys."""
    composed = compose_values(overrides, values, config_dir, config_name)
    tiers = composed.get("model", {}).get("by_size") or ()
    for holder in composed, *tiers:
        space = holder.get("space") or {}
        if not isinstance(space, Mapping):
            raise InputError(f"space holds keys such as space.lam; got space={space!r}.")
        holder["space"] = {key: grammar.dimension(key, given) for key, given in space.items()}
    return check(Settings, composed)


def compose_values(
    overrides: Sequence[str] = (),
    values: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
    config_name: str = "config",
) -> dict[str, Any]:
    """The composed config as plain values, with its keys still to be checked."""
    loader = _loader(config_dir)
    groups, assigned = [], {}
    for override in overrides:
        key, equals, text = override.lstrip("+").partition("=")
        if not equals or key.startswith("~"):
            raise InputError(f"Cannot read {override!r}. Write settings as key=value.")
        options = loader.get_group_options(key) if key.isidentifier() and key != "hydra" else []
        if not options:
            assigned[key] = _value(key, text)
        elif text in options:
            groups.append(override)
        else:
            _refuse_sweep(key, text)
            raise InputError(f"{key} cannot be {text!r}. {suggestion(text, options)}")
    try:
        config = _load(loader, config_name, groups)
        OmegaConf.set_struct(config, False)
        del config["hydra"]
        late = dict(values or {})
        for key, value in assigned.items():
            if key in TEXT_KEYS | LIST_KEYS:
                late[key] = value
            else:
                OmegaConf.update(config, key, value, merge=False)
        composed: Any = OmegaConf.to_container(config, resolve=True)
    except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as failure:
        reason = str(failure).split("\n\n")[0].strip()
        raise InputError(f"Cannot compose the config: {reason}") from None
    for key, value in late.items():
        *path, last = key.split(".")
        holder = composed
        for group in path:
            holder = holder.setdefault(group, {})
        holder[last] = value
    return composed


def expand(overrides: Sequence[str]) -> list[list[str]]:
    """One list of overrides for each combination of the values swept outside `space`."""
    choices = []
    for override in overrides:
        key, _, text = override.partition("=")
        if key.lstrip("+").startswith("space.") or key in LIST_KEYS or Path(text).exists():
            choices.append([override])
        elif key in TEXT_KEYS:
            parts = [text] if text[:1] in "'\"," else text.split(",")
            choices.append([f"{key}={part}" for part in parts])
        elif (parsed := grammar.parse(override)).is_interval_sweep():
            raise InputError(f"-m runs one study for each value, so list those of {key}.")
        elif parsed.is_sweep_override():
            choices.append([f"{key}={value}" for value in parsed.sweep_string_iterator()])
        else:
            choices.append([override])
    return [list(combination) for combination in itertools.product(*choices)]


def to_yaml(values: Mapping[str, Any]) -> str:
    return OmegaConf.to_yaml(OmegaConf.create(dict(values)))


def _loader(config_dir: str | Path | None) -> ConfigLoaderImpl:
    if config_dir is not None and not Path(config_dir).is_dir():
        raise InputError(f"The config folder {config_dir} does not exist. Check --config-dir.")
    search = create_config_search_path(None)
    search.prepend("occam", f"file://{files('pipeline.conf')}")
    if config_dir is not None:
        search.prepend("user", f"file://{Path(config_dir).resolve()}")
    return ConfigLoaderImpl(search)


def _load(loader: ConfigLoaderImpl, name: str, groups: list[str]) -> Any:
    return loader.load_configuration(name, groups, RunMode.RUN, from_shell=False)


def _value(key: str, text: str) -> Any:
    if key.startswith("space."):
        return text
    if key in LIST_KEYS and text[:1] + text[-1:] == "[]":
        return [_unquoted(part.strip()) for part in text[1:-1].split(",") if part.strip()]
    if key in TEXT_KEYS | LIST_KEYS:
        return None if text == "null" else _unquoted(text)
    _refuse_sweep(key, text)
    return grammar.parse(f"{key}={text}").value()


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _refuse_sweep(key: str, text: str) -> None:
    if grammar.parse(f"{key}={text}").is_sweep_override():
        raise InputError(
            f"{key}={text} has several values, and only keys under space are swept within a "
            "study. Add -m to run one study for each."
        )
