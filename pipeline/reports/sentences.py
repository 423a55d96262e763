"""What the terminal, the report and MLflow say of a result, in the same words."""

from math import isclose, sqrt

from pipeline.core.result import Result
from pipeline.reports.text import (
    counted,
    criterion,
    figure_name,
    number,
    of_class,
    percent,
    rounded,
    spread,
)
from pipeline.selection.answer import Answer
from pipeline.selection.lam_path import SMOOTH

VERDICTS = {"better": "ours is better", "worse": "ours is worse", "unclear": "no clear difference"}
BASELINES = {"boosting": "boosted trees", "linear": "the linear baseline"}


def headline(result: Result) -> dict[str, float | None]:
    """The few figures that sum up a study, each under a name that says which model it is of."""
    goal, evidence, best = result.goal, result.evidence, result.best
    found = {f"winner's {figure_name(goal, key)}": best.metrics.get(key) for key in goal.objectives}
    if evidence:
        key = goal.by.removesuffix("val") + "out"
        of = "delivered" if result.has_model else "winner's"
        found[f"{of} {figure_name(goal, key)}"] = evidence.tested.flat().get(key)
    return found


def members(answer: Answer) -> str:
    """What the delivered model is made of."""
    assert answer.final
    each = [
        (BASELINES[m.baseline] if m.baseline else f"run {m.trial}", m.weight)
        for m in answer.final.members
    ]
    if len(each) == 1:
        return each[0][0] + " alone"
    return "the mean of " + ", ".join(f"{name} ({share:.0%})" for name, share in each)


def model_name(answer: Answer) -> str:
    if "objective" in answer.code:  # which delivers none
        return "Your function"
    kept = answer.deliver != "winner" or answer.delivered_trial == answer.best.trial
    return "Delivered model" if kept else "This trial's model"


def loss_name(answer: Answer) -> str:
    return "weighted " * bool(answer.weight) + answer.loss


def trials_line(answer: Answer) -> str:
    statuses = [f"{n} {s.replace('_', ' ')}" for s, n in answer.statuses.items() if s != "complete"]
    return counted(answer.trials, "trial") + (f" ({', '.join(statuses)})" if statuses else "")


def lam_verdict(answer: Answer) -> str:
    """What the λ path showed, which may be that the best trial's λ is not the best."""
    assert answer.lam and answer.lam_range
    (least, most), low, high = answer.lam_range, answer.lam.low, answer.lam.high
    if least == most:
        others = f"λ {rounded(least)}"
    elif low is None and high is None:
        others = f"λ hardly matters here: anything from {rounded(least)} to {rounded(most)}"
    elif low is None:
        others = f"Anything below {rounded(most)}"
    elif high is None:
        others = f"Anything above {rounded(low)}"
    else:
        others = f"Anything from {rounded(low)} to {rounded(high)}"
    if not least <= answer.lam.best <= most:
        return f"{others} is best on the λ path."
    if least < most:
        by = f" by {criterion(answer.metric.name)}" if answer.metric else ""
        return f"{others} validates about as well{by}."
    return "Its neighbours on the λ path are clearly worse."


def lam_line(answer: Answer) -> str:
    """The sentences after the best λ: which others do as well, and whether it is at an edge."""
    said = [lam_verdict(answer)] if answer.lam_range else []
    return " ".join(said + ["λ is at the edge of its range."] * bool(answer.widen))


def regularization_line(answer: Answer) -> str:
    effect = answer.regularisation
    if effect is None or effect.no_penalty is None:
        return ""
    early = effect.early_stopping
    alone = "" if early is None else f", or {number(early)} if stopped early"
    return f"With no penalty, E_val is {number(effect.no_penalty)}{alone}."


def how_chosen(result: Result, answer: Answer) -> str:
    """Runs of the λ path are numbered on from the trials."""
    trial, goal = answer.best.trial, result.goal
    by = figure_name(goal, goal.by)
    how = f"by the {'highest' if goal.higher_is_better else 'lowest'} {by}"
    how = "by the one-standard-error rule" if answer.rule == "one_se" else how
    if answer.rule == "min" or answer.regularisation is None:
        return f"Trial {trial} wins {how}"
    if answer.rule == "path" and answer.best.step:
        how = f"by a smooth curve of {by}" if SMOOTH in answer.best.metrics else "by validation"
    return f"Run {trial} of the λ path wins {how}"


def the_other_runs(result: Result, answer: Answer) -> list[str]:
    """How the search's best trial and the path's other runs differ from the winner."""
    best, trial, effect = answer.best, answer.rules["min"], answer.regularisation
    if answer.rule == "min" or effect is None:
        return [*filter(None, [regularization_line(answer)])]
    goal = result.goal
    errors = f"{figure_name(goal, goal.by)} {number(trial.metrics.get(goal.by))}"
    whole = ", trained to the last step" * bool(best.step)
    said = [
        f"The search's best was trial {trial.trial}, with λ {rounded(trial.params['lam'])} and "
        f"{errors}. The path has its other settings at each λ{whole}.",
        regularization_line(answer),
    ]
    others = trial.metrics["E_val"], effect.no_penalty, effect.early_stopping
    beaten = any(E_val is not None and E_val < best.metrics["E_val"] for E_val in others)
    if answer.rule == "path" and best.step and (beaten or answer.metric):
        said[1] += " A single run may score better than the winner, by luck or by stopping early."
    return [line.strip() for line in said if line]


def quality(answer: Answer) -> list[str]:
    """How good the delivered model is, in the target's unit or in rows."""
    if answer.final is None:
        return []
    got, classes, said = answer.final.metrics, answer.final.classes, []
    weighted = answer.weight not in (None, "balanced")
    if {"rmse", "mae", "r2"} <= got.keys():
        target = answer.target.name if answer.target else "the target"
        mean = "weighted average" if weighted else "average"
        said.append(
            f"On new data it misses {target} by {number(got['mae'])} on {mean} (MAE), "
            f"with RMSE {number(got['rmse'])} and R² {number(round(got['r2'], 3))}."
        )
    if "error_rate" in got:
        rows = "weighted test rows" if weighted else "test rows"
        auc = f", with AUC {got['auc']:.3f}" if "auc" in got else ""
        said.append(f"It gets {percent(1 - got['error_rate'])} of the {rows} right{auc}.")
    if classes:
        common = max(classes, key=lambda each: each.share)
        said[-1] += f" Always guessing {common.label} gets {percent(common.share)}."
    if by := answer.metric:
        corrected, out = (
            number(value) + (f" ({spread(ends)})" if ends else "")
            for value, ends in ((by.corrected, by.corrected_interval), (by.out, by.out_interval))
        )
        positive = answer.target.positive if answer.target else None
        name = "weighted " * weighted + of_class(by.name, positive)
        tested = "" if by.out is None else f", and {out} on new data"
        said.append(f"Its {name} is {corrected} by corrected validation{tested}.")
        if by.threshold is not None and classes:
            sides = zip(classes, (1 - by.threshold, by.threshold), strict=True)
            rarer, least = min(sides, key=lambda side: side[0].share)
            said[-1] += f" It says {rarer.label} above a probability of {least:.3g}."
        elif by.factors and len({*by.factors.values()}) > 1:
            said[-1] += " It names the class with the greatest probability × factor (see --json)."
    if model_name(answer) == "Delivered model":
        return [f"The delivered model is {members(answer)}, and has errors of its own.", *said]
    return [f"{model_name(answer)} has errors of its own.", *said]


def baseline_rows(result: Result, answer: Answer) -> list[list[str]]:
    """A table of our model and the simpler ones. Squared errors get their roots beside them."""
    assert answer.final
    final, by = answer.final, answer.metric
    ours = [by.corrected, by.out] if by else []
    rows = [(model_name(answer), ours, final.E_val_corrected, final.E_out, "")]
    rows += [
        (
            name.title(),
            [b.metric_val, b.metric_out][: len(ours)],
            b.E_val,
            b.E_out,
            VERDICTS[b.ours_is],
        )
        for name, b in answer.baselines.items()
    ]
    rooted = not by and isclose(final.metrics.get("rmse", -1), sqrt(abs(final.E_out)), rel_tol=1e-3)
    names = [figure_name(result.goal, key) for key in result.goal.figures[: len(ours)]]
    return [["", *names, "E_val", "E_out", *["RMSE"] * rooted, "by validation"]] + [
        [name, *map(number, [*metric, E_val, E_out, *([sqrt(E_out)] if rooted else [])]), verdict]
        for name, metric, E_val, E_out, verdict in rows
    ]


def what_E_out_is_of(answer: Answer) -> list[str]:
    """Where that is not simply the delivered model on all the test rows."""
    said = []
    if (copies := answer.test_copies) and copies.share < 1:
        ends = {"0%": "Under 1%", "100%": "Over 99%"}
        share = ends.get(f"{copies.share:.0%}", f"{copies.share:.0%}")
        said.append(
            f"{share} of the test rows copy training rows, so E_out is of the others. "
            f"On all of them it is {number(copies.E_out_all_rows)}."
        )
    elif copies:
        said.append("Every test row copies a training row, so E_out is too low. Go by E_val.")
    if answer.tested_whole:
        said.append(
            "Each E_out is of a model trained on all rows outside the test set. E_val is of the "
            "folds, which saw fewer."
        )
    if answer.refit:
        said.append(
            "The delivered model was then trained again on all rows. The errors are of the model "
            "before that, which had not seen the test rows."
        )
    return said
