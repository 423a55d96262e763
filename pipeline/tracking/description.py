"""A study's description in MLflow: Occam's text, the user's note, and what readers have added."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from textwrap import indent
from typing import Any

from pipeline.core.result import Goal, Result
from pipeline.core.trial import Fit
from pipeline.errors import printable
from pipeline.reports import commands
from pipeline.reports.sentences import headline, how_chosen, members
from pipeline.reports.text import counted, figure_name, number, settings_line
from pipeline.selection.answer import answer
from pipeline.selection.rules import candidates, choose
from pipeline.store import fields
from pipeline.store.fields import Run
from pipeline.store.store import slug
from pipeline.tracking import view
from pipeline.tracking.sink import Experiment, Sink

RESULT = "mlflow.occam.result"  # Occam's latest text, without the user's note
WRITTEN = "occam.description"  # all that Occam last put into the description
OUTDATED, RUNNING = "Out of date: ", " trials done."


def show_labels(sink: Sink, experiment: Experiment, labels: Mapping[str, Any]) -> None:
    """The user's tags and note, and when the study was swept."""
    given = fields.encode({**labels["tags"], fields.USER_NOTE: labels["note"] or ""})
    # Without this, the end of a longer value would outlast it.
    parts = {key: "" for key in experiment.tags if key.partition(fields.MORE)[0] in given}
    sink.tag(experiment, parts | given | {fields.SWEPT: str(labels["swept"])})


def show_progress(
    sink: Sink, experiment: Experiment, goal: Goal, fits: Sequence[Fit], trials: int
) -> None:
    text = "No trial has a result yet"
    if scores := candidates(fit.score for fit in fits):
        best = choose(scores, "min")
        value = f"{figure_name(goal, goal.by)} {number(goal.shown(best.error))}"
        text = f"The best so far is #{best.trial.number}, with {value}"
    status = f"{len(fits):,} of {trials:,}{RUNNING} {text}"
    tags = _described(experiment, status, view.links(experiment))
    sink.tag(experiment, view.views(experiment, goal, fits) | tags)


def show_stopped(sink: Sink, experiment: Experiment) -> None:
    """Of a study whose sweep has ended without a result."""
    done, running, _ = experiment.tags.get(RESULT, "").partition(RUNNING)
    if running:
        status = f"Stopped after {done} trials. Its sweep command carries on from there"
        sink.tag(experiment, _described(experiment, status, view.links(experiment)))


def show_result(
    sink: Sink, experiment: Experiment, result: Result, selection: Run, winner: Run | None
) -> None:
    said, links = answer(result), view.links(experiment, selection, winner)
    figures = (f"{name} {number(value)}" for name, value in headline(result).items())
    status = f"Finished {counted(result.count, 'trial')}: {_plain(', '.join(figures))}"
    words = [how_chosen(result, said) + "."]
    if result.has_model and said.final:
        words.append(f"The delivered model is {members(said)}.")
    if said.front:
        words.append(f"The Pareto front has {counted(len(said.front), 'trial')}.")
    # Users' words are in an indented block, where they stay text.
    block = [
        settings_line(said.best.params),
        *[commands.reproduce(said, sink.store)] * (not said.app),
    ]
    text = _paragraphs(_plain(" ".join(words)), indent("\n".join(block), "    "))
    tags = view.views(experiment, result.goal, [*result.trials, *result.path])
    tags |= _described(experiment, status, links, text)
    sink.tag(experiment, tags | {fields.FOLDER: slug(str(sink.store.folder))})


def _plain(words: str) -> str:
    """Without what Markdown would take for a link or a tag. A metric has the user's name for it."""
    return re.sub(r"[\[\]<>`*]", "", words)


def _described(
    experiment: Experiment, status: str, links: Mapping[str, str], text: str = ""
) -> dict[str, str]:
    """The tags to set, in such an order that Occam's lines are known after a kill between two.

    The list of experiments shows the start as it is typed, so `status` is plain and fills it.
    """
    lead = printable(
        " · ".join([status, *(f"[{name.title()}]" for name in links), *[text] * bool(text)])
    )
    addresses = "\n".join(f"[{name.title()}]: {link}" for name, link in links.items())
    text, tags = _paragraphs(lead[: fields.LONGEST], addresses), experiment.tags
    written, note = tags.get(WRITTEN, ""), fields.tagged(tags, fields.USER_NOTE) or ""
    ours = _paragraphs(text, indent(note, "    "))
    earlier = _paragraphs(written, tags.get(RESULT, ""))
    whole = _paragraphs(ours, _added(tags.get(fields.NOTE, "").replace(written, ""), earlier))
    fits = len(whole) <= fields.LONGEST_OF_EXPERIMENT
    return {RESULT: text, fields.NOTE: whole, WRITTEN: ours} if fits else {}


def _added(description: str, written: str) -> str:
    """The lines that Occam did not write. One that a reader has edited is kept, and marked."""
    ours = [line.strip() for line in written.splitlines() if line.strip()]
    lines = []
    for line in description.splitlines():
        if line.strip() not in ours:
            edited = not line.startswith(OUTDATED) and get_close_matches(line.strip(), ours)
            lines.append(OUTDATED + line.strip() if edited else line)
    return "\n".join(lines)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip("\n") for text in texts if text.strip())
