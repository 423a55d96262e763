"""scikit-learn's scorers, called on predictions that have already been made."""

import inspect
import warnings
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from pipeline.core.metrics import MEASURES, Predicted
from pipeline.errors import InputError, suggestion
from pipeline.model import Array


def named(name: str | None) -> Any:
    if name not in get_scorer_names():
        near = suggestion(str(name), [*MEASURES, "cost", "loss", *get_scorer_names()])
        raise InputError(f"metric cannot be {name!r}. {near}")
    return get_scorer(name)


class _Regressor(RegressorMixin, BaseEstimator):
    def predict(self, p: Predicted) -> Array:
        return p.values[0].copy()


class _Classifier(ClassifierMixin, BaseEstimator):
    """`order` has Occam's classes in the order of `classes_`."""

    def __init__(self, names: Array) -> None:
        self.names, self.order, self.classes_ = names, np.argsort(names), np.sort(names)

    def predict(self, p: Predicted) -> Array:
        return self.names[p.given]

    def predict_proba(self, p: Predicted) -> Array:
        return np.exp(p.values[self.order].T)


def score(scorer: Any, p: Predicted, by_name: bool) -> float:
    """The user's own scorer gets the labels. One that takes a class 1 gets 1 for the positive."""
    model: Any = _Regressor()
    y, options = p.y.copy(), {} if p.weight is None else {"sample_weight": p.weight.copy()}
    if len(p.values) > 1:
        takes = inspect.signature(scorer._score_func).parameters
        coded = by_name or (
            "pos_label" in takes and not scorer._kwargs.keys() & {"pos_label", "labels"}
        )
        codes = np.arange(len(p.values))[:: 1 if p.positive else -1]
        model = _Classifier(codes if coded else np.array(p.labels))
        y = model.names[p.true]
        if by_name and "labels" in takes and scorer._response_method != "predict":
            scorer._kwargs["labels"] = model.classes_  # the rows may lack one
    with config_context(skip_parameter_validation=True), warnings.catch_warnings(action="ignore"):
        return float(scorer(model, p, y, **options))
