"""All that a report is made from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pipeline.core.result import Result
from pipeline.core.settings.space import Params
from pipeline.core.trial import ERRORS, Fit
from pipeline.model import Array
from pipeline.model.model import Model
from pipeline.reports.text import figure_name, figure_names
from pipeline.selection.answer import answer
from pipeline.selection.rules import finished

if TYPE_CHECKING:
    from pipeline.data.dataset import Dataset

SIZES = ("depth", "width", "order")  # the keys that set a model's size


@dataclass
class Findings:
    """A result that has just been concluded, with its models and its data."""

    result: Result
    model: Model | None  # None where the user's own function did the training
    tested: Model | None  # the same before any refit
    data: Dataset
    folds: int
    typed: Sequence[str] | None  # the words after `occam sweep`, if the study has any
    named: bool  # whether the user chose its name

    def __post_init__(self) -> None:
        result, goal = self.result, self.result.goal
        self.answer, self.config = answer(result), result.settings
        self.fits, self.lam_path = result.trials, result.path
        self.space, self.swept, self.shown = goal.space, goal.swept, goal.shown
        self.by, self.winner = figure_name(goal, goal.by), result.best
        # The search's own winner, whose other settings the λ path has.
        self.leader = result.winners["min"] if self.lam_path else self.winner
        self.measured = [fit for fit in self.fits if fit.metrics]  # the trials that have errors
        self.errors = [key for key in ERRORS if key in self.winner.metrics]
        self.figures = figure_names(goal, self.winner.metrics)
        self.finished = finished(self.fits)

    def varied(self, fit: Fit) -> Params:
        return {key: value for key, value in fit.params.items() if key in self.swept}

    @property
    def penalty(self) -> str | None:
        """The key that sets the regularization. A user's function may mean anything by these."""
        if not self.result.has_model:
            return None
        return next((key for key in ("lam", "C") if key in self.space), None)


def sampled(count: int, most: int) -> Array:
    """At most `most` indices below `count`, in order. Even steps would beat against a grid's."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))
