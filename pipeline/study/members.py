"""The fits that a delivered model is made of, and where each comes from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

from pipeline.core.losses import loss_function
from pipeline.core.split import Split
from pipeline.core.trial import Fit, Trial
from pipeline.data.dataset import Dataset
from pipeline.learners.learner import Learner
from pipeline.model.encoder import Encoder, Scaling
from pipeline.model.model import Member, Model
from pipeline.study.plan import Plan


@dataclass(frozen=True)
class Source:
    """A learner with the rows that it trains on: the study's own, or a baseline's."""

    learner: Learner
    split: Split
    encoders: list[Encoder]
    scaling: Scaling
    dtype: str
    baseline: str | None = None

    @classmethod
    def of(cls, plan: Plan) -> Self:
        model = plan.settings.model
        scaling = cast(Scaling, model.scaling)
        return cls(plan.learner, plan.split, plan.encoders, scaling, model.dtype)

    @property
    def has_own_features(self) -> bool:
        """The linear baseline scales the columns in its own way."""
        return self.baseline == "linear"

    def on_all_of(self, data: Dataset, folds: int = 1) -> Self:
        """With so many folds, each of which trains on every row."""
        split, encoder = data.undivided(self.scaling, self.dtype, folds)
        return replace(self, split=replace(split, loss=self.split.loss), encoders=[encoder] * folds)


class Chosen(NamedTuple):
    source: Source
    fit: Fit
    share: float = 1.0


def for_its_steps(fit: Fit) -> Trial:
    """To train it again where no row is left to stop by."""
    return replace(fit.score.trial, thresholds=(), cut=fit.score.step, early=False)


def assembled(plan: Plan, data: Dataset, chosen: Sequence[Chosen]) -> Model | None:
    """The ensemble, with what weights its fits have. None if they leave no model."""
    members, sets = [], {}
    for source, fit, share in chosen:
        if (predictor := source.learner.predictor(fit.params, source.split.sizes)) is None:
            return None
        sets[source.has_own_features] = source.encoders
        count, place = source.split.sizes.features, [*sets].index(source.has_own_features)
        features = place * count, (place + 1) * count
        weights = fit.weights or {}
        members.append(Member(fit.params, predictor, weights, share, source.baseline, features))
    layouts = ([f for e in own for f in e.layout] for own in zip(*sets.values(), strict=True))
    encoders = [Encoder(tuple(layout)) for layout in layouts]
    link = loss_function(len(data.schema.classes), plan.split.loss).link_name
    return Model(data.schema, encoders, members, link, plan.config["model"])
