"""A study's answer on one screen."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pipeline.core.result import Result, Rule
from pipeline.reports import commands, sentences, text
from pipeline.reports.advice import Advice
from pipeline.reports.text import number
from pipeline.selection.answer import Answer, answer
from pipeline.store.record import REPORT
from pipeline.store.store import Store

MOST_CLASSES, MOST_OF_FRONT = 3, 10


def answer_text(result: Result, store: Store, rule: Rule | None = None) -> str:
    """With the sweep's advice, unless `rule` gives another winner than it was about."""
    said, advice = answer(result, rule), result.advice and Advice.from_json(result.advice)
    report = store.study(said.study).path / REPORT
    verdict = _verdict(said, advice, store) if advice and advice.trial == said.best.trial else ()
    last = chain(verdict, _next(said, store, report if report.exists() else None))
    parts = [_winner(result, said), _front(result), _model(result, said), last]
    return "\n\n".join(filter(None, map("\n".join, parts)))


def _winner(result: Result, answer: Answer) -> Iterator[str]:
    best, params = answer.best, dict(answer.best.params)
    how = sentences.how_chosen(result, answer)
    yield f"Study {answer.study}: {sentences.trials_line(answer)}. {how}."
    if answer.lam and answer.lam_range:
        which = "chosen" if answer.rule == "one_se" else "best"
        yield f"The {which} λ is {text.rounded(answer.lam.best)}. {sentences.lam_line(answer)}"
    stop = ""
    if answer.lam and best.step and (budget := params.pop("iterations", None)):
        early = f"; stops at step {best.step} of {budget}"
        stop = f"; {budget} steps" if best.step == budget else early
    yield f"  {text.settings_line(params)}{stop}"
    figures = text.figure_names(result.goal, best.metrics).items()
    errors = "   ".join(f"{name} {number(best.metrics[key])}" for key, name in figures)
    loss = f"   (E is the {sentences.loss_name(answer)})" if answer.final else ""
    yield f"  The winner's {errors}{loss}"
    yield from sentences.the_other_runs(result, answer)


def _front(result: Result) -> Iterator[str]:
    if front := result.on_front:
        keys = {key: text.figure_name(result.goal, key) for key in result.goal.objectives}
        shown = front[:: -(-len(front) // MOST_OF_FRONT)]
        count = text.counted(len(front), "trial")
        count += f", of which here are {len(shown)}" if len(shown) < len(front) else ""
        yield f"The Pareto front has {count}. The winner is the best by the first objective."
        rows = [
            [f.number, *(f.metrics[key] for key in keys), text.settings_line(f.params)]
            for f in shown
        ]
        yield text.table([["trial", *keys.values(), ""], *rows], "  ")


def _model(result: Result, answer: Answer) -> Iterator[str]:
    if (final := answer.final) is None:
        return
    yield from sentences.quality(answer)
    if final.classes:
        yield text.table(text.class_rows(final.classes, MOST_CLASSES), "  ")
    rows = sentences.baseline_rows(result, answer)
    rows[1][-1] = f"(corrected; E_out {text.spread(final.E_out_interval)})"
    yield text.table(rows, "  ")
    yield from sentences.what_E_out_is_of(answer)
    if sentences.model_name(answer) == "This trial's model":
        yield (
            f"`predict` still uses the sweep's own winner, trial {answer.delivered_trial}. "
            "Give the sweep itself the rule that you want delivered."
        )


def _verdict(answer: Answer, advice: Advice, store: Store) -> Iterator[str]:
    if advice.verdict:
        yield f"{advice.verdict}. {advice.reason}"
    for step in advice.steps[: 1 if answer.final and answer.final.classes else 2]:
        yield f"- {step.why}"
        if step.words:
            yield f"  {step.command(store)}"


def _next(answer: Answer, store: Store, report: Path | None) -> Iterator[str]:
    if report:
        yield f"Report: {commands.nearby(report)}"
    yield "Next:"
    for command, does in commands.uses(answer, store).items():
        yield f"  {command}  # {does}"
