"""Which class a figure is of, and the factors by which a metric's decisions are made."""

from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.core.metrics import TWINS
from pipeline.core.settings.loss import CostMetric
from pipeline.core.split import Split
from pipeline.errors import InputError, suggestion
from pipeline.model import Array
from pipeline.model.links import Factors, above

YES = ("1", "1.0", "true", "yes", "t", "y")


def class_of(label: object, labels: Sequence[object], key: str) -> int:
    """Its place among the labels: as it is spelt or else in any letter case, or as a number."""
    names, typed = [*map(str, labels)], str(label)
    alike = [name for name in names if _loosely(name) == _loosely(typed)]
    if typed not in names and len(alike) != 1:
        fix = suggestion(typed, names) if names else "The target holds numbers."
        raise InputError(f"{key}: the target has no class {typed!r}. {fix}")
    return names.index(typed if typed in names else alike[0])


def _loosely(name: str) -> str:
    """YAML reads a key yes as true."""
    name = name.casefold().removesuffix(".0")
    return {"yes": "true", "no": "false"}.get(name, name)


def positive_class(named: str | None, labels: Sequence[object], y: Array) -> int:
    """Of two classes: the one that is `named`, or else a yes, or else the rarer."""
    if named is not None:
        if len(labels) != 2:
            has = f"{len(labels)} classes" if labels else "numbers"
            raise InputError(f"data.positive is for two classes, and the target holds {has}.")
        return class_of(named, labels, "data.positive")
    if len(labels) != 2:
        return 1
    first, second = (str(label).casefold() for label in labels)
    if first in YES and second in ("0", "-1", "false", "no", "f", "n"):
        return 0
    return int(second in YES or 2 * y.sum() <= len(y))


def class_costs(costs: Mapping[str, float], labels: Sequence[object]) -> Array:
    found = np.ones(len(labels))
    for label, cost in costs.items():
        found[class_of(label, labels, "metric.costs")] = cost
    return found


def usual_factors(split: Split, decides: bool) -> Factors:
    """Those that are best if the probabilities are right. They need no validation row.

    `decides` says that a metric of the user's is of decisions, and not of probabilities.
    """
    if not split.classes:
        return None
    kind = "error_rate" if decides else TWINS.get(split.metric.label, split.metric.label)
    train = split.largest.train
    y = train.y.astype(np.intp)
    if split.classes == 2 and kind != "cost":
        share = min(max(float(np.average(train.y, weights=train.weight)), 1e-6), 1 - 1e-6)
        commoner = (share > 0.5) == split.positive and not split.of_format_2
        thresholds = {"error_rate": 0.5, "balanced_error": share}
        thresholds["f1"] = 0.5 if commoner else (share + 0.5) / 2
        return above(thresholds[kind]) if kind in thresholds else None
    if split.of_format_2:
        return None
    learnt = np.bincount(y, train.weight, split.classes).clip(1e-6)  # the probabilities follow it
    counted = np.bincount(y, minlength=split.classes) if split.balanced else learnt
    worth = {"error_rate": counted, "balanced_error": np.ones(split.classes)}
    if isinstance(split.metric, CostMetric):
        worth["cost"] = counted * class_costs(split.metric.costs, split.labels)
    if kind not in worth:
        return None
    factors = (worth[kind] / learnt).clip(1e-12)
    return tuple((factors / factors.sum()).tolist())
