"""What the commands' arguments and outputs have in common."""

import argparse
import json
import math
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NoReturn

from pipeline.config import PACKAGED
from pipeline.errors import InputError, redact, suggestion

COMMANDS = {
    "sweep": "run, resume or extend a study, then select",
    "select": "print a study's answer again, by any rule",
    "reproduce": "retrain a study from its record and compare",
    "predict": "predict for the rows of a file",
    "studies": "list the store's studies",
    "report": "find a study's HTML report, or save a copy",
    "compare": "set studies side by side",
    "export": "write a study's trials as CSV or Parquet",
    "experiment": "run one of the overfitting experiments",
    "ui": "browse the store in MLflow",
    "completion": "print the script for tab completion",
}
GROUPS = (
    "data",
    "model",
    "regularizer",
    "loss",
    "metric",
    "validation",
    "sampler",
    "pruner",
    "stopping",
    "executor",
)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redact(message))  # it repeats the arguments


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (PACKAGED / group).glob("*.yaml"))


def groups_help() -> str:
    lines = [f"  {group:<13}{', '.join(options(group))}" for group in GROUPS]
    return "\n".join(["config groups, chosen as in data=diabetes:", *lines])


def parser(command: str, usage: str, description: str, epilog: str = "") -> argparse.ArgumentParser:
    """A command's parser. Its positional arguments come back as `words`."""
    made = Parser(
        prog=f"occam {command}",
        usage=f"occam {command} {usage}",
        description=description,
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    made.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    made.add_argument("--json", action="store_true", help="print one JSON object")
    return made


def split_words(
    words: Sequence[str], most: int, keys: Collection[str] = ()
) -> tuple[list[str], dict[str, Any]]:
    """Up to `most` names, the values given for `keys`, and under `store` the Store to open."""
    from pipeline.store.store import Store

    names, values, keys = [], {"store": "mlruns"}, ["store", "tracking.uri", *keys]
    for word in words:
        key, equals, value = word.partition("=")
        if equals and key in keys:
            values[key] = value
        elif equals and key.replace(".", "").isidentifier() and not os.path.exists(word):
            near = suggestion(key, keys)
            raise InputError(f"This command has no setting {key}. {near}")
        else:
            names.append(word)
    if len(names) > most:
        raise InputError(f"Did not expect {names[most]!r}. See this command's --help.")
    store = Store.at(values["store"], values.pop("tracking.uri", None))
    return names, {**values, "store": store}


def emit(result: Mapping[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(_finite(result), indent=1) if as_json else text)


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they become null."""
    if isinstance(value, Mapping):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
