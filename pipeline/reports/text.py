"""Numbers, settings and the sentences that the terminal and the report share."""

from collections.abc import Mapping, Sequence
from math import isclose, sqrt
from textwrap import indent
from typing import Any

from pipeline.core.trial import ERRORS
from pipeline.reports import commands
from pipeline.selection.answer import Answer, Final, OfClass, Reproduction
from pipeline.selection.lam_path import SMOOTH
from pipeline.store.store import Store

FIRST = ("lam", "C", "order", "depth", "width")
SYMBOLS = {"lam": "λ", "beta": "β"}
VERDICTS = {"better": "ours is better", "worse": "ours is worse", "unclear": "no clear difference"}
METRICS = {"rmse": "RMSE", "mae": "MAE", "rmsle": "RMSLE", "r2": "R²", "auc": "AUC", "f1": "F1"}
METRICS |= {"error_rate": "error rate", "balanced_error": "balanced error"}
OF_ONE_CLASS = ("f1", "precision", "recall", "average_precision", "jaccard")
MISMATCHES_SHOWN = 5


def number(value: Any) -> str:
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    if 1e7 <= abs(value) < 1e15:
        return short(value, 4)
    return f"{value:,.0f}" if 9999.5 <= abs(value) < 1e7 else f"{value:.4g}"


def short(value: float, digits: int = 3) -> str:
    """As 2.67bn, for where a number has little room."""
    value = float(f"{value:.{digits}g}")
    units = (1e12, "tn"), (1e9, "bn"), (1e6, "M"), (1e3, "k")
    size, unit = next((u for u in units if u[0] <= abs(value) < 1e15), (1, ""))
    return f"{value / size:.{digits}g}{unit}"


def plus_minus(value: Any, spread: float | None) -> str:
    return number(value) + ("" if spread is None else f" ± {number(float(f'{spread:.2g}'))}")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def symbol(key: str) -> str:
    return SYMBOLS.get(key, key)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Sequence[Sequence[Any]], indent: str = "") -> str:
    """Left-aligned columns."""
    cells = [[number(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)) for row in cells)
    return "\n".join(indent + line.rstrip() for line in lines)


def ordered(params: Mapping[str, Any], brief: bool = False) -> list[tuple[str, Any]]:
    """The penalty and the size come first and, in brief, alone; or else the first few keys."""
    keys, others = [key for key in FIRST if key in params], [k for k in params if k not in FIRST]
    keys = (keys or others[:3]) if brief else keys + others
    return [(key, params[key]) for key in keys]


def settings_line(params: Mapping[str, Any], brief: bool = False) -> str:
    pairs = ordered(params, brief)
    return ", ".join(f"{symbol(k)} {rounded(v) if k == 'lam' else number(v)}" for k, v in pairs)


def span(ends: Sequence[float]) -> str:
    return f"{number(ends[0])} to {number(ends[1])}"


def rounded(lam: Any) -> str:
    """A λ that someone chose stays as it is. One that a sampler drew is given to two digits."""
    drawn = isinstance(lam, float) and float(f"{lam:.3g}") != lam
    return number(float(f"{lam:.2g}") if drawn else lam)


def criterion(kind: str) -> str:
    """The name of what choices go by, under this kind of metric."""
    return (METRICS | {"loss": "E_val", "custom": "metric"}).get(kind, kind)


def of_class(kind: str, positive: str | None) -> str:
    """A metric's name, with the class that it is of, if it is of one."""
    return criterion(kind) + (f" of {positive}" if positive and kind in OF_ONE_CLASS else "")


def chosen_by(answer: Answer) -> str:
    return criterion(answer.metric.name if answer.metric else "loss")


def model_name(answer: Answer) -> str:
    if "objective" in answer.code:  # which delivers none
        return "Your function"
    kept = answer.deliver != "winner" or answer.delivered_trial == answer.best.trial
    return "Delivered model" if kept else "This trial's model"


def loss_name(answer: Answer) -> str:
    return "weighted " * bool(answer.weight) + answer.loss


def objectives(directions: Sequence[str]) -> dict[str, str]:
    """The metric that holds each of several objectives, with its heading."""
    return {f"values_{i}": f"values_{i} ({way[:3]})" for i, way in enumerate(directions)}


def errors_of(answer: Answer) -> list[str]:
    """A user's objective may give E_val alone."""
    return [key for key in ERRORS if key in answer.best.metrics]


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
        by = f" by {chosen_by(answer)}" if answer.metric else ""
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


def how_chosen(answer: Answer) -> str:
    """Runs of the λ path are numbered on from the trials."""
    trial = answer.best.trial
    maximize = answer.metric.maximize if answer.metric else answer.maximize
    how = f"by the {'highest' if maximize else 'lowest'} {chosen_by(answer)}"
    how = "by the one-standard-error rule" if answer.rule == "one_se" else how
    if answer.rule == "min" or answer.regularisation is None:
        return f"Trial {trial} wins {how}"
    if answer.rule == "path" and answer.best.step:
        how = (
            f"by a smooth curve of {chosen_by(answer)}"
            if SMOOTH in answer.best.metrics
            else "by validation"
        )
    return f"Run {trial} of the λ path wins {how}"


def the_other_runs(answer: Answer) -> list[str]:
    """How the search's best trial and the path's other runs differ from the winner."""
    best, trial, effect = answer.best, answer.rules["min"], answer.regularisation
    if answer.rule == "min" or effect is None:
        return [*filter(None, [regularization_line(answer)])]
    key = f"{answer.metric.name}_val" if answer.metric else "E_val"
    errors = f"{chosen_by(answer)} {number(trial.metrics.get(key))}"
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


def _made_from(final: Final) -> str:
    count = len(final.members)
    made = (
        f"a weighted mean of {count} runs"
        if count > 1
        else f"made from run {final.members[0].trial}"
    )
    return f"The delivered model is {made}, and has errors of its own."


def spread(ends: Sequence[float] | None) -> str:
    """The words for a 95% interval, which may be missing or a single value."""
    if ends is None:
        return "the test rows give no interval"
    return "exact" if ends[0] == ends[1] else f"95%: {span(ends)}"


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
        return [" ".join([_made_from(answer.final), *said[:1]]), *said[1:]]
    return [" ".join([f"{model_name(answer)} has errors of its own.", *said[:1]]), *said[1:]]


def class_rows(classes: Sequence[OfClass], most: int) -> list[list[str]]:
    """A table of the classes or, of many, of those with the lowest recall."""
    hardest = sorted(classes, key=lambda c: 2 if c.recall is None else c.recall)[:most]
    title = "class" if len(classes) <= most else f"hardest {most} of {len(classes)} classes"
    shown = classes if len(classes) <= most else hardest
    rows = [[c.label, *map(percent, (c.share, c.precision, c.recall))] for c in shown]
    return [[title, "share", "precision", "recall"], *rows]


def baseline_rows(answer: Answer) -> list[list[str]]:
    """A table of our model and the simpler ones. Squared errors get their roots beside them."""
    assert answer.final
    final = answer.final
    rows = [(model_name(answer), final.E_val_corrected, final.E_out, "")]
    rows += [
        (n.title(), b.E_val, b.E_out, VERDICTS[b.ours_is]) for n, b in answer.baselines.items()
    ]
    rooted = isclose(final.metrics.get("rmse", -1), sqrt(abs(final.E_out)), rel_tol=1e-3)
    by = f"by validation {chosen_by(answer)}" if answer.metric else "by validation"
    return [["", "E_val", "E_out", *["RMSE"] * rooted, by]] + [
        [name, *map(number, [E_val, E_out, *([sqrt(E_out)] if rooted else [])]), verdict]
        for name, E_val, E_out, verdict in rows
    ]


def what_E_out_is_of(answer: Answer) -> list[str]:
    """Where that is not simply the delivered model on all the test rows."""
    said = []
    if (copies := answer.test_copies) and copies.share < 1:
        said.append(
            f"{copies.share:.0%} of the test rows copy training rows, so E_out is of the others. "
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


def description(answer: Answer, store: Store) -> str:
    """Markdown for MLflow. Users' words are in an indented block, where they stay text."""
    best, params = answer.best, answer.best.params
    numbers = {k: value for k, value in params.items() if k in FIRST and not isinstance(value, str)}
    shape = settings_line(numbers, brief=True)
    errors = ", ".join(f"{key} {number(best.metrics[key])}" for key in errors_of(answer))
    lead = f"{how_chosen(answer)}{shape and f', with {shape}'}: {errors}."
    if answer.app:
        return f"{lead} Its settings follow.\n\n{indent(settings_line(params), '    ')}"
    block = f"{settings_line(params)}\n{commands.reproduce(answer, store)}"
    return f"{lead} Its settings follow, with how to reproduce it.\n\n{indent(block, '    ')}"


def reproduction_text(result: Reproduction) -> str:
    sides = old, new = result.recorded, result.answer.best
    rows: list[list[Any]] = [["", "recorded", "reproduced"], ["trial", old.trial, new.trial]]
    rows += [
        [symbol(k), *(str(side.params[k]) for side in sides)]
        for k in FIRST
        if k in old.params and k in new.params
    ]
    rows += [["step", old.step, new.step]]
    rows += [[key, *(str(side.metrics.get(key, "-")) for side in sides)] for key in ERRORS]
    count = counted(result.answer.trials, "trial")
    lines = [f"Study {result.answer.study}: retrained {count}", table(rows, "  ")]
    if result.environment:
        lines += ["This is not the recorded set-up:", *(f"  {c}" for c in result.environment)]
    if result.identical:
        lines.append(f"Reproduced: bit-identical errors in {count}.")
    elif result.reproduced:
        lines.append(f"Reproduced: the winner's errors agree within {100 * result.tolerance:g}%.")
        if result.answer.lam and old.params["lam"] != new.params["lam"]:
            lines.append("The best λ has moved, but lies in the recorded range.")
    else:
        found = result.mismatches
        lines += ["NOT reproduced:", *(f"  {line}" for line in found[:MISMATCHES_SHOWN])]
        if len(found) > MISMATCHES_SHOWN:
            lines.append(f"  and {len(found) - MISMATCHES_SHOWN} more")
    return "\n".join(lines)
