"""What a study's choice is weighed against: its own optimism, simpler models, and other λ."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from pipeline.core.baselines import constant
from pipeline.core.losses import ensemble, row_losses
from pipeline.core.models import build_model
from pipeline.core.selection import Bootstrap, Estimate, candidates, choose
from pipeline.executors import Executor
from pipeline.settings.model import L2, LinearModel
from pipeline.settings.search import Stopping
from pipeline.settings.space import Choice, Dimension, ends, is_swept
from pipeline.study.delivered import Delivered
from pipeline.study.plan import Plan
from pipeline.study.waves import train
from pipeline.trial import Fit, Recipe, Trial

PATH_SECONDS = 4.0  # of one core, beyond the fewest points
GAIN_ROWS = 2000
MOST_GAIN = 0.25  # of E_val
FEWEST_POINTS, MOST_POINTS = 4, 24


def linear_baseline(plan: Plan, executor: Executor) -> list[Fit]:
    """Ridge or logistic regression on standardised features, along λ and on the same folds."""
    dataset, regression = plan.dataset, plan.split.task == "regression"
    loo = regression and dataset.validation == "loo"
    split, _ = dataset.split("standard", "float32", folds=not loo, whole=loo)
    model = LinearModel(
        solver="closed_form" if regression else "gradient",
        scaling="standard",
        schedule="cosine",
        batch_size=256,
    )
    recipe = Recipe(model, L2(biases=False), Stopping(checkpoints=1), plan.settings.seed)
    lams = np.logspace(-3, 4, 15) if regression else np.logspace(-2, 2, 5)
    steps = 300 if dataset.rows < 5000 else 1500
    trials = [Trial(0, {"lam": lam, "iterations": steps, "lr": 0.1}) for lam in lams.tolist()]
    return sorted(train(executor, recipe, trials, split), key=_lam)


def comparisons(plan: Plan, fits: Iterable[Fit], linear: Sequence[Fit]) -> dict[str, float]:
    """The corrected E_val of the choice among `fits`, and its paired gain over each baseline."""
    bootstrap = Bootstrap(plan.split.block_rows(), plan.settings.seed)

    def held_out(among: Iterable[Fit]) -> np.ndarray:
        return bootstrap.winners_errors(f.block_losses for f in among if f.block_losses is not None)

    ours = held_out(fits)
    found = {f"corrected/{key}": value for key, value in vars(Estimate.of(ours)).items()}
    for name, rivals in ("constant", [constant(plan.split)]), ("linear", linear):
        if not candidates(fit.score for fit in rivals):
            continue
        chosen = choose((fit.score for fit in rivals), "min")
        best = next(fit for fit in rivals if fit.score is chosen)
        gain = bootstrap.gain(ours, held_out(rivals))
        found |= {
            f"{name}/E_val": best.score.E_val,
            f"{name}/E_out": best.metrics["final/E_out"],
            f"{name}/gain_low": gain.low,
            f"{name}/gain_high": gain.high,
        }
    return found


def ensemble_gain(plan: Plan, model: Delivered, E_val: float) -> float:
    """How much lower the delivered ensemble's error is than its members', whom E_val scores.

    The gain comes from the members' disagreement, so D_t ∪ D_v shows it though they trained there.
    Time-ordered members differ in what they have seen, not by chance, and are credited with none.
    """
    data = plan.dataset
    if len(model.encoders) == 1 or plan.settings.validation.time:
        return 0.0
    rows = slice(None, None, -(-data.rows // GAIN_ROWS))
    members, y = model.members(data.x[rows]), data.y[rows]
    gain = row_losses(members, y).mean() - row_losses(ensemble(members), y).mean()
    return float(np.clip(gain, 0, MOST_GAIN * E_val))


def lam_path(
    plan: Plan, executor: Executor, winner: Fit, fits: Iterable[Fit], deadline: float | None
) -> list[Fit]:
    """Fits along λ at the winner's other settings. The study's own trials serve where they can."""
    dimension, trial = plan.settings.space.get("lam"), winner.score.trial
    if dimension is None or not is_swept(dimension) or not plan.settings.lam_path:
        return []
    path = {
        _lam(fit): fit
        for fit in fits
        if fit.score.status == "complete"
        and fit.score.trial.params | {"lam": _lam(winner)} == trial.params
    }
    path[_lam(winner)] = winner
    affordable = PATH_SECONDS / build_model(plan.recipe).cost(trial.params, plan.split)
    count = int(np.clip(affordable, FEWEST_POINTS, MOST_POINTS if not winner.score.step else 10))
    # They share the winner's number, and so its random numbers: only λ differs.
    trials = [
        replace(trial, params=trial.params | {"lam": lam}, bars=())
        for lam in _points(dimension, _lam(winner), count)
        if lam not in path
    ]
    for fit in train(executor, plan.recipe, trials, plan.split, deadline=deadline):
        if fit.score.status == "timed_out":
            break
        if fit.score.status == "complete":
            path[_lam(fit)] = fit
    return [path[lam] for lam in sorted(path)]


def lam_range(plan: Plan, path: Sequence[Fit]) -> dict[str, float]:
    """The least and greatest λ on the path that validation cannot tell from the best."""
    if len(path) < 2:
        return {}
    at_stop = [
        blocks[blocks.sum(axis=1).argmin()]
        for blocks in (fit.block_losses for fit in path)
        if blocks is not None
    ]
    bootstrap = Bootstrap(plan.split.block_rows(), plan.settings.seed)
    close = bootstrap.indistinguishable(np.array(at_stop))
    lams = np.array([_lam(fit) for fit in path])[close]
    return {"lam_range/low": float(lams.min()), "lam_range/high": float(lams.max())}


def _lam(fit: Fit) -> float:
    return float(fit.score.trial.params["lam"])


def _points(dimension: Dimension, best: float, count: int) -> list[float]:
    """About `count` values of λ that span the dimension, closer together near the best."""
    if isinstance(dimension, Choice):
        values = sorted(map(float, dimension.values))
        return [values[i] for i in np.unique(np.linspace(0, len(values) - 1, count).astype(int))]
    low, high = ends(dimension)
    floor = low or min(best or high, high * 1e-4)
    centre, span = np.log(max(best, floor)), np.log([floor, high])
    below = round(count * (0.25 + 0.5 * (centre - span[0]) / (span[1] - span[0])))
    sides = zip(span, (below, count - below), strict=True)
    logs = [centre + (end - centre) * (np.arange(1, n + 1) / n) ** 1.5 for end, n in sides]
    return sorted({float(f"{lam:.3g}") for lam in np.exp(np.concatenate(logs))} | {low})
