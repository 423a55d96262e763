"""A sweep as a scikit-learn estimator."""

import re
import time
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pipeline import api
from pipeline.api import inputs
from pipeline.api.isolation import isolated
from pipeline.config.compose import compose
from pipeline.core.settings.check import flatten
from pipeline.data.table import MIN_ROWS
from pipeline.errors import InputError
from pipeline.model import Array
from pipeline.model.model import Model
from pipeline.model.schema import column_names
from pipeline.selection.answer import answer, to_json
from pipeline.store import legacy
from pipeline.study.plan import Plan, make_plan
from pipeline.study.sweep import untracked

TARGET, WEIGHT = "occam target", "occam weight"  # columns that are added to X


class _Warner(api.Observer):
    """Passes on those of a sweep's notes that its user may want to act on."""

    def planned(self, plan: Plan) -> None:
        own_weight = re.compile(rf"{WEIGHT} \(the weight\)(, )?")
        for note in (own_weight.sub("", note) for note in plan.dataset.notes):
            if re.match(r"Warning: |Left out: [^.]|The rows are in the order", note):
                warnings.warn(
                    note.removeprefix("Warning: ").replace(repr(TARGET), "y").replace(", .", "."),
                    stacklevel=2,
                )


class _Occam(BaseEstimator):
    """`settings` takes any key of a sweep, and the other parameters come on top of it.

    None leaves a key at its default. With a `store` the study is recorded there, under
    `answer_["study"]`. The delivered model is trained on all rows, unless `settings` sets `refit`.
    """

    _delivered: Model

    def __init__(
        self,
        *,
        trials: int | None = None,
        model: Any = None,
        loss: Any = None,
        metric: Any = None,
        space: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        settings: Mapping[str, Any] | Sequence[str] = (),
        store: str | Path | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.trials, self.model, self.loss, self.metric = trials, model, loss, metric
        self.space, self.timeout, self.settings, self.store = space, timeout, settings, store
        self.random_state, self.n_jobs = random_state, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__() and not isinstance(self._delivered, Model):
            self._delivered = legacy.unpickled_model(self._delivered)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_delivered")

    def _rows(self, x: Any, fitting: bool = False) -> pd.DataFrame:
        """A DataFrame keeps its raw cells. The columns of an array are named x0, x1, ..."""
        if not hasattr(x, "columns"):
            x = check_array(x, accept_sparse=True, dtype=None, ensure_all_finite=False)
        validate_data(self, x, reset=fitting, skip_check_array=True)
        rows = inputs.frame(x).reset_index(drop=True).infer_objects()
        if fitting:
            numbered = [f"x{place}" for place in range(rows.shape[1])]
            self._names = column_names(rows) if hasattr(self, "feature_names_in_") else numbered
        return rows.set_axis(self._names, axis=1)

    def _keywords(self) -> dict[str, Any]:
        keys = "trials", "model", "loss", "metric", "space", "timeout", "store"
        given, seed = {key: getattr(self, key) for key in keys}, self.random_state
        drawn = seed is not None and not isinstance(seed, Integral)
        given["seed"] = check_random_state(seed).randint(2**31 - 1) if drawn else seed
        given["workers"] = "auto" if self.n_jobs and self.n_jobs < 0 else self.n_jobs
        return {key: value for key, value in given.items() if value is not None}

    def _fit(self, x: Any, y: Any, weight: Any, task: str) -> Self:
        started, rows = time.time(), self._rows(x, fitting=True)
        weight = None if weight is None else column_or_1d(weight, dtype=float)
        check_consistent_length(rows, y, weight)
        counted = y if weight is None else y[weight != 0]
        if task != "regression" and len(pd.unique(counted)) == 1:
            raise InputError("All the rows that count have one class. There is nothing to learn.")
        if len(counted) < MIN_ROWS:
            needs = f"A sweep needs {MIN_ROWS} rows whose weight is not zero"
            raise InputError(f"{needs}; got n_samples={len(counted)}.")
        overrides, values = inputs.overrides(self.settings)
        given: dict[str, Any] = {"data.target": TARGET, "data.task": task}
        keys = {word.partition("=")[0] for word in overrides} | dict(flatten(values)).keys()
        if "refit" not in keys:
            given["refit"] = True
        rows = rows.assign(**{TARGET: y})
        if weight is not None:
            if "data.weight" in keys:
                raise InputError("Give data.weight or sample_weight. For both, multiply them.")
            given["data.weight"], rows[WEIGHT] = WEIGHT, weight
        values = dict([*flatten(values), *given.items(), *flatten(self._keywords())])
        if self.store is not None:
            study = api.sweep(rows, settings=overrides, observer=_Warner(), **values)
            said, model = study.result, study._model
        else:
            with isolated():
                plan = make_plan(
                    compose(["data=table", *overrides], values), {"data": rows}, resume=False
                )
                _Warner().planned(plan)
                timeout = plan.settings.timeout
                conclusion = untracked(plan, timeout and started + timeout)
            assert conclusion.model is not None
            said, model = answer(conclusion.result), conclusion.model
        self._delivered, self.answer_, self.best_params_ = model, to_json(said), said.best.params
        rises = [model.importance.get(name, 0.0) for name in self._names]
        self.feature_importances_ = np.maximum(rises, 0)
        return self

    def _predict(self, x: Any, interval: float | None = None) -> pd.DataFrame:
        check_is_fitted(self)
        return self._delivered.predict(self._rows(x), interval)


class OccamRegressor(RegressorMixin, _Occam):
    __doc__ = f"Sweeps in `fit`, and predicts numbers.\n\n    {_Occam.__doc__}"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
        return self._fit(X, y, sample_weight, "regression")

    def predict(self, X: Any) -> Array:
        return self._predict(X)["prediction"].to_numpy(copy=True)

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """[rows, 2]: the low and the high end."""
        return self._predict(X, level)[["low", "high"]].to_numpy(copy=True)


class OccamClassifier(ClassifierMixin, _Occam):
    __doc__ = f"Sweeps in `fit`, and predicts classes.\n\n    {_Occam.__doc__}"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        # As categories, which a sweep takes just as they are spelt.
        names = map(str, self.classes_)
        self._labels = [name if name and name == name.strip() else repr(name) for name in names]
        return self._fit(
            X, pd.Categorical.from_codes(codes, pd.Index(self._labels)), sample_weight, "multiclass"
        )

    def _spelt(self) -> list[Any]:
        """The classes as the model has them. One that release 0.2 pickled has their places."""
        return getattr(self, "_labels", [*range(len(self.classes_))])

    def predict(self, X: Any) -> Array:
        predicted = self._predict(X)["prediction"]
        return self.classes_[pd.Index(self._spelt()).get_indexer(pd.Index(predicted))]

    def predict_proba(self, X: Any) -> Array:
        """0 for a class that no training row had, as one of weight 0."""
        table = self._predict(X)
        names = [f"probability_{label}" for label in self._spelt()]
        return table.reindex(columns=names, fill_value=0.0).to_numpy(copy=True)
