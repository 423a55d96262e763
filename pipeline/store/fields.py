"""How Occam's values are spelt in MLflow, whose params and tags are text of limited length."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from pipeline.errors import printable

KIND = "occam.kind"
FORMAT = "occam.format"
IDENTITY = "occam.identity"
SETTINGS = "occam.settings"
WRITER = "occam.writer"  # the id of the study folder whose sweep has yet to finish
RESULT = "occam.result"  # the id of the result that an experiment or a selection run shows
NUMBERS = "occam.numbers"  # says that every run has its numeric params as metrics too
FOLDER = "mlflow.occam.folder"  # where the store was when the description was written
SWEPT = "occam.swept"
TRIAL = "occam.trial"
TRIALS = "occam.trials"
SKIPPED = "occam.skipped"
STATUS = "occam.status"
CAUSE = "occam.cause"  # of a trial's failure
REMARK = "result."  # before the name of what an objective returned that is no number
TARGET = "occam.target"
DELIVERY = "mlflow.occam.delivery"
THRESHOLDS = "mlflow.occam.thresholds"  # the UI hides tags that begin so
ENVIRONMENT = "occam.environment"
LIKE = "occam.like"  # the trial whose random numbers a run of the λ path has
SELECTION = "occam.selection"  # the id of the result that it belongs to
WINNER = "occam.winner"
SHARE = "occam.share"  # of the delivered model
ORDER = "occam.order"  # sorts the runs as text; on an experiment, says that they all have it
FINGERPRINT = "occam.fingerprint"
PROVENANCE = "occam.provenance."
NOTE = "mlflow.note.content"  # a description, in Markdown
USER_NOTE = "occam.note"
LONGEST, LONGEST_OF_EXPERIMENT = 5000, 20_000  # of a value
LONGEST_NAME = 250  # of a key or a run
MORE = " part "
# The metrics that Occam adds to a trial's own. One of those with such a name goes under RETURNED.
BOOKKEEPING = ("E_val_se", "step", "steps_run", "log10_lam", "score", "score_se", "seconds")
CURVE, SPACE, RETURNED, LOGGED = "curve/", "space/", "returned/", "logged/"
# What MLflow refuses in a key, which it treats as a path, and what would be taken for an escape.
REFUSED = re.compile(r"[^\w.\- /]|^[./]|(?<=/)[./]|/\Z|_(?=x[0-9a-f])| (?=part )")


@dataclass(frozen=True)
class Run:
    """One of MLflow's runs, in its own spelling."""

    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]
    status: str = "FINISHED"
    # Once MLflow has it:
    id: str = ""
    started: int = 0  # in milliseconds since the epoch
    artifacts: str = ""
    active: bool = True
    # Written, and never read back:
    curves: dict[str, dict[int, float]] = field(default_factory=dict)  # by step
    seconds: float = 0.0

    @property
    def kind(self) -> str | None:
        return self.tags.get(KIND)

    @property
    def is_whole(self) -> bool:
        """A trial that was ended early is KILLED, and so is a run whose writing was cut short."""
        early = self.tags.get(STATUS) in ("pruned", "timed_out") and ORDER in self.tags
        return self.status in ("FINISHED", "FAILED") or (self.status == "KILLED" and early)

    @property
    def trial(self) -> int:
        return int(self.tags[TRIAL])

    @property
    def result(self) -> str:
        """Of a selection run. Formats 1 and 2 name their result by the run itself."""
        return self.tags.get(RESULT, self.id)

    @property
    def points(self) -> dict[str, dict[int, float]]:
        return {key: {0: value} for key, value in self.metrics.items()} | self.curves


def escape(key: str) -> str:
    """As MLflow takes it: `top@5` becomes `top_x40_5`."""
    return REFUSED.sub(lambda found: f"_x{ord(found[0]):x}_", key)[:LONGEST_NAME]


def unescape(key: str) -> str:
    return re.sub(r"_x([0-9a-f]{1,5})_", lambda found: chr(int(found[1], 16)), key)


def is_bookkeeping(metric: str) -> bool:
    return metric in BOOKKEEPING or metric.startswith((CURVE, SPACE))


def is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def encode(values: Mapping[str, Any]) -> dict[str, str]:
    """Text stays as it is unless it would read back as JSON; long values go on in further keys."""
    encoded = {}
    for name, value in values.items():
        key = escape(name)
        readable = isinstance(value, str) and value and _parse(value) is value
        text = value if readable else json.dumps(value, ensure_ascii=False)
        text = printable(text)
        for part, start in enumerate(range(0, len(text), LONGEST)):
            encoded[f"{key}{MORE}{part:04d}" if part else key] = text[start : start + LONGEST]
    return encoded


def decode(encoded: Mapping[str, str]) -> dict[str, Any]:
    texts: dict[str, str] = {}
    for key in sorted(encoded):
        name = unescape(key.partition(MORE)[0])
        texts[name] = texts.get(name, "") + encoded[key]
    return {key: _parse(text) for key, text in texts.items()}


def tagged(tags: Mapping[str, str], name: str) -> Any:
    """The value that `encode` put under this name, or None."""
    return decode({key: text for key, text in tags.items() if key.startswith(name)}).get(name)


def under(prefix: str, tags: Mapping[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): text for key, text in tags.items() if key.startswith(prefix)}


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
