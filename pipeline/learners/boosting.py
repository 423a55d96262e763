"""scikit-learn's gradient boosting, as a baseline on a study's own folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.core.losses import Huber, LossFunction, Pinball
from pipeline.core.scoring import Scorer
from pipeline.core.settings.space import Params
from pipeline.core.split import Rows, Split
from pipeline.core.trial import Fit, Trial
from pipeline.learners.learner import Cost, Learner, Limits
from pipeline.model import Array

MOST_ROWS = 20_000  # of a fold, to train on


class Boosting(Learner):
    """Its one key is `iterations`. With fewer than the usual 100, each takes a longer step."""

    def cost(self, params: Params, split: Split) -> Cost:
        rows, features = min(len(split.largest.train), MOST_ROWS), split.sizes.features
        per_iteration = split.classes if split.classes > 2 else 1
        trees = int(params["iterations"]) * len(split.folds) * per_iteration
        each = 6e-4 + features * (2e-5 + 3e-9 * rows) + 3e-8 * len(split.largest.test)
        return Cost(trees * each, 20 * MOST_ROWS * features)

    def fit(self, trials: Sequence[Trial], split: Split, limits: Limits) -> list[Fit]:
        (trial,), scorer = trials, Scorer(split)
        val, test = [], []
        for fold in split.folds:
            x = np.concatenate([fold.val.x, fold.test.x])
            iterations = int(trial.params["iterations"])
            outputs = self._outputs(fold.train, x, scorer.loss, split.classes, iterations)
            val.append(outputs[:, : len(fold.val)])
            test.append(outputs[:, len(fold.val) :])
        return [scorer.exact_fit(trial, val, np.array(test), scorer.loss.ensemble(np.array(test)))]

    def _outputs(
        self, train: Rows, x: Array, loss: LossFunction, classes: int, iterations: int
    ) -> Array:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        rows = train.take(np.random.default_rng(self.seed).permutation(len(train))[:MOST_ROWS])
        # It has no Huber loss and cannot take the user's, but is scored by them all the same.
        own: dict[str, Any] = {"loss": "absolute_error"} if isinstance(loss, Huber) else {}
        if isinstance(loss, Pinball):
            own = {"loss": "quantile", "quantile": loss.level}
        model = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
            learning_rate=min(0.3, 7 / iterations),
            max_iter=iterations,
            max_leaf_nodes=16,
            min_samples_leaf=min(20, max(1, len(rows) // 10)),
            l2_regularization=1.0,
            early_stopping=False,
            random_state=0,
            **own,
        ).fit(rows.x, loss.targets(rows.y), rows.weight)
        if not classes:
            return model.predict(x)[None]
        chances = np.zeros((classes, len(x)))  # a fold may lack a class, which gets half a row
        chances[model.classes_.astype(int)] = model.predict_proba(x).T[: len(model.classes_)]
        return np.log((chances * len(rows) + 0.5) / (len(rows) + classes / 2))
