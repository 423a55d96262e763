"""All that a report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pipeline.core.result import Result
from pipeline.core.settings.space import Params
from pipeline.core.trial import Fit
from pipeline.model import Array
from pipeline.reports.text import chosen_by
from pipeline.selection.answer import answer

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


@dataclass
class Findings:
    """A result, and what its data adds."""

    result: Result
    typed: Sequence[str] | None  # the words after `occam sweep`, if the study has any
    named: bool  # whether the user chose its name
    rows: int = 0
    folds: int = 0
    notes: Sequence[str] = ()  # on how the data was read
    fit: Curve | Predictions | None = None
    pattern: float = 0.0  # see `verdict.pattern`
    columns: Mapping[str, float] = field(default_factory=dict)  # each one's importance

    def __post_init__(self) -> None:
        result, goal = self.result, self.result.goal
        self.answer, self.config = answer(result), result.settings
        self.fits, self.lam_path = result.trials, result.path
        self.space, self.swept, self.shown = goal.space, goal.swept, goal.shown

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

    def varied(self, fit: Fit) -> Params:
        return {key: value for key, value in fit.score.trial.params.items() if key in self.swept}

    @property
    def penalty(self) -> str | None:
        """The key that sets the regularization. A user's function may mean anything by these."""
        if not self.result.has_model:
            return None
        return next((key for key in ("lam", "C") if key in self.space), None)
