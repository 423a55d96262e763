"""From settings to a model, and from trials to stacks."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from pipeline.core.closed_form import ClosedForm
from pipeline.core.gradient import GradientModel
from pipeline.settings.model import CustomModel, LinearModel, ModelSettings
from pipeline.split import Split
from pipeline.trial import Fit, Model, Recipe, Stack, Trial


def is_closed_form(model: ModelSettings) -> bool:
    return isinstance(model, LinearModel) and model.solver != "gradient"


def build_model(recipe: Recipe) -> Model:
    if isinstance(recipe.model, CustomModel):
        from pipeline.core.custom import OwnModel  # imports torch

        return OwnModel(recipe, recipe.model)
    return ClosedForm(recipe) if is_closed_form(recipe.model) else GradientModel(recipe)


def _by_shape(model: Model, trials: Iterable[Trial]) -> list[list[Trial]]:
    shapes: dict[Hashable, list[Trial]] = {}
    for trial in trials:
        shapes.setdefault(model.shape(trial.params), []).append(trial)
    return list(shapes.values())


def group(recipe: Recipe, trials: Sequence[Trial], split: Split) -> list[tuple[Trial, ...]]:
    """Trials of like shape in even groups, the costliest first so that workers finish together."""
    model = build_model(recipe)
    groups = []
    for alike in _by_shape(model, trials):
        count = -(-len(alike) // min(model.stack_size(trial.params, split) for trial in alike))
        groups += [tuple(alike[first::count]) for first in range(count)]
    return sorted(groups, key=lambda trials: -sum(model.cost(t.params, split) for t in trials))


def fit_stack(stack: Stack, split: Split) -> list[Fit]:
    """Train trials of any mix of shapes, and return their fits in the same order."""
    model = build_model(stack.recipe)
    fits: dict[int, Fit] = {}
    with np.errstate(all="ignore"):  # a member that overflows is reported as diverged
        for alike in _by_shape(model, stack.trials):
            part = Stack(stack.recipe, tuple(alike), stack.keep_below, stack.deadline)
            fits |= dict(zip(map(id, alike), model.fit(part, split), strict=True))
    return [fits[id(trial)] for trial in stack.trials]
