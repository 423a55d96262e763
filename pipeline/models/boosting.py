"""scikit-learn's gradient boosting, as a baseline on a study's own folds."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.models.base import Model, Recipe, Stack
from pipeline.objectives.losses import Huber, Objective, Pinball
from pipeline.objectives.scoring import Scorer
from pipeline.settings.space import Params
from pipeline.split import Array, Rows, Split
from pipeline.trial import Fit

MOST_ROWS = 20_000  # of a fold, to train on


@dataclass(frozen=True, kw_only=True)
class Boosting(Model):
    """Its one key is `iterations`. With fewer than the usual 100, each takes a longer step."""

    kind: str = "boosting"

    def learner(self, recipe: Recipe) -> Any:
        return BoostingLearner(recipe.seed)


@dataclass(frozen=True)
class BoostingLearner:
    """The part of `Learner` that a model needs if it is never delivered."""

    seed: int
    portable = False

    def prepare(self) -> None:
        pass

    def shape(self, params: Params) -> Hashable:
        return None

    def cost(self, params: Params, split: Split) -> float:
        rows, features = min(len(split.largest.train), MOST_ROWS), split.sizes.features
        trees = (
            int(params["iterations"])
            * len(split.folds)
            * ((split.classes > 2 and split.classes) or 1)
        )
        return trees * (6e-4 + features * (2e-5 + 3e-9 * rows) + 3e-8 * len(split.largest.test))

    def stack_size(self, params: Params, split: Split) -> int:
        return 1

    def memory(self, params: Params, split: Split) -> int:
        return 20 * MOST_ROWS * split.sizes.features

    def fit(self, stack: Stack, split: Split) -> list[Fit]:
        (trial,), scorer = stack.trials, Scorer(split)
        val, test = [], []
        for fold in split.folds:
            x = np.concatenate([fold.val.x, fold.test.x])
            iterations = int(trial.params["iterations"])
            outputs = self._outputs(fold.train, x, scorer.objective, split.classes, iterations)
            val.append(outputs[:, : len(fold.val)])
            test.append(outputs[:, len(fold.val) :])
        return [
            scorer.exact_fit(trial, val, np.array(test), scorer.objective.ensemble(np.array(test)))
        ]

    def _outputs(
        self, train: Rows, x: Array, objective: Objective, classes: int, iterations: int
    ) -> Array:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        rows = train.take(np.random.default_rng(self.seed).permutation(len(train))[:MOST_ROWS])
        # It has no Huber loss and cannot take the user's, but is scored by them all the same.
        loss: dict[str, Any] = {"loss": "absolute_error"} if isinstance(objective, Huber) else {}
        if isinstance(objective, Pinball):
            loss = {"loss": "quantile", "quantile": objective.level}
        model = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
            learning_rate=min(0.3, 7 / iterations),
            max_iter=iterations,
            max_leaf_nodes=16,
            min_samples_leaf=min(20, max(1, len(rows) // 10)),
            l2_regularization=1.0,
            early_stopping=False,
            random_state=0,
            **loss,
        ).fit(rows.x, objective.targets(rows.y), rows.weight)
        if not classes:
            return model.predict(x)[None]
        chances = np.zeros((classes, len(x)))  # a fold may lack a class, which gets half a row
        chances[model.classes_.astype(int)] = model.predict_proba(x).T[: len(model.classes_)]
        return np.log((chances * len(rows) + 0.5) / (len(rows) + classes / 2))
