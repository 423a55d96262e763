"""Hydra's `_target_`, as the keys that name the user's function and fix its arguments."""

import os
import re
from typing import Any

from omegaconf import OmegaConf

from pipeline.config import PACKAGED
from pipeline.core.settings.check import flatten
from pipeline.core.settings.code import CODE_KEYS, ENVIRONMENT
from pipeline.errors import InputError

TARGET = "_target_"
IGNORED = ("_partial_", "_convert_", "_recursive_")  # Occam calls the function, with plain values


def names_code(value: Any) -> bool:
    """Whether it reads as FILE.py:NAME or MODULE:NAME."""
    return isinstance(value, str) and bool(re.fullmatch(r".+:[\w.<>]+", value))


def without_targets(config: dict[str, Any]) -> dict[str, Any]:
    """Turns each `_target_` into its group's function key, and other keys into `arguments`."""
    objective = config.pop("objective", {})
    for group, key in CODE_KEYS.items():
        if isinstance(given := config.get(group), dict) and given.get(TARGET):
            ours = [*OmegaConf.load(PACKAGED / group / "custom.yaml"), "arguments"]
            call = {name: given.pop(name) for name in list(given) if name not in ours}
            _bind(given, key, given.get(key) or call[TARGET], call)
    if objective.get(TARGET):
        _bind(config["model"], "build", objective[TARGET], objective)
    elif objective and objective.get(TARGET, "") is not None:  # null is for none
        raise InputError("The objective names no function. Add objective=FILE.py:FUNCTION.")
    return config


def _bind(group: dict[str, Any], key: str, target: Any, call: dict[str, Any]) -> None:
    group[key] = re.sub(r"^([\w.]+)\.(?!py$)(\w+)$", r"\1:\2", str(target))
    arguments = {name: value for name, value in call.items() if name not in (TARGET, *IGNORED)}
    for name, value in flatten(arguments):
        if TARGET in f"{name} {value}" or name == "_args_":
            raise InputError(
                f"{target} takes plain values by name, so it cannot have {name}. Build that "
                "object inside the function."
            )
    if arguments:
        group["arguments"] = {**group.get("arguments", {}), **arguments}


def keep_environment_out(group: Any, written: Any, whole_config: str) -> None:
    """Puts ${oc.env:NAME} back in a group's resolved arguments, so that no value is recorded."""
    names = re.findall(re.escape(ENVIRONMENT) + r"\s*(\w+)", whole_config)
    spelt = {os.environ[name]: f"{ENVIRONMENT}{name}}}" for name in names if os.environ.get(name)}
    secrets = "|".join(map(re.escape, sorted(spelt, key=len, reverse=True))) or "(?!)"

    def hidden(value: Any, raw: Any) -> Any:
        if "${" not in str(raw):
            return value
        if ENVIRONMENT in str(raw) and not re.search(r"\$\{(?!oc\.)", str(raw)):
            return raw
        if isinstance(value, dict):
            parts = raw if isinstance(raw, dict) else dict.fromkeys(value, "${")
            return {key: hidden(part, parts[key]) for key, part in value.items()}
        if isinstance(value, list):
            return [hidden(part, "${") for part in value]
        # It comes by way of another key, which the record may not have.
        return re.sub(secrets, lambda m: spelt[m[0]], value) if isinstance(value, str) else value

    if isinstance(written, dict) and isinstance(raw := written.get("arguments"), dict):
        group["arguments"] = {key: hidden(v, raw[key]) for key, v in group["arguments"].items()}
