"""All that a report is made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pipeline.reports.text import chosen_by
from pipeline.selection.answer import Answer
from pipeline.settings.space import Params, Space, is_swept
from pipeline.split import Array
from pipeline.trial import Fit

SIZES = ("depth", "width", "order")  # the keys that set a model's size


@dataclass(frozen=True)
class Curve:
    """The delivered model along the data's only input."""

    input: str
    x: Array
    fitted: Array
    truth: Array | None
    rows_x: Array  # the rows that it learnt from
    rows_y: Array


@dataclass(frozen=True)
class Predictions:
    """The delivered model on the test rows, or on a sample of them. Classes are indices."""

    classes: Sequence[str]
    actual: Array
    predicted: Array
    test_rows: int


@dataclass(frozen=True)
class Findings:
    answer: Answer
    config: Mapping[str, Any]
    space: Space
    fits: Sequence[Fit]  # in order
    lam_path: Sequence[Fit]
    shown: Callable[[float], float]  # see `text.display`
    typed: Sequence[str] | None  # the words after `occam sweep`, if the study has any
    named: bool  # whether the user chose its name
    rows: int = 0
    folds: int = 0
    notes: Sequence[str] = ()  # on how the data was read
    fit: Curve | Predictions | None = None
    pattern: float = 0.0  # see `verdict.pattern`
    columns: Mapping[str, float] = field(default_factory=dict)  # each one's importance

    @property
    def by(self) -> str:
        return chosen_by(self.answer)

    @cached_property
    def winner(self) -> Fit:
        return self._numbered(self.answer.best.trial)

    @cached_property
    def leader(self) -> Fit:
        """The search's own winner, whose other settings the λ path has."""
        return self._numbered(self.answer.rules["min"].trial) if self.lam_path else self.winner

    def _numbered(self, number: int) -> Fit:
        return next(f for f in [*self.fits, *self.lam_path] if f.score.trial.number == number)

    @cached_property
    def measured(self) -> list[Fit]:
        """The trials that have errors."""
        return [fit for fit in self.fits if fit.metrics]

    @cached_property
    def swept(self) -> list[str]:
        return [key for key, dimension in self.space.items() if is_swept(dimension)]

    def varied(self, fit: Fit) -> Params:
        return {key: value for key, value in fit.score.trial.params.items() if key in self.swept}

    @property
    def penalty(self) -> str | None:
        """The key that sets the regularization. A user's function may mean anything by these."""
        if "objective" in self.answer.code:
            return None
        return next((key for key in ("lam", "C") if key in self.space), None)
