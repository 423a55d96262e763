"""Answers as a few lines of text."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

from pipeline.selection.answer import Answer, Reproduction

FIRST = ("lam", "C", "order", "depth", "width")
SYMBOLS = {"lam": "λ", "beta": "β"}
ERRORS = ("E_in", "E_val", "E_out")
VERDICTS = {"better": "ours is better", "worse": "ours is worse", "unclear": "no clear difference"}
MISMATCHES_SHOWN = 5


def number(value: Any) -> str:
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"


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
    """The penalty and the size come first and, in brief, alone."""
    keys = [key for key in FIRST if key in params]
    keys += [] if brief else [key for key in params if key not in FIRST]
    return [(key, params[key]) for key in keys]


def settings_line(params: Mapping[str, Any], brief: bool = False) -> str:
    pairs = ordered(params, brief)
    return ", ".join(f"{symbol(k)} {rounded(v) if k == 'lam' else number(v)}" for k, v in pairs)


def nearby(path: Path) -> Path:
    """Relative to the current folder, if it lies there."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def command(verb: str, study: str, store: Path) -> str:
    """A command line for this study that can be pasted into a shell."""
    place = nearby(store)
    return shlex.join(
        ["occam", verb, study, *([] if str(place) == "mlruns" else [f"store={place}"])]
    )


def command_with_code(verb: str, answer: Answer, store: Path) -> str:
    """`reproduce` needs all of a study's own code named again, and `predict` its model."""
    named = answer.code.items()
    words = [f"{key}={name}" for key, name in named if verb == "reproduce" or key == "model.build"]
    return " ".join([command(verb, answer.study, store), *map(shlex.quote, words)])


def span(ends: Sequence[float]) -> str:
    return f"{number(ends[0])} to {number(ends[1])}"


def rounded(lam: float) -> str:
    """A λ that someone chose stays as it is. One that was drawn deserves two digits."""
    return number(lam if float(f"{lam:.3g}") == lam else float(f"{lam:.2g}"))


def lam_verdict(answer: Answer) -> str:
    """What the λ path showed, which may be that the best trial's λ is not the best."""
    assert answer.lam and answer.lam_range
    (least, most), low, high = answer.lam_range, answer.lam.low, answer.lam.high
    if least == most:
        others = f"λ {rounded(least)}"
    elif low is None and high is None:
        others = f"Any λ tried, from {rounded(least)} to {rounded(most)},"
    elif low is None or high is None:
        others = (
            f"Anything below {rounded(most)}" if low is None else f"Anything above {rounded(low)}"
        )
    else:
        others = f"Anything from {rounded(low)} to {rounded(high)}"
    if not least <= answer.lam.best <= most:
        return f"{others} is best when trained to the last step."
    return (
        f"{others} validates about as well."
        if least < most
        else "Every other λ tried is clearly worse."
    )


def what_it_bought(answer: Answer) -> str:
    bought = answer.regularisation
    if bought is None or bought.no_penalty is None:
        return ""
    early = bought.early_stopping
    alone = "" if early is None else f", {number(early)} with early stopping alone,"
    free = f"{number(bought.no_penalty)} with no penalty"
    return f"E_val is {free}{alone} and {number(bought.lam)} with λ."


def how_chosen(answer: Answer) -> str:
    """Runs of the λ path are numbered on from the trials."""
    trial = answer.best.trial
    how = "by the one-standard-error rule" if answer.rule == "one_se" else "by the lowest E_val"
    if answer.rule == "min" or answer.regularisation is None:
        return f"Trial {trial} wins {how}"
    how = how if answer.rule == "one_se" else "by validation"
    return (
        f"Trial {answer.rules['min'].trial} was trained again along λ, and run {trial} wins {how}"
    )


def spread(ends: Sequence[float] | None) -> str:
    """What goes beside E_out."""
    if ends is None:
        return "the test rows give no interval"
    return "exact" if ends[0] == ends[1] else f"95%: {span(ends)}"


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
    if answer.refit:
        said.append(
            "The delivered model was then trained again on all rows. The errors are of the model "
            "before that, which had not seen the test rows."
        )
    return said


def description(answer: Answer, store: Path) -> str:
    """Markdown for MLflow. Users' words are in an indented block, where they stay text."""
    best, params = answer.best, answer.best.params
    numbers = {key: value for key, value in params.items() if not isinstance(value, str)}
    shape = settings_line(numbers, brief=True)
    errors = ", ".join(f"{key} {number(best.metrics[key])}" for key in ERRORS)
    lead = f"{how_chosen(answer)}{shape and f', with {shape}'}: {errors}."
    block = f"{settings_line(params)}\n{command_with_code('reproduce', answer, store)}"
    return f"{lead} Its settings follow, with how to reproduce it.\n\n{indent(block, '    ')}"


def answer_text(answer: Answer, store: Path, report: Path | None = None) -> str:
    best, final = answer.best, answer.final
    assert final
    params = dict(best.params)
    budget = params.pop("iterations", None)
    statuses = [f"{n} {s.replace('_', ' ')}" for s, n in answer.statuses.items() if s != "complete"]
    others = f" ({', '.join(statuses)})" if statuses else ""
    stop = f"{budget} steps" if best.step == budget else f"stops at step {best.step} of {budget}"
    lines = [
        f"Study {answer.study}: {counted(answer.trials, 'trial')}{others}",
        f"{how_chosen(answer)}:",
        f"  {settings_line(params)}" + (f"; {stop}" if budget else ""),
        "  "
        + "   ".join(f"{key} {number(best.metrics[key])}" for key in ERRORS)
        + f"   ({answer.loss})",
    ]
    if answer.lam_range:
        lines.append(f"  {lam_verdict(answer)}")
    if bought := what_it_bought(answer):
        lines.append(f"  {bought}")
    if answer.widen:
        lines.append(f"  λ is at the edge of its range. Widen it with {shlex.quote(answer.widen)}")

    kept = answer.deliver == "ensemble" or answer.delivered_trial == best.trial
    rows: list[list[Any]] = [
        ["", "E_val", "E_out", ""],
        [
            "Delivered model" if kept else "This trial's model",
            f"{number(final.E_val_corrected)} corrected",
            final.E_out,
            spread(final.E_out_interval),
        ],
    ]
    for name, found in answer.baselines.items():
        rows.append(
            [
                name.title(),
                found.E_val,
                found.E_out,
                f"{VERDICTS[found.ours_is]} on validation rows",
            ]
        )
    lines += ["", table(rows)]
    if len(final.members) > 1:
        lines.append(
            f"The delivered model is a weighted mean of {len(final.members)} runs' models."
        )
    if "error_rate" in final.metrics:
        auc = f", with AUC {final.metrics['auc']:.3f}" if "auc" in final.metrics else ""
        lines.append(f"It misclassifies {final.metrics['error_rate']:.1%} of the test rows{auc}.")

    lines += what_E_out_is_of(answer)
    if not kept:
        lines.append(
            f"`predict` still uses the sweep's own winner, trial {answer.delivered_trial}. "
            "Give the sweep itself the rule that you want delivered."
        )

    if report:
        lines += ["", f"Report: {nearby(report)}"]

    study = answer.study
    steps = [
        [command("ui", study, store), "# browse the trials (or: make ui)"],
        [
            command_with_code("reproduce", answer, store),
            "# retrain and compare (or: make reproduce)",
        ],
        [f"{command_with_code('predict', answer, store)} FILE -o OUT.csv", ""],
    ]
    return "\n".join([*lines, "", "Next:", *(f"  {_bin()}{c}  {why}".rstrip() for c, why in steps)])


def _bin() -> str:
    """What must go before `occam` where it is not on the PATH, as after `make sweep`."""
    folder = Path(sys.executable).parent
    if shutil.which("occam") or not (folder / "occam").exists():
        return ""
    return shlex.quote(f"{nearby(folder)}{os.sep}")


def reproduction_text(result: Reproduction) -> str:
    sides = old, new = result.recorded, result.answer.best
    rows: list[list[Any]] = [["", "recorded", "reproduced"], ["trial", old.trial, new.trial]]
    rows += [
        [symbol(k), *(str(side.params[k]) for side in sides)] for k in FIRST if k in old.params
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
    else:
        found = result.mismatches
        lines += ["NOT reproduced:", *(f"  {line}" for line in found[:MISMATCHES_SHOWN])]
        if len(found) > MISMATCHES_SHOWN:
            lines.append(f"  and {len(found) - MISMATCHES_SHOWN} more")
    return "\n".join(lines)
