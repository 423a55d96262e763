"""What makes two commands the same study: its data, and the settings that change its trials.

A setting counts only where it differs from its dataclass's default. That default is therefore the
setting's neutral value, which must never change; the defaults that users get are in conf/.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from pipeline.core.settings.check import plain
from pipeline.core.settings.code import CODE_KEYS, Custom

PATHS = ("path", "val_path", "test_path")
UNRECORDED = ("store", "executor", "tracking", "note", "tags")  # addresses may hold passwords
INCIDENTAL = ("name", "trials", "timeout", "trial_timeout", "workers", "device", "scoring")
AFTERWARDS = ("rule", "lam_path", "deliver", "refit")  # these change what is made of the trials


def decisive(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that change the trials. Digests stand for a table's files and for code."""
    kept = {
        k: value for k, value in config.items() if k not in UNRECORDED + INCIDENTAL + AFTERWARDS
    }
    return kept | {
        group: {key: value for key, value in config[group].items() if key not in (*PATHS, code)}
        for group, code in CODE_KEYS.items()
        if group in config
    }


def identity(settings: Any, fingerprint: str) -> str:
    """A function's arguments count by their values, also where the environment gives them."""
    values = _not_neutral(settings, plain(settings))
    for key, group in vars(settings).items():
        if isinstance(group, Custom) and group.source and group.source.from_environment:
            values[key]["arguments"] |= group.source.from_environment
    text = json.dumps([decisive(values), fingerprint], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _not_neutral(group: Any, values: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for field in fields(group):
        value = getattr(group, field.name)
        neutral = field.default if field.default_factory is MISSING else field.default_factory()
        if field.name == "kind" or value != neutral:
            inner = is_dataclass(value) and isinstance(values[field.name], dict)
            kept[field.name] = (
                _not_neutral(value, values[field.name]) if inner else values[field.name]
            )
    return kept
