"""How Occam's values are spelt in MLflow, whose params and tags are text of limited length."""

import json
from collections.abc import Mapping
from typing import Any

KIND = "occam.kind"
FORMAT = "occam.format"
IDENTITY = "occam.identity"
SETTINGS = "occam.settings"
WRITER = "occam.writer"  # the id of the journal whose sweep has yet to finish
SWEPT = "occam.swept"
TRIAL = "occam.trial"
TRIALS = "occam.trials"
SKIPPED = "occam.skipped"
STATUS = "occam.status"
CAUSE = "occam.cause"  # of a trial's failure
TARGET = "occam.target"
THRESHOLDS = "occam.bars"
ENVIRONMENT = "occam.environment"
LIKE = "occam.like"  # the trial whose random numbers a run of the λ path has
SELECTION = "occam.selection"  # the id of the selection run that it belongs to
WINNER = "occam.winner"
FINGERPRINT = "occam.fingerprint"
PROVENANCE = "occam.provenance."
NOTE = "mlflow.note.content"  # a description, in Markdown
LONGEST = 5000
MORE = " part "


def encode(values: Mapping[str, Any]) -> dict[str, str]:
    """Text stays as it is unless it would read back as JSON; long values go on in further keys."""
    encoded = {}
    for key, value in values.items():
        readable = isinstance(value, str) and value and _parse(value) is value
        text = value if readable else json.dumps(value, ensure_ascii=False)
        for part, start in enumerate(range(0, len(text), LONGEST)):
            encoded[f"{key}{MORE}{part:04d}" if part else key] = text[start : start + LONGEST]
    return encoded


def decode(encoded: Mapping[str, str]) -> dict[str, Any]:
    texts: dict[str, str] = {}
    for key in sorted(encoded):
        name = key.partition(MORE)[0]
        texts[name] = texts.get(name, "") + encoded[key]
    return {key: _parse(text) for key, text in texts.items()}


def tagged(tags: Mapping[str, str], name: str) -> Any:
    """The value that `encode` put under this name, or None."""
    return decode({key: text for key, text in tags.items() if key.startswith(name)}).get(name)


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
