"""Hydra's `_target_`, as the keys that name the user's function and fix its arguments."""

import re
from typing import Any

from omegaconf import OmegaConf

from pipeline.config import PACKAGED
from pipeline.errors import InputError
from pipeline.settings.check import flatten
from pipeline.settings.code import CODE_KEYS

TARGET = "_target_"
IGNORED = ("_partial_", "_convert_", "_recursive_")  # Occam calls the function, with plain values


def names_code(value: Any) -> bool:
    """Whether it reads as FILE.py:NAME or MODULE:NAME."""
    return isinstance(value, str) and bool(re.fullmatch(r".+:[\w.<>]+", value))


def without_targets(config: dict[str, Any]) -> dict[str, Any]:
    """The keys beside a `_target_` are its arguments, but for those that the group itself has."""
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
