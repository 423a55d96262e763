"""The target column: its task, its classes and its values."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from pipeline.data import cells
from pipeline.data.columns import kind_of
from pipeline.data.schema import Label, name_key
from pipeline.errors import InputError
from pipeline.split import Array, Task

MAX_CLASSES = 200

_CLASS_NAME = re.compile(r".*(class|label|species|type|category|digit|cultivar|variety)(es|s|id)?")


def has_target(series: pd.Series, missing: tuple[str, ...]) -> Array:
    """A mask of the rows whose target is present."""
    if kind_of(series, missing) == "numeric":
        return ~np.isnan(cells.numbers(series, missing))
    return cells.distinct(series, missing)[0] >= 0


def is_classification(series: pd.Series, task: str) -> bool:
    """Text and two-valued targets are classes; so are a few whole numbers that look like codes.

    Codes 0, 1, 2, ... occur about equally often, where counts tail off and ratings bunch.
    """
    kind = kind_of(series, ())
    if kind == "date" and task == "auto":
        raise InputError(f"The target {series.name!r} holds dates. Turn them into numbers first.")
    if task != "auto":
        return task != "regression"
    if kind != "numeric" or isinstance(series.dtype, pd.CategoricalDtype):
        return True
    values, counts = np.unique(cells.numbers(series), return_counts=True)
    key, codes = name_key(series.name), np.array_equal(values, np.arange(len(values)))
    named = _CLASS_NAME.fullmatch(key) or (key == "target" and codes and len(values) <= 10)
    few = len(values) <= min(30, len(series) / 5) and (values == np.round(values)).all()
    even = codes and len(values) <= 10 and 2 * counts.min() > counts.max()
    return len(values) == 2 or bool((named or even) and few)


def find_classes(series: pd.Series) -> tuple[Label, ...]:
    """The sorted classes, each in its own type or its commonest spelling."""
    codes, texts = cells.categories(series)
    if len(texts) > MAX_CLASSES or (len(texts) > 10 and 2 * len(texts) > len(series)):
        raise InputError(
            f"The target {series.name!r} has {len(texts):,} distinct values, such as "
            f"{str(series.iloc[0])[:40]!r}, in {len(series):,} rows. That is too many classes: "
            f"the limit is {MAX_CLASSES}, with two rows for each. For numbers, set "
            "data.task=regression."
        )
    if set(texts) <= {"true", "false"}:
        return tuple(sorted(text == "true" for text in texts))
    if all(re.fullmatch(r"-?\d+", text) for text in texts):
        return tuple(sorted(map(int, texts)))
    if all(re.fullmatch(r"-?\d+(\.\d+)?(e[+-]\d+)?", text) for text in texts):
        return tuple(sorted(map(float, texts)))
    spelt = series.astype("str").str.strip()
    order = sorted(range(len(texts)), key=texts.__getitem__)
    return tuple(str(spelt[codes == code].mode().iloc[0]) for code in order)


def target_values(series: pd.Series, classes: tuple[Label, ...]) -> Array:
    """Numbers, or indices into `classes` with NaN for a label that is not among them."""
    if not classes:
        return cells.numbers(series, truth=kind_of(series, ()) == "boolean")
    known = {cells.category(cells.plain(str(label))): i for i, label in enumerate(classes)}
    codes, texts = cells.categories(series)
    return cells.per_row([known.get(text, np.nan) for text in texts], codes)


def checked_task(name: str, y: Array, classes: tuple[Label, ...], asked: str) -> Task:
    """The task of the training targets `y`, if there is anything to learn."""
    if y.min() == y.max():
        only = f"one class, {classes[0]!r}" if classes else f"one value, {y[0]:g}"
        raise InputError(f"The target {name!r} has only {only}. There is nothing to learn.")
    if asked == "binary" and len(classes) > 2:
        raise InputError(
            f"data.task=binary needs two classes, and {name!r} has {len(classes)}. "
            "Use data.task=multiclass."
        )
    return "regression" if not classes else "binary" if len(classes) == 2 else "multiclass"
