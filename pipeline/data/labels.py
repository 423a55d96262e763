"""The target column: its task, its classes and its values."""

import re
from ast import literal_eval
from collections.abc import Sequence
from itertools import count

import numpy as np
import pandas as pd

from pipeline.data.columns import is_code, kind_of
from pipeline.data.sample import Task
from pipeline.errors import InputError
from pipeline.model import Array, cells
from pipeline.model.schema import Column, Label, name_key

MAX_CLASSES = 200
LARGEST_TARGET = 1e70  # an error's variance holds its fourth power, which must be finite

_CLASS_NAME = re.compile(r".*(class|label|species|type|category|digit|cultivar|variety)(es|s|id)?")
_PYTHON_VALUE = re.compile(r"True|False|0|-?[1-9]\d*|-?(0|[1-9]\d{0,9})\.(0|\d{0,3}[1-9])")


def has_target(series: pd.Series, missing: Sequence[str]) -> Array:
    """A mask of the rows whose target is present."""
    if kind_of(series, missing) == "numeric" and series.dtype != "category":
        return ~np.isnan(cells.numbers(series, missing))
    return cells.distinct(series, missing, _literals(series))[0] >= 0


def is_classification(series: pd.Series, task: str) -> bool:
    """Text and two-valued targets are classes; so are a few whole numbers that look like codes.

    Codes 0, 1, 2, ... occur about equally often, where counts tail off and ratings bunch.
    """
    if task != "auto":
        return task != "regression"
    if (kind := kind_of(series)) == "date":
        raise InputError(f"The target {series.name!r} holds dates. Turn them into numbers first.")
    if kind != "numeric" or series.dtype == "category":
        return True
    values, counts = np.unique(cells.numbers(series), return_counts=True)
    key, codes = name_key(series.name), np.array_equal(values, np.arange(len(values)))
    named = _CLASS_NAME.fullmatch(key) or (key == "target" and codes and len(values) <= 10)
    few = len(values) <= min(30, len(series) / 5) and (values == np.round(values)).all()
    even = codes and len(values) <= 10 and 2 * counts.min() > counts.max()
    return len(values) == 2 or bool(few and (named or even or is_code(series)))


def find_classes(series: pd.Series) -> tuple[Label, ...]:
    """The sorted classes, each in its own type and its commonest spelling.

    A text file's labels become numbers or booleans only if those print as they were written.
    """
    codes, texts = cells.distinct(series, (), _literals(series))
    if len(texts) > MAX_CLASSES or (len(texts) > 10 and 2 * len(texts) > len(series)):
        raise InputError(
            f"The target {series.name!r} has too many classes, {len(texts):,}: the limit is "
            f"{MAX_CLASSES}, with two rows for each. For numbers, set data.task=regression."
        )
    order = [code for *_, code in sorted(zip(sort_keys(texts), texts, count()))]
    found = [series[codes == code].value_counts().index.tolist()[0] for code in order]
    if series.attrs.get("text"):
        found = [str(label).strip() for label in found]
        if all(map(_PYTHON_VALUE.fullmatch, found)):
            found = list(map(literal_eval, found))
    return tuple(label if isinstance(label, Label) else str(label) for label in found)


def sort_keys(classes: Sequence[Label]) -> list[Label]:
    """The classes as numbers if all of them are, or else as plain text."""
    keys = [cells.category(str(label)) for label in classes]
    for kind, pattern in (int, r"-?\d+"), (float, r"-?\d+(\.\d+)?(e[+-]\d+)?"):
        if all(re.fullmatch(pattern, key) for key in keys):
            return list(map(kind, keys))
    return [cells.plain(str(label)) for label in classes]


def target_values(series: pd.Series, classes: Sequence[Label]) -> Array:
    """Numbers, or indices into `classes` with NaN for a label that is not among them."""
    if not classes:
        return cells.numbers(series, (), Column(str(series.name), kind_of(series)))
    literal = {label.strip(): i for i, label in enumerate(classes) if isinstance(label, str)}
    known = {cells.category(str(label)): i for i, label in enumerate(classes)} | literal
    codes, texts = cells.distinct(series, (), literal)
    return cells.per_row([known.get(text, np.nan) for text in texts], codes)


def checked_task(name: str, y: Array, classes: tuple[Label, ...], asked: str) -> Task:
    """The task of the training targets `y`, if there is anything to learn."""
    if y.min() == y.max():
        only = f"one class, {classes[0]!r}" if classes else f"one value, {y[0]:g}"
        raise InputError(f"The target {name!r} has only {only}. There is nothing to learn.")
    if (largest := np.abs(y).max()) > LARGEST_TARGET:
        fix = f"Use a larger unit, or its logarithm, to bring it below {LARGEST_TARGET:g}."
        raise InputError(f"The target {name!r} reaches {largest:.3g}, too large to train on. {fix}")
    if asked == "binary" and len(classes) > 2:
        raise InputError(f"{name!r} has {len(classes)} classes, not two. Use data.task=multiclass.")
    return "regression" if not classes else "binary" if len(classes) == 2 else "multiclass"


def _literals(series: pd.Series) -> tuple[str, ...]:
    """Na is a class, and so is NA among codes in capitals, such as EU and APAC."""
    others = set(series.dropna().astype("str").unique()) - {"NA"}
    coded = all(re.fullmatch(r"[A-Z]{2,5}", t) and t.lower() not in cells.TRUTH for t in others)
    return cells.literals(series) + (("Na", "NA") if coded else ("Na",))
