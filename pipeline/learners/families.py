"""The families that the group `model` can choose."""

from dataclasses import dataclass, replace
from typing import Any

from pipeline.core.custom import named_again
from pipeline.core.settings.base import ByKind
from pipeline.core.settings.check import check
from pipeline.core.settings.code import Code
from pipeline.core.settings.search import Stopping
from pipeline.core.split import Sizes
from pipeline.learners.boosting import Boosting
from pipeline.learners.custom import CustomModel
from pipeline.learners.function import Function
from pipeline.learners.legendre import Legendre
from pipeline.learners.linear import Linear
from pipeline.learners.mlp import MLP
from pipeline.learners.training.penalties import L2
from pipeline.model.model import Model
from pipeline.model.predictors import Networks

Families = MLP | Linear | Legendre | Boosting | CustomModel | Function


@dataclass(frozen=True)
class _Group:
    model: ByKind[Families]


def as_trained(model: Model, code: Code | None = None) -> Model:
    """A loaded model with the forward passes that it was scored with, in place of numpy's.

    `code` builds the user's own module. Nothing that the model names is imported or run.
    """
    family = check(_Group, {"model": model.family}).model
    if code:
        family = named_again(family, "model", code)
    members = []
    for member in model.members:
        if not member.baseline or isinstance(member.predictor, Networks):
            layout = model.encoders[0].layout[slice(*member.features)]
            numeric, classes = sum(f.reads == "number" for f in layout), len(model.schema.classes)
            learner: Any = (Linear() if member.baseline else family).learner(L2(), Stopping())
            predictor = learner.predictor(member.params, Sizes(len(layout), numeric, classes))
            member = replace(member, predictor=predictor)
        members.append(member)
    return replace(model, members=members)
