"""Boosted trees, of at most `depth` levels and `width` leaves. λ penalises the leaves' values."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from annotated_types import Gt, Le

from pipeline.core.losses import Huber, LossFunction, Pinball, UserLoss, loss_function
from pipeline.core.settings.base import Count
from pipeline.core.settings.search import Stopping
from pipeline.core.settings.space import Params, Space
from pipeline.core.split import Rows, Sizes, Split
from pipeline.core.trial import Fit, Trial
from pipeline.errors import InputError
from pipeline.learners.family import Family, Problem
from pipeline.learners.learner import Cost, Learner, Limits
from pipeline.learners.lightgbm import Booster, Slopes
from pipeline.learners.training.evaluation import Evaluator, History
from pipeline.learners.training.job import member_rng
from pipeline.learners.training.penalties import Penalty
from pipeline.learners.training.stopping import Stopper
from pipeline.model import Array, Weights, trees
from pipeline.model.predictors import Trees

MOST_LEAVES, MOST_BINS = 4096, 16_000
MOST_LOGIT = 3.0  # that one tree may add before `lr`: a nearly pure leaf's Newton step has no bound
Portion = Annotated[float, Gt(0), Le(1)]


@dataclass(frozen=True, kw_only=True)
class Boosting(Family):
    kind: Literal["boosting"] = "boosting"
    leaf_rows: Count = 5
    column_share: Portion = 0.7
    row_share: Portion = 0.8
    random_splits: bool = False

    def resolved(self, problem: Problem, penalty: Penalty) -> Self:
        if penalty.kind != "l2":
            raise InputError(f"model=boosting takes regularizer=l2 alone; got {penalty.kind}.")
        return super().resolved(problem, penalty)

    def settings_among(self, keys: Params | Space) -> list[str]:
        return [key for key in super().settings_among(keys) if key in Boosting.__annotations__]

    def space_keys(self, space: Space, penalty: Penalty) -> list[str]:
        return ["depth", "width", *super().space_keys(space, penalty), *self.swept(space)]

    def learner(
        self, penalty: Penalty, stopping: Stopping, seed: int = 0, device: str = "cpu"
    ) -> Learner:
        return TreeLearner(model=self, stopping=stopping, seed=seed)


@dataclass(frozen=True, kw_only=True)
class TreeLearner(Learner):
    model: Boosting
    stopping: Stopping

    @property
    def portable(self) -> bool:
        return True

    def check(self, params: Params, split: Split) -> None:
        if not (int(params["depth"]) > 0 and 2 <= int(params["width"]) <= MOST_LEAVES):
            raise InputError(
                f"A tree needs a depth of 1 or more, and a width of 2 to {MOST_LEAVES:,} leaves; "
                f"got space.depth={params['depth']} and space.width={params['width']}."
            )
        loss_function(split.classes, split.loss).check(split.folds[0].train.y)

    def predictor(self, params: Params, sizes: Sizes) -> Trees:
        return Trees()

    def cost(self, params: Params, split: Split) -> Cost:
        rows, features = len(split.largest.train), split.sizes.features
        leaves = min(_leaves(params), rows)
        count = int(params["iterations"]) * len(split.folds) * _grown(split.classes)
        bins = split.numeric * _bins(split) + 50 * features
        each = 3e-5 + leaves * (4e-6 + 1.5e-9 * bins) + rows * (2e-8 + 1e-9 * features)
        memory = 30 * count * leaves + len(split.folds) * features * (2 * rows + 4096 * leaves)
        return Cost(count * each, memory)

    def fit(self, trials: Sequence[Trial], split: Split, limits: Limits) -> list[Fit]:
        return [self._fit(trial, split, limits) for trial in trials]

    def _fit(self, trial: Trial, split: Split, limits: Limits) -> Fit:
        """The folds grow side by side, since they stop together."""
        loss, evaluator = loss_function(split.classes, split.loss), Evaluator(split)
        history, grown = History(Stopper(trial, self.stopping)), _grown(split.classes)
        shifts, scales = zip(*(_scaling(loss, fold.train) for fold in split.folds), strict=True)
        fixed = {"shift": np.array(shifts), "scale": np.array(scales)}
        totals = [np.zeros((grown, len(x))) for x in evaluator.watched]
        parts: list[list[Weights]] = [[] for _ in split.folds]
        with ExitStack() as stack:
            boosters = [
                stack.enter_context(closing(self._booster(trial, split, place, *own)))
                for place, own in enumerate(zip(shifts, scales, strict=True))
            ]
            step = measured = 0
            while history.stopper.status is None:
                if limits.ends(time.time() + evaluator.final_seconds, bool(history.errors)):
                    history.stopper.status = "timed_out"
                    break
                for booster in boosters:
                    booster.grow()
                if (step := step + 1) < history.stopper.due:
                    continue
                for place, booster in enumerate(boosters):
                    parts[place].append(new := booster.new_trees((step - measured) * grown))
                    totals[place] += trees.sums(new, evaluator.watched[place], grown)
                folds = zip(totals, shifts, scales, strict=True)
                outputs = [Trees.scaled(*fold, loss) for fold in folds]
                evaluator.checkpoint(history, lambda _: outputs, measured := step)  # noqa: B023
        if unscored := history.unscored(limits):
            return unscored

        count = history.state * grown
        weights = fixed | {
            key: np.array([np.concatenate([new[key] for new in own])[:count] for own in parts])
            for key in parts[0][0]
        }
        fit = evaluator.fit(history, lambda inputs: Trees().each_fold(weights, inputs, loss))
        leaves = float(np.count_nonzero(weights["weights"]) / len(split.folds))
        return replace(fit, metrics=fit.metrics | {"parameters": leaves}, weights=weights)

    def _booster(
        self, trial: Trial, split: Split, fold: int, shift: Array, scale: float
    ) -> Booster:
        loss, rows = loss_function(split.classes, split.loss), split.folds[fold].train
        params, model, classes = trial.params, self.model.at(trial.params), len(shift) > 1
        objective: dict[str, Any] = {"objective": "l2"}
        if isinstance(loss, UserLoss):
            objective = {"objective": "custom"}
        elif isinstance(loss, Pinball):
            objective = {"objective": "quantile", "alpha": loss.level}
        elif isinstance(loss, Huber):
            objective = {"objective": "huber", "alpha": loss.delta / scale}
        elif classes:
            objective = {"objective": "binary" if len(shift) == 2 else "multiclass"}
        settings = objective | {
            "num_class": _grown(len(shift)),
            "max_depth": params["depth"],
            "num_leaves": _leaves(params),
            "lambda_l2": params["lam"],
            "learning_rate": params["lr"],
            "min_data_in_leaf": model.leaf_rows,
            "feature_fraction": model.column_share,
            "bagging_fraction": model.row_share if len(rows) >= 10 else 1,
            "bagging_freq": 1,
            "extra_trees": model.random_splits,
            "max_delta_step": MOST_LOGIT * classes,
            "max_bin": _bins(split),
            "min_data_in_bin": 1,
            "seed": member_rng(self.seed, trial.stream, fold).integers(2**31),
        }
        y = rows.y if classes else (loss.targets(rows.y) - shift[0]) / scale
        start = shift[1:] - shift[0] if len(shift) == 2 else shift * classes
        slopes = _slopes(loss, rows, shift, scale) if isinstance(loss, UserLoss) else None
        return Booster(rows.x, y, rows.weight, start, settings, slopes)


def _leaves(params: Params) -> int:
    return min(int(params["width"]), 2 ** int(params["depth"]))


def _bins(split: Split) -> int:
    """Thresholds to try for each numeric feature. On a wide table, trying them takes most time."""
    return int(np.clip(MOST_BINS // max(split.numeric, 1), 15, 255))


def _grown(classes: int) -> int:
    """Trees in each iteration. Of two classes, only the second needs any."""
    return classes if classes > 2 else 1


def _scaling(loss: LossFunction, rows: Rows) -> tuple[Array, float]:
    """The best constant outputs, from which the trees start, and the unit of their values."""
    shift = loss.constant(rows.y, rows.weight)
    spread = np.abs(loss.targets(rows.y) - shift[0]).mean() if len(shift) == 1 else 1
    return shift, float(spread or 1)


def _slopes(loss: UserLoss, rows: Rows, shift: Array, scale: float) -> Slopes:
    """The user's loss gives the slopes. The curvatures are those of the squared or the log loss."""
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    unit = 2 * loss.unit(rows.y, shift[0], scale) / scale if len(shift) == 1 else 1

    def at(raw: Array) -> tuple[Array, Array]:
        if len(shift) == 1:
            return weight * loss.slopes(raw * scale + shift, rows.y) / unit, weight
        outputs = Trees.scaled(raw, 0 * shift, 1, loss)
        p = loss.link(outputs)[-len(raw) :]
        return weight * loss.slopes(outputs, rows.y)[-len(raw) :], weight * (p * (1 - p) + 1e-3)

    return at
