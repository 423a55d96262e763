"""Fitting the user's own functions into a study, and trying them before anything is written."""

from dataclasses import replace

import numpy as np

from pipeline.core.regularizers import build_regularizer
from pipeline.custom import keywords
from pipeline.errors import InputError, suggestion
from pipeline.search.space import at_share
from pipeline.settings.code import Custom
from pipeline.settings.model import CustomModel, CustomRegularizer
from pipeline.settings.space import Choice, Space
from pipeline.settings.study import Settings
from pipeline.split import Split
from pipeline.trial import Recipe

TRAINERS = ("lam", "iterations", "lr")
REHEARSALS = 8


def space_keys(own: object, space: Space) -> list[str]:
    """The keys of `space` that a custom model or regularizer takes."""
    if not isinstance(own, Custom):
        return []
    taken = keywords(own, [key for key in space if key not in TRAINERS])
    for key, needed in taken.items():
        if needed and key not in (*space, *TRAINERS):
            spare = [f"space.{other}" for other in space if other not in (*taken, *TRAINERS)]
            instead = f" It does not take {', '.join(spare)}." if spare else ""
            raise InputError(f"{own.key}={own.named} needs {key}. Add space.{key}=VALUES.{instead}")
    return sorted(key for key in taken if key in space or key in TRAINERS)


def with_keys(settings: Settings, defaults: Space) -> Settings:
    """Settle which keys a custom regularizer takes, and refuse those that no function takes."""
    model, regularizer, space = settings.model, settings.regularizer, defaults | settings.space
    if isinstance(regularizer, CustomRegularizer):
        regularizer = replace(regularizer, keys=tuple(space_keys(regularizer, space)))
        if "lam" in regularizer.keys:
            raise InputError(
                f"Occam multiplies by λ/N itself. Take lam out of {regularizer.named}."
            )
        for key in set(regularizer.keys) & set(space):
            if isinstance(text := at_share(space[key], 0), str):
                raise InputError(f"A regularizer's keys take numbers; got space.{key}={text}.")
    if isinstance(model, CustomModel):
        known = [*keywords(model, space), *TRAINERS, *build_regularizer(regularizer).keys]
        for key in settings.space:
            if key not in known:
                raise InputError(
                    f"space.{key} is not an argument of {model.named}. {suggestion(key, known)}"
                )
    return replace(settings, regularizer=regularizer)


def rehearse(recipe: Recipe, space: Space, split: Split) -> None:
    """Run the user's functions at both ends of every range, and on the listed values between."""
    listed = [len(d.values) for d in space.values() if isinstance(d, Choice)]
    shares = np.linspace(0, 1 - 1e-9, min(max([2, *listed]), REHEARSALS)).tolist()
    for params in ({key: at_share(d, share) for key, d in space.items()} for share in shares):
        if isinstance(recipe.model, CustomModel):
            from pipeline.core.custom import OwnModel

            OwnModel(recipe, recipe.model).rehearse(params, split)
        if isinstance(recipe.regularizer, CustomRegularizer):
            swept = {key: np.full((2, 1), float(params[key])) for key in recipe.regularizer.keys}
            w = np.linspace(-1, 1, 8).reshape(2, 4)
            build_regularizer(recipe.regularizer).half_slope(w, **swept)
