"""Metrics that Occam can only call: the user's functions, and scikit-learn's scorers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.core import custom
from pipeline.core.decisions import class_costs
from pipeline.core.metrics import MEASURES, TWINS, Measure, Predicted
from pipeline.core.settings.loss import CostMetric, CustomMetric, Metrics, ScorerMetric
from pipeline.errors import InputError
from pipeline.model import Array


class OwnMeasure(Measure):
    """A block's influence is found by leaving it out."""

    def __init__(self, metric: CustomMetric | ScorerMetric, maximize: bool) -> None:
        sign = -1.0 if maximize else 1.0
        super().__init__(self.losses, sign.__mul__, maximize, (-math.inf, math.inf))
        self._metric = metric

    @cached_property
    def scorer(self) -> Any:
        """None for a plain function."""
        if isinstance(self._metric, CustomMetric):
            function = custom.function(self._metric)
            return function if hasattr(function, "_score_func") else None
        from pipeline.core.scorers import named  # scikit-learn takes a second to import

        return named(self._metric.name)

    @property
    def takes_decisions(self) -> bool:
        return bool(self.scorer and self.scorer._response_method == "predict")

    def value(self, p: Predicted) -> float:
        with custom.blamed(f"metric={self._metric.named} failed"):
            if self.scorer:
                from pipeline.core.scorers import score

                return score(self.scorer, p, by_name=isinstance(self._metric, ScorerMetric))
            assert isinstance(self._metric, CustomMetric)
            classes = len(p.values) > 1
            values = np.exp(p.values) if classes else p.values.copy()
            given = (p.true if classes else p.y).copy(), values.T if len(values) > 2 else values[-1]
            weights = {} if p.weight is None else {"sample_weight": p.weight.copy()}
            return float(custom.function(self._metric)(*given, **weights))

    def error(self, p: Predicted) -> float:
        return self.shown(self.value(p))

    def losses(self, p: Predicted) -> Array:
        assert p.block is not None
        error, sizes = self.error(p), np.bincount(p.block)
        influence = np.zeros(len(sizes))
        for block in np.flatnonzero((sizes > 0) & (sizes < len(p.y))):
            without = self.error(p.take(p.block != block))
            influence[block] = np.nan_to_num(error - without) * (len(p.y) / sizes[block] - 1)
        return error + influence[p.block] - influence[p.block].mean()

    def direction(self, y: Array, weight: Array | None, labels: tuple[Any, ...]) -> str:
        """That in which perfect predictions beat bad ones."""
        perfect, *bad = (
            Predicted(values, y, weight, labels=labels) for values in _tried(y, labels)
        )
        best = self.value(perfect)
        for value in map(self.value, bad):
            if abs(best - value) > 1e-9 * min(abs(best), abs(value)) + 1e-12:
                return "maximize" if best > value else "minimize"
        codes = ", ".join(f"{code} for {label}" for code, label in enumerate(labels[:5]))
        holds = f" Its y holds codes: {codes}. It gets probabilities, and no labels."
        holds = holds if labels and not self.scorer else ""
        raise InputError(
            f"metric={self._metric.named} gives {best:g} for perfect predictions, and no other "
            f"number for bad ones, so it cannot choose.{holds}"
        )


def _tried(y: Array, labels: tuple[Any, ...]) -> Iterator[Array]:
    """Predictions that are perfect, constant, shuffled and always wrong."""
    hits = y == np.arange(len(labels))[:, None]
    perfect = (hits + 1e-6) / (1 + 1e-6 * len(labels)) if labels else y[None]
    constant = perfect.mean(axis=1, keepdims=True).repeat(len(y), axis=1)
    wrong = np.roll(perfect, 1, axis=0) if labels else perfect + y.std()
    for values in perfect, constant, np.random.default_rng(0).permutation(perfect, axis=1), wrong:
        yield np.log(values) if labels else values


def measure_for(metric: Metrics, maximize: bool) -> Measure | None:
    """None where choices go by the loss."""
    if metric.label in TWINS:
        ours = MEASURES[TWINS[metric.label]]
        shown = ours.shown if ours.maximize else lambda e: (ours.bounds[1] == 1) - ours.shown(e)
        return replace(ours, shown=shown, maximize=True)
    if isinstance(metric, CustomMetric | ScorerMetric):
        return OwnMeasure(metric, maximize)
    if isinstance(metric, CostMetric):
        return Measure(lambda p: (p.given != p.true) * class_costs(metric.costs, p.labels)[p.true])
    return MEASURES.get(metric.kind)
