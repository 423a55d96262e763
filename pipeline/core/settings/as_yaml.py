"""A study's recorded settings as a config file that runs the same study again."""

import json
import re
from collections.abc import Mapping
from typing import Any

import yaml

from pipeline.core.settings.code import CODE_KEYS, ENVIRONMENT


def config_yaml(config: Mapping[str, Any]) -> str:
    """The text for `Plan.config`. The number of workers is left to the machine that runs it."""
    return to_yaml(as_written({key: value for key, value in config.items() if key != "workers"}))


def as_written(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config as a user would write it: ranges in the sweep grammar, no digests, ${ escaped."""
    written = dict(config)
    for group in written.keys() & CODE_KEYS:
        kept = {k: v for k, v in config[group].items() if k != "source" and v != {}}
        written[group] = {"kind": kept["kind"]} | kept
    written["space"] = {key: _dimension(**given) for key, given in config["space"].items()}
    written = {key: escaped(value) for key, value in written.items()}
    for group in written.keys() & CODE_KEYS:
        for name, value in config[group].get("arguments", {}).items():
            if ENVIRONMENT in str(value):
                written[group]["arguments"][name] = value
    return written


def escaped(value: Any, unless: str = "(?!)") -> Any:
    """Escapes each ${ against interpolation, except where the pattern `unless` follows it."""
    if isinstance(value, Mapping):
        return {key: escaped(part, unless) for key, part in value.items()}
    if isinstance(value, list):
        return [escaped(part, unless) for part in value]
    if isinstance(value, str):
        return re.sub(rf"(\\*)\$\{{(?!{unless})", r"\1\1\\${", value)
    return value


def _dimension(
    values: Any = (), low: float = 0, high: float = 0, coded: Any = (), **scale: bool
) -> Any:
    if coded:
        return [json.loads(value) if value in coded else value for value in values]
    if values:
        return values[0] if len(values) == 1 and not isinstance(values[0], str) else list(values)
    ends = ",".join(repr(end).removesuffix(".0") for end in (low, high))
    text = f"int(interval({ends}))" if scale.get("integer") else f"interval({ends})"
    return f"tag(log,{text})" if scale.get("log") else text


class _Dumper(yaml.SafeDumper):
    """OmegaConf reads 1e3 as a number, so as text it needs quotes. Lists take one line."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: Any = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d_.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


def to_yaml(values: Mapping[str, Any]) -> str:
    return yaml.dump(dict(values), Dumper=_Dumper, sort_keys=False, allow_unicode=True)
